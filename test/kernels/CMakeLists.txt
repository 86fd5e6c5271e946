opfit_test(kernels opfit::kernels test_support)

# Few machines that run the tests have AVX-512 or AMX, so their kernels are also built on emulated intrinsics.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(emulation -O1 -Wno-psabi -fno-sanitize=all -DOPFIT_EMULATED)
  opfit_vector_kernels(emulated_avx512 64 ${emulation})
  opfit_vector_kernels(emulated_avx512vnni 64 ${emulation} -DOPFIT_BYTE_DOT -DOPFIT_AMX)
  foreach(library IN ITEMS opfit_kernels_emulated_avx512 opfit_kernels_emulated_avx512vnni)
    target_link_libraries(${library} PRIVATE opfit::simde)
    target_link_libraries(test_kernels PRIVATE ${library})
  endforeach()
endif()

get_target_property(objects opfit_kernels VECTOR_OBJECTS)
if(objects)
  add_test(NAME kernel_symbols COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.sh ${CMAKE_NM} ${objects}
           COMMAND_EXPAND_LISTS)
endif()
