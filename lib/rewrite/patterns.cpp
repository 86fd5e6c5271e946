#include "rewrite/patterns.hpp"

namespace opfit::rewrite {

#define PATTERN(name) const Pattern& name();
#include "rewrite/custom/patterns.def"
#undef PATTERN

#define PATTERN(name) &name(),

const Patterns& custom_operator_patterns() {
  static const Patterns patterns{
#include "rewrite/custom/patterns.def"
  };
  return patterns;
}

#undef PATTERN

}  // namespace opfit::rewrite
