#include "transforms/patterns.hpp"

#include <algorithm>

namespace opfit::transforms {

std::string pattern_name(std::string identifier) {
  std::ranges::replace(identifier, '_', '-');
  return identifier;
}

#define PATTERN(name) &name(),

const Patterns& custom_operator_patterns() {
  static const Patterns patterns{
#include "transforms/custom_ops/patterns.def"
  };
  return patterns;
}

const Patterns& cleanup_patterns() {
  static const Patterns patterns{
#include "transforms/simplify/patterns.def"
  };
  return patterns;
}

const Patterns& optimizing_patterns() {
  static const Patterns patterns{
#include "transforms/simplify/optimizations.def"
  };
  return patterns;
}

const Patterns& lowering_patterns() {
  static const Patterns patterns{
#include "transforms/lower/patterns.def"
  };
  return patterns;
}

#undef PATTERN

}  // namespace opfit::transforms
