add_library(opfit_api_code OBJECT opfit.cpp)
target_link_libraries(opfit_api_code PUBLIC opfit::driver)

# The layers inside it stay hidden, so a program that uses it needs none of their dependencies' headers.
add_library(opfit_api SHARED)
target_link_libraries(opfit_api PRIVATE opfit_api_code)
target_include_directories(opfit_api PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
target_compile_features(opfit_api INTERFACE cxx_std_17)
# The options grow, which changes their layout, so a program keeps the library that it was built with.
set_target_properties(opfit_api PROPERTIES OUTPUT_NAME opfit EXPORT_NAME opfit VERSION ${PROJECT_VERSION} SOVERSION 1)
