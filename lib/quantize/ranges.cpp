#include "quantize/ranges.hpp"

#include "ops/operators.hpp"
#include "ops/saturation.hpp"
#include "quantize/disjoint_sets.hpp"

namespace opfit::quantizer {
namespace {

constexpr Range everything{-INFINITY, INFINITY};

Range intersection(const Range& a, const Range& b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

// For an operand that is multiplied by one constant, or has one added or subtracted.
std::optional<Range> before_affine_step(const Node& node, size_t operand, const Range& of_result) {
  const bool is_affine = node.op == Op::MUL || node.op == Op::ADD || (node.op == Op::SUB && operand == 0);
  if (!is_affine || node.options.activation() != Activation::NONE) return std::nullopt;
  const Tensor* other = node.input(1 - operand);
  if (!other->is_plain_constant() || other->dtype() != DType::FLOAT32 || other->shape().elements() != 1)
    return std::nullopt;
  const auto constant = static_cast<float>(other->value().real());
  if (constant == 0 || !std::isfinite(constant)) return std::nullopt;
  const auto inverse = [&](float y) {
    return node.op == Op::MUL ? y / constant : node.op == Op::ADD ? y - constant : y + constant;
  };
  Range range;
  for (const float bound : {of_result.low, of_result.high}) range.include({inverse(bound), inverse(bound)});
  return range;
}

Range distinguished_by(const Use& use, const Range& of_result, const Statistics& statistics, int bits) {
  const Node& node = *use.node;
  const Tensor& x = *node.input(use.operand);
  if (node.op == Op::SOFTMAX && x.rank() > 0 && node.options[opt::beta] > 0) {
    // Logits below the bound are clamped to it. Together, their probabilities must stay under one quantisation step.
    const float depth = std::log(static_cast<float>(x.shape().back()) * std::exp2(static_cast<float>(bits + 1)));
    return {std::min(0.0F, statistics[x.id()].min_row_peak - depth / node.options[opt::beta]), INFINITY};
  }
  if (const std::optional<Range> range = before_affine_step(node, use.operand, of_result)) return *range;
  // A sum beyond its needed range is clamped anyway, so an attention mask of -1e9 need not widen the operand's range.
  if (node.op == Op::ADD && node.options.activation() == Activation::NONE) {
    const Range other = statistics[node.input(1 - use.operand)->id()].range();
    return {of_result.low - other.high, of_result.high - other.low};
  }
  // What these discard can be far outside the range of what they keep, such as a pooling's padding of -FLT_MAX.
  const bool pools_padding = node.op == Op::MAX_POOL_2D && statistics[x.id()].range().low < -1e30F;
  if (node.op == Op::SELECT || node.op == Op::SELECT_V2 || pools_padding)
    return intersection(of_result, statistics[node.output()->id()].range());
  if (ops::has_trait(node, ops::moves_values | ops::selects_extreme) &&
      (node.outputs().size() == 1 || ops::has_trait(node, ops::moves_values)))
    return of_result;
  const ops::Bounds<float> bounds = ops::distinguished_range(use, bits);
  return {bounds.min, bounds.max};
}

}  // namespace

Ranges needed_ranges(const Graph& graph, const Statistics& statistics, int bits, const Ties& ties) {
  Ranges ranges(graph.tensors().size());
  for (const Tensor& tensor : graph.tensors())
    if (tensor.is_exposed()) ranges[tensor.id()] = everything;
  for (const auto& [a, b] : ties.pairs) ranges[a] = ranges[b] = {-ties.limit, ties.limit};
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    Range of_results = node->outputs().empty() ? Range{-ties.limit, ties.limit} : Range();
    for (const Tensor* y : node->outputs()) of_results.include(ranges[y->id()]);
    for (size_t i = 0; i < node->inputs().size(); ++i)
      if (const Tensor* x = node->inputs()[i]; x != nullptr && x->dtype() == DType::FLOAT32)
        ranges[x->id()].include(node->outputs().empty()
                                    ? of_results
                                    : distinguished_by({const_cast<Node*>(&*node), i}, of_results, statistics, bits));
  }
  for (size_t id = 0; id < ranges.size(); ++id) ranges[id] = intersection(ranges[id], statistics[id].range());
  return ranges;
}

Ranges shared_ranges(const Graph& graph, const Precisions& precisions, Ranges ranges, const Ties& ties) {
  DisjointSets groups(ranges.size());
  std::vector<bool> is_fixed(ranges.size()), has_branch(ranges.size());  // these and the ranges by group
  for (const Tensor& tensor : graph.tensors())
    has_branch[tensor.id()] = tensor.uses().size() + (tensor.is_exposed() ? 1 : 0) > 1;
  const auto unite = [&](size_t a, size_t b) {
    const auto [kept, other] = std::minmax(a, b);
    groups.unite(a, b);
    ranges[kept].include(ranges[other]);
    is_fixed[kept] = is_fixed[kept] || is_fixed[other];
    has_branch[kept] = has_branch[kept] || has_branch[other];
  };
  for (const Node& node : graph.nodes()) {
    if (!precisions.quantizes(node)) continue;
    is_fixed[node.output()->id()] = fixed_result(node, precisions.of(node)).has_value();
    if (role_of(node, precisions.of(node)) != Role::keeps) continue;
    const Tensors inputs = float_inputs(node);
    const float width = ranges[node.output()->id()].width();
    for (const Tensor* input : inputs) {
      const size_t group = groups.find(input->id());
      // A copy at the wider scale costs less than making the other readers take that scale.
      const bool stays_apart = is_fixed[group] || (has_branch[group] && ranges[group].width() < width / 2);
      if (inputs.size() > 1 && (stays_apart || input->is_constant())) continue;
      for (const Tensor* output : node.outputs())
        if (output->dtype() == DType::FLOAT32) unite(groups.find(input->id()), groups.find(output->id()));
    }
  }
  for (const auto& [a, b] : ties.pairs) {
    unite(groups.find(a), groups.find(b));
    ranges[groups.find(a)] = intersection(ranges[groups.find(a)], {-ties.limit, ties.limit});
  }
  for (size_t id = 0; id < ranges.size(); ++id) ranges[id] = ranges[groups.find(id)];
  return ranges;
}

Quantization quantization_for(const Range& range, DType dtype) {
  constexpr float min_width = 1e-6F;
  if (dtype == DType::INT16)
    return Quantization::per_tensor(std::max({-range.low, range.high, min_width}) / INT16_MAX, 0);
  if (range.width() == 0) return Quantization::per_tensor(0x1p-8F, 0);
  const float scale = std::max(range.width(), min_width) / 255;
  return Quantization::per_tensor(scale, INT8_MIN - std::lround(range.low / scale));
}

}  // namespace opfit::quantizer
