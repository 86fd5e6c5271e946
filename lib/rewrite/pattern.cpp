#include "rewrite/pattern.hpp"

#include <algorithm>
#include <array>

namespace opfit {

void append_text(std::string& text, Exactness exactness) {
  constexpr std::array<std::string_view, 4> names{"exact", "exact for finite inputs", "within rounding", "approximate"};
  text += names.at(static_cast<size_t>(exactness));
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

}  // namespace opfit
