#pragma once

#include "ir/model.hpp"

// Traces the indices of a max pooling to the operators that unpool with them.
namespace opfit::transforms {

// The pooling that a MaxUnpooling2D or SCATTER_ND undoes, or null. That is the MaxPoolWithArgmax (for float indices,
// MaxPoolingWithArgmax2D) that produced the node's indices, provided that both count them from the same origin.
// The indices may have been reshaped, or cast between int32 and int64.
const Node* pooling_undone_by(const Node& node);

// Whether only MaxUnpooling2D reads these indices, directly or after a CAST to int32.
bool feeds_only_unpoolings(const Tensor* indices);

// Whether a pooling's indices count through the whole batch, instead of restarting at each image.
bool counts_batch(const Node& pooling);

}  // namespace opfit::transforms
