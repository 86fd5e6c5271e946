add_library(test_fuzz_support STATIC mutation.cpp onnx_mutation.cpp subjects.cpp)
target_link_libraries(test_fuzz_support PUBLIC test_support opfit::driver)

opfit_test(fuzz test_fuzz_support)

# Always compiled, so that it is linted with the rest; only the `fuzz` preset can link it.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC test_fuzz_support)
if(OPFIT_LIBFUZZER)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
