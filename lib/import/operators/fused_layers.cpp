// What ONNX Runtime's optimiser makes of the layers around attention.

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

// Channels last.
Value fused_group_norm(const OnnxNode& node, const Value& x) {
  const Dim groups = node.integer("groups");
  const Value grouped = reshape(x, {x.size(0), x.size(1) * x.size(2), groups, x.size(3) / groups});
  const Value y =
      reshape(standardize(grouped, {1, 3}, node.real("epsilon", 1e-5)), x.sizes()) * node.input(1) + node.input(2);
  return node.flag("activation") ? y * sigmoid(y) : y;
}

}  // namespace

DEFINE_IMPORT(microsoft_EmbedLayerNormalization) {
  node.ignore({"mask_index_type"});
  const Value words = node.input(0), segments = node.optional_input(1), mask = node.optional_input(7),
              positions = node.optional_input(8);
  Value x = gather(node.input(2), words, 0) + gather(node.input(3), positions ? positions : iota(words.size(1)), 0);
  if (segments) x = x + gather(node.input(4), segments, 0);
  const Value y = standardize(x, {-1}, node.real("epsilon", 1e-12)) * node.input(5) + node.input(6);
  return {y,
          mask ? sum(cast(equal(mask, 1), DType::INT32), {1}, false) : full({words.size(0)}, scalar(0, DType::INT32)),
          x};
}

DEFINE_IMPORT(microsoft_BiasAdd) { return node.input(0) + node.input(1) + node.input(2); }

DEFINE_IMPORT(microsoft_BiasSplitGelu) {
  const Values halves = split_evenly(node.input(0) + node.input(1), -1, 2);
  return halves[0] * gelu(halves[1], false);
}

DEFINE_IMPORT(microsoft_GroupNorm) {
  if (node.flag("channels_last", true)) return fused_group_norm(node, node.input());
  return channels_first(fused_group_norm(node, channels_last(node.input())));
}

DEFINE_IMPORT(microsoft_SkipGroupNorm) {
  require(node.flag("channels_last", true), "its channels are not last");
  const Value skip = node.input(3), bias = node.optional_input(4);
  Value x = node.input() + (skip.rank() == 2 ? unsqueeze(skip, {1, 2}) : skip);
  if (bias) x = x + bias;
  return {fused_group_norm(node, x), x};
}

}  // namespace opfit::importer
