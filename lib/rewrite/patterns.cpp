#include "rewrite/patterns.hpp"

namespace opfit::rewrite {

#define PATTERN(name) &name(),

const Patterns& custom_operator_patterns() {
  static const Patterns patterns{
#include "rewrite/custom/patterns.def"
  };
  return patterns;
}

const Patterns& cleanup_patterns() {
  static const Patterns patterns{
#include "rewrite/cleanup/patterns.def"
  };
  return patterns;
}

#undef PATTERN

}  // namespace opfit::rewrite
