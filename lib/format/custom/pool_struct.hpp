#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// Decodes options stored as LiteRT's C struct for pooling to PoolStructOptions.
namespace opfit {

inline constexpr std::string_view window_argmax_pool_kind = "MaxPoolingWithArgmax2D";
// Two operators have this name: MediaPipe's with float32 indices, and LiteRT's with int32 indices.
inline constexpr std::string_view unpooling_kind = "MaxUnpooling2D";

format::Attributes pool_struct_attributes(const Bytes& options);

Options decode_window_argmax_pool(const format::Attributes& attributes, const Node& node);
Options decode_unpooling(const format::Attributes& attributes, const Node& node);

}  // namespace opfit
