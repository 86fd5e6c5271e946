#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// TensorFlow's MaxPoolWithArgmax, to and from ArgmaxPoolOptions.
namespace opfit {

inline constexpr std::string_view argmax_pool_kind = "MaxPoolWithArgmax";

Options decode_argmax_pool(const format::Attributes& attributes, const Node& node);

// The operator as TensorFlow's converter writes it, with a FlexBuffer map.
std::shared_ptr<const CustomOperator> encode_argmax_pool(const Options& options, DType values, DType indices);

}  // namespace opfit
