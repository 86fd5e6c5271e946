opfit_test(api opfit_api)

# Built here so that it is compiled and linted with the rest; test/package/check builds it against the installed package.
add_executable(fit_and_run ../package/example/fit_and_run.cpp)
target_link_libraries(fit_and_run PRIVATE opfit_api)
set_target_properties(fit_and_run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
