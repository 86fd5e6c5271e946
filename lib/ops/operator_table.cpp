#include "ops/operator_table.hpp"

#include "ops/operators.hpp"

namespace opfit::ops {

std::string operator_table() {
  std::map<std::string, std::string> rows;
  for (const Definition& definition : all_definitions())
    rows[definition.name()] = definition.types.empty() ? "any" : cat("`", join(definition.types, "`, `"), "`");
  std::string table = "| Operator | Types |\n|---|---|\n";
  for (const auto& [name, types] : rows) table += cat("| ", name, " | ", types, " |\n");
  return table;
}

}  // namespace opfit::ops
