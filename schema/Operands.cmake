# cmake -DOUTPUT=FILE -P Operands.cmake writes the enumeration and the table of operands.txt.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/operands.txt lines REGEX "^[^#]*:")
foreach(line ${lines})
  string(REGEX MATCH "(.*): (.*)" _ ${line})
  string(REPLACE " " ";" operators ${CMAKE_MATCH_1})
  string(REPLACE " " ";" inputs ${CMAKE_MATCH_2})
  list(APPEND names ${inputs})
  list(JOIN inputs ", In::" inputs)
  foreach(operator IN LISTS operators)
    if(operator MATCHES "[a-z]")
      string(APPEND custom "  ROW(\"${operator}\", In::${inputs}) \\\n")
    else()
      string(APPEND builtin "  ROW(Op::${operator}, In::${inputs}) \\\n")
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES names)
list(JOIN names ", " enumerators)
list(JOIN names "\", \"" spellings)
file(WRITE ${OUTPUT} "#pragma once
#include <array>
#include <cstdint>
namespace opfit {
enum class In : uint8_t { ${enumerators} };
inline constexpr std::array input_names{\"${spellings}\"};
}
#define OPFIT_BUILTIN_INPUTS(ROW) \\\n${builtin}
#define OPFIT_CUSTOM_INPUTS(ROW) \\\n${custom}
")
