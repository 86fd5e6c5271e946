#pragma once

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"

// Defines `const Pattern& id()`, which users know as the identifier with hyphens. The optional arguments set the other
// fields of the Pattern. The block that follows is its `apply`, with the parameters `node` and `b`.
#define DEFINE_PATTERN(id, description, ...)                                                    \
  static Outcome apply_##id(const Node& node, Builder& b);                                      \
  const Pattern& id() {                                                                         \
    static const std::string name = transforms::pattern_name(#id);                              \
    static const Pattern pattern{                                                               \
        .name = name, .summary = (description), __VA_ARGS__ __VA_OPT__(, ).apply = apply_##id}; \
    return pattern;                                                                             \
  }                                                                                             \
  static Outcome apply_##id(const Node& node, Builder& b)

namespace opfit::transforms {

std::string pattern_name(std::string identifier);

// Those that turn custom operators into builtins, in the order in which they are tried.
const Patterns& custom_operator_patterns();

// Those that make a graph smaller, whatever it is for.
const Patterns& cleanup_patterns();

// Those that make it faster too, and that only --optimize or a target asks for.
const Patterns& optimizing_patterns();

// Those that replace an operator with others that a backend may have, in the order in which they are tried.
const Patterns& lowering_patterns();

#define PATTERN(name) const Pattern& name();
#include "transforms/custom_ops/patterns.def"
#include "transforms/lower/patterns.def"
#include "transforms/simplify/optimizations.def"
#include "transforms/simplify/patterns.def"
#undef PATTERN

}  // namespace opfit::transforms
