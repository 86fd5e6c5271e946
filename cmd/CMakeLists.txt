opfit_layer(cmd USES opfit::driver PRIVATE CLI11::CLI11 spdlog::spdlog opfit::tomlplusplus)
get_target_property(sources opfit_cmd SOURCES)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
set_target_properties(opfit_cmd PROPERTIES SOURCES "${sources}")
# CLI11 is slow to optimise, but at -O0 this file's copies of std::string's code would serve the whole program.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS OPFIT_VERSION="${PROJECT_VERSION}"
  SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(opfit main.cpp)
target_link_libraries(opfit PRIVATE opfit::cmd)
if(OPFIT_MIMALLOC)
  find_library(MIMALLOC mimalloc REQUIRED)
  # The standard operator new must come first: it throws when memory runs out, where mimalloc's aborts.
  target_link_libraries(opfit PRIVATE stdc++ ${MIMALLOC})
  target_link_options(opfit PRIVATE LINKER:--no-as-needed)
endif()
add_custom_command(TARGET opfit POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink opfit $<TARGET_FILE_DIR:opfit>/convert)
