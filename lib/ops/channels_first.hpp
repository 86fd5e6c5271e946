#pragma once

#include "ops/definition.hpp"

// Image operators on [batch, channels, height, width], on the way to ONNX. Such a node is a custom operator whose
// equivalent is the builtin. Its other operands and its options are the builtin's.
namespace opfit::ops {

inline constexpr std::string_view channels_first_kind = "channels first";

// Null for an operator that has no such form.
const Definition* channels_first_definition(Op builtin);

}  // namespace opfit::ops
