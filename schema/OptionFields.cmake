# cmake -DOUTPUT=FILE -P OptionFields.cmake writes a typed constant for each field of the options tables.
set(text [[
#pragma once
#include <string>
#include <vector>
#include "options_generated.h"
#include "schema/option_field.hpp"
namespace opfit::opt {
]])
foreach(file options custom_options)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${file}.fbs source)
  string(REGEX REPLACE "//[^\n]*|(enum|union) [^}]*}" "" source "${source}")
  string(REGEX REPLACE "\\[([A-Za-z0-9]+)\\]" "\\1_list" source "${source}")
  string(REGEX MATCHALL "[a-z0-9_]+: [A-Za-z0-9_]+" fields "${source}")
  foreach(field ${fields})
    string(REGEX MATCH "(.*): (.*)" _ ${field})
    set(name ${CMAKE_MATCH_1})
    set(type ${CMAKE_MATCH_2})
    if(type MATCHES "^float.*_list")
      set(type "std::vector<float>")
    elseif(type MATCHES "_list")
      set(type "std::vector<int64_t>")
    elseif(type MATCHES "^float")
      set(type float)
    elseif(type MATCHES "^u?int[0-9]+$")
      set(type int64_t)
    elseif(type STREQUAL string)
      set(type std::string)
    elseif(NOT type STREQUAL bool)
      set(type fb::${type})
    endif()
    # Of two fields with one name and different types, the first has the constant.
    if(NOT seen_${name})
      set(seen_${name} TRUE)
      string(APPEND text "inline constexpr Field<${type}> ${name}{\"${name}\"};\n")
    endif()
  endforeach()
endforeach()
file(WRITE ${OUTPUT} "${text}}\n")
