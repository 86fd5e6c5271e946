# opfit_layer(NAME [USES public...] [PRIVATE private...])
#
# Makes the library opfit::NAME from every source under the current folder. Its headers are reached through an include
# directory that holds a link to that folder alone, so including a layer without depending on it does not compile.
function(opfit_layer name)
  cmake_parse_arguments(arg "" "" "USES;PRIVATE" ${ARGN})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(opfit_${name} STATIC ${sources})
  add_library(opfit::${name} ALIAS opfit_${name})
  target_include_directories(opfit_${name} PUBLIC ${view})
  target_link_libraries(opfit_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()
