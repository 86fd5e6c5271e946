#pragma once

#include <map>

#include "quantize/operators.hpp"
#include "quantize/quantize.hpp"
#include "rewrite/builder.hpp"

namespace opfit::quantizer {

// Whether a mode that leaves activations in float has anything to do for the node.
bool has_compressible_weights(const Node& node, Mode mode);
const Tensor& compressible_weights(const Node& node);

inline constexpr size_t int4_block = 32;

// The scale of least squared error for a block, among those that clip its largest weight by little. Errors count by
// `importance`, if that is given.
float int4_scale(std::span<const float> block, std::span<const float> importance = {});

struct CompressedWeights {
  Array values;
  std::optional<Array> block_scales;

  // Rounds to nearest.
  static CompressedWeights int4(const Shape& shape, std::span<const float> weights, std::span<const float> scales);
};

// Gives nodes int4, int8 or float16 weights. It remembers them, so that all candidates and subgraphs share the work and
// the bytes.
class WeightCompressor {
 public:
  void compress(Editor& editor, const Precisions& precisions);

  // From now on the node's float weights become those that it has in the compressed graph.
  void adopt(const Node& exact, const Node& compressed, const Precisions& precisions);

 private:
  using Key = std::tuple<const std::byte*, Integers, Op, DType, bool>;

  static Key key_of(const Node& node, const Tensor& weights, const Precisions& precisions);
  Tensor* add_weights(Editor& editor, Node& node, const Tensor& weights, const Precisions& precisions);

  std::map<Key, std::pair<Bytes, CompressedWeights>> known_;  // with the float bytes, so that the address stays theirs
};

}  // namespace opfit::quantizer
