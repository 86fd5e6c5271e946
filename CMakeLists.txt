cmake_minimum_required(VERSION 3.22)
project(opfit VERSION 0.2.0 DESCRIPTION "Makes TFLite and Circle models fit a backend, exactly" LANGUAGES C CXX)

option(OPFIT_TESTS "Build the tests" ON)
option(OPFIT_MIMALLOC "Link the program with mimalloc, which converts large graphs up to a third faster" ON)
option(OPFIT_LIBFUZZER "Link the fuzzer, which takes Clang" OFF)
option(OPFIT_WERROR "Treat warnings as errors" OFF)

include(third_party/Compiler.cmake)
include(lib/Layers.cmake)
include(third_party/Dependencies.cmake)

add_subdirectory(schema)
add_subdirectory(kernels)
add_subdirectory(lib)
add_subdirectory(cmd)
include(cmd/Install.cmake)

if(OPFIT_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
