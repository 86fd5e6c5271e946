add_subdirectory(base)
add_subdirectory(ir)
add_subdirectory(format)
