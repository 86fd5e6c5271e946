# flatc runs on the build machine, so a cross build must not take the target's.
find_program(FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB schemas CONFIGURE_DEPENDS *.fbs)
list(TRANSFORM schemas REPLACE ".*/(.*)\\.fbs" "${generated}/\\1_generated.h" OUTPUT_VARIABLE headers)

# The headers are made aside and copied only where they differ, so a change to one schema rebuilds only its users.
add_custom_command(
  OUTPUT ${generated}.stamp
  BYPRODUCTS ${headers} ${generated}/operator_bfbs_generated.h ${generated}/option_fields_generated.h
             ${generated}/operands_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o fresh ${schemas}
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o fresh ${CMAKE_CURRENT_SOURCE_DIR}/metadata.fbs
  COMMAND ${FLATC} --cpp --scoped-enums --binary --schema --bfbs-gen-embed -o binary
          ${CMAKE_CURRENT_SOURCE_DIR}/operator.fbs
  COMMAND ${CMAKE_COMMAND} -E copy binary/operator_bfbs_generated.h fresh/
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=fresh/option_fields_generated.h -P ${CMAKE_CURRENT_SOURCE_DIR}/OptionFields.cmake
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=fresh/operands_generated.h -P ${CMAKE_CURRENT_SOURCE_DIR}/Operands.cmake
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND sh -c "'${CMAKE_COMMAND}' -E copy_if_different fresh/*.h '${generated}'"
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}.stamp
  DEPENDS ${schemas} OptionFields.cmake Operands.cmake operands.txt
  VERBATIM)
add_custom_target(opfit_schema_headers DEPENDS ${generated}.stamp)

opfit_layer(schema USES opfit::flatbuffers)
add_dependencies(opfit_schema opfit_schema_headers)
target_include_directories(opfit_schema SYSTEM PUBLIC ${generated})
# A FlatBuffer does not store its size, so the reader asks the verifier where it ends.
target_compile_definitions(opfit_schema PUBLIC FLATBUFFERS_TRACK_VERIFIER_BUFFER_SIZE)
