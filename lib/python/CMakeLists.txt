find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE opfit_api_code)
# nanobind names its library by the ABI.
get_directory_property(nanobind_library BUILDSYSTEM_TARGETS)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
set_target_properties(_native ${nanobind_library} PROPERTIES UNITY_BUILD OFF)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(${nanobind_library} PRIVATE -w)

install(TARGETS _native DESTINATION opfit COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS opfit DESTINATION opfit/bin COMPONENT python EXCLUDE_FROM_ALL)
# auditwheel adds the libraries themselves, under names that cannot clash with those of other packages.
opfit_bundle(python opfit/licenses opfit LICENSES_ONLY)
