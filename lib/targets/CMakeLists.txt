opfit_layer(targets USES opfit::transforms opfit::format PRIVATE opfit::tomlplusplus)

# Every target file under this folder is built into the program, under its file name.
file(GLOB_RECURSE target_files CONFIGURE_DEPENDS *.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${target_files})
set(entries "")
foreach(path IN LISTS target_files)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/builtin_targets.inc CONTENT "@entries@" @ONLY)
target_include_directories(opfit_targets PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
