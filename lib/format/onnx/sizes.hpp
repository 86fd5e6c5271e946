#pragma once

#include "format/onnx/writer.hpp"

// Arithmetic on sizes that are known only when the model runs. All values are int64 vectors.
namespace opfit::onnx {

using KnownSizes = std::vector<std::optional<int64_t>>;

// The elements of a shape operand, as far as they are constant. Empty if not even its length is known.
KnownSizes known_sizes(const Tensor* operand);

// One element.
Value size_along(Writer& w, const Value& x, int64_t axis);

// 1 where the value is `wanted`, and 0 elsewhere.
Value ones_where(Writer& w, const Value& values, int64_t wanted);

// As RESHAPE, to which a 0 means an empty axis. To ONNX's Reshape it means the input's size, unless told otherwise.
Value reshaped_exactly(Writer& w, const Value& x, const Integers& shape);
// The same for a computed shape, which has no -1. `rank` is 0 if it is not known.
Value reshaped_exactly(Writer& w, const Value& x, const Value& shape, int rank);

// Replaces a -1 if the shape has a 0 too. RESHAPE then deduces it from the other sizes, which Reshape does not.
Value with_deduced_size(Writer& w, const Value& x, const Value& shape);

}  // namespace opfit::onnx
