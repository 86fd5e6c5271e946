#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

// The classes are the last axis of `log_probabilities`.
Value likelihood_loss(const OnnxNode& node, const Value& log_probabilities) {
  const Value labels = reshape(cast(node.input(1), DType::INT64), {-1}), class_weights = node.optional_input(2);
  const Value ignored = constant(Array::of(Shape(), Integers{node.integer("ignore_index", INT64_MIN)}));
  const Value counts = not_equal(labels, ignored), classes = select(counts, cast(labels, DType::INT32), 0);
  const Value rows = reshape(log_probabilities, {labels.size(0), log_probabilities.size(-1)});
  const Value picked = make(Op::GATHER, {rows, classes}, {{opt::axis, 1}, {opt::batch_dims, 1}});
  const Value weights = select(counts, class_weights ? gather(class_weights, classes, 0) : scalar(1), 0);
  const Value losses = select(counts, -picked * weights, 0);
  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return reshape(losses, node.input(1).sizes());
  return reduction == "sum" ? sum(losses, {0}, false) : sum(losses, {0}, false) / sum(weights, {0}, false);
}

}  // namespace

DEFINE_IMPORT(NegativeLogLikelihoodLoss) { return likelihood_loss(node, channels_last(node.input())); }

DEFINE_IMPORT(SoftmaxCrossEntropyLoss) {
  const Value log_probabilities = make(Op::LOG_SOFTMAX, {channels_last(node.input())});
  return {likelihood_loss(node, log_probabilities), channels_first(log_probabilities)};
}

}  // namespace opfit::importer
