#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// Decodes the options of TensorFlow's MaxPoolWithArgmax to ArgmaxPoolOptions.
namespace opfit {

inline constexpr std::string_view argmax_pool_kind = "MaxPoolWithArgmax";

Options decode_argmax_pool(const format::Attributes& attributes, const Node& node);

}  // namespace opfit
