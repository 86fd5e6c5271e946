#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// TensorFlow's operators that have a close relative among the builtins. Their type attributes only repeat what the
// tensors say, and are not read.
namespace opfit {

Options decode_add_v2(const format::Attributes& attributes, const Node& node);
Options decode_batch_matmul_v2(const format::Attributes& attributes, const Node& node);
Options decode_matmul(const format::Attributes& attributes, const Node& node);
Options decode_split_v(const format::Attributes& attributes, const Node& node);

}  // namespace opfit
