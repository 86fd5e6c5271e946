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
  return (ops.empty() && custom_kind.empty()) || std::ranges::count(ops, node.op) > 0;
}

}  // namespace opfit::rewrite
