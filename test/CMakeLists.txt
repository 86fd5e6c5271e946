# Tests spend their time in the libraries, so their own code is built for a quick compile.
add_compile_options(-O0)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

if(Catch2_VERSION VERSION_LESS 3)
  add_library(test_main STATIC support/main.cpp)
  target_link_libraries(test_main PUBLIC Catch2::Catch2)
else()
  add_library(test_main ALIAS Catch2::Catch2WithMain)
endif()

# opfit_test(NAME libraries...) makes one test program from the sources under the current folder.
# It runs in the top folder of the project, where it finds test/data and docs.
function(opfit_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE test_main ${ARGN})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OPFIT_CHECK_IR=1)
endfunction()

# opfit_tests_patterns(NAME) has a suite log the patterns whose results it compares, for the test `pattern_coverage`.
set(pattern_log ${PROJECT_BINARY_DIR}/test/tested_patterns.txt)
add_test(NAME clear_pattern_log COMMAND ${CMAKE_COMMAND} -E rm -f ${pattern_log})
set_tests_properties(clear_pattern_log PROPERTIES FIXTURES_SETUP empty_pattern_log)
function(opfit_tests_patterns name)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT OPFIT_TESTED_PATTERNS=${pattern_log})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED empty_pattern_log FIXTURES_SETUP full_pattern_log)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
