#pragma once

#include "quantize/ranges.hpp"
#include "rewrite/editor.hpp"

namespace opfit::quantizer {

// Whether the node can compute in int8 or int16, by its own kernel or by the form below.
bool has_integer_form(const Node& node, DType precision);

// Rewrites the int16 activations that LiteRT, or with `for_target` an NPU, has no kernel for, as arithmetic. The new
// nodes and tensors are added to `precisions` and `ranges`.
void expand_int16_activations(Editor& editor, Precisions& precisions, Ranges& ranges, bool for_target);

}  // namespace opfit::quantizer
