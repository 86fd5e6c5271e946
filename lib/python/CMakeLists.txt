find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE opfit_api_code)
set_target_properties(_native nanobind-static PROPERTIES UNITY_BUILD OFF)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)

opfit_use_bundle(_native ${CMAKE_INSTALL_LIBDIR}/opfit)
install(TARGETS _native DESTINATION opfit COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS opfit DESTINATION opfit/bin COMPONENT python EXCLUDE_FROM_ALL)
opfit_bundle(python opfit/${CMAKE_INSTALL_LIBDIR}/opfit opfit)
