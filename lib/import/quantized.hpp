#pragma once

#include "import/math.hpp"

// ONNX's integers carry no scale, and TFLite's do. Every Value is a plain integer, so ONNX's arithmetic sees what is
// stored. A CAST to the same type attaches a scale or drops it, and quantized_fusion.hpp cancels these in pairs.
namespace opfit::importer {

// real = scale * (stored - zero_point). The zero point may be omitted.
struct Coding {
  Value scale;
  Value zero_point;
  int64_t axis = 1;  // of a vector of scales, or of blocks
  Dim block = 0;
};

Value quantize(const Value& input, const Coding& coding, DType dtype, bool has_nibbles = false);
Value dequantize(const Value& x, const Coding& coding);

// The same integers with another scale, or none.
Value with_scale(const Value& x, const Quantization& quant);

// The quantised constant that a DEQUANTIZE expands into `x`, if there is one.
Value stored_integers(const Value& x);
// Transposes or reshapes such a constant before its DEQUANTIZE. Nothing if `x` is not one, or if its scales would be
// spread over several axes.
Value transposed_weights(const Value& x, const Integers& order);
Value reshaped_weights(const Value& x, Shape shape);

// x * w for the integers of a layer, as int32. `layer` is its float form, and `depth` the terms of each sum.
using Layer = std::function<Value(const Value& x, const Value& weights)>;
Value integer_layer(const Layer& layer, const Value& x, const Value& x_zero, const Value& weights,
                    const Coding& unit_coding, const Size& depth, int64_t channel_axis);
// The same for a float input, which TFLite's kernel rounds for itself.
Value dynamic_range_layer(const Layer& layer, const Value& x, const Value& weights, const Coding& coding);
// a * b. If that scales an integer layer on a dynamically quantised input, the result is a dynamic-range layer.
Value rescaled(const Value& a, const Value& b);

}  // namespace opfit::importer
