#include "rewrite/pattern.hpp"

#include <algorithm>

namespace opfit::rewrite {

void append_text(std::string& text, Exactness exactness) {
  text += exactness == Exactness::exact           ? "exact"
          : exactness == Exactness::finite_inputs ? "exact for finite inputs"
                                                  : "within rounding";
}

bool Pattern::concerns(const Node& node) const {
  if (!custom_kind.empty() && node.is_custom(custom_kind)) return true;
  return is_universal() || std::ranges::count(ops, node.op) > 0;
}

std::string table_of(const Patterns& patterns) {
  std::string table = "| Rewrite | What it does | Exactness |\n|---|---|---|\n";
  for (const Pattern* pattern : patterns)
    table += cat("| ", pattern->name, " | ", pattern->summary, " | ", pattern->exactness, " |\n");
  return table;
}

}  // namespace opfit::rewrite
