#include "quantize/float_operators.hpp"

#include <unordered_set>

#include "quantize/int16_forms.hpp"

namespace opfit::quantizer {
namespace {

using NodeSet = std::unordered_set<const Node*>;

bool is_index_type(DType dtype) { return dtype == DType::INT32 || dtype == DType::INT64; }

bool is_read_only_by(const Node& node, const NodeSet& readers, bool allows_outputs) {
  return std::ranges::all_of(node.outputs(), [&](const Tensor* y) {
    return (allows_outputs || !y->is_exposed()) &&
           std::ranges::all_of(y->uses(), [&](const Use& use) { return readers.contains(use.node); });
  });
}

// Float arithmetic that only leads to integers, or that only starts from them.
NodeSet index_arithmetic(const Graph& graph, const Statistics& statistics) {
  NodeSet found;
  const auto is_whole = [&](const Node& node) { return statistics[node.output()->id()].is_whole; };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!has_float_operand(*node)) continue;
    const bool makes_integers =
        (node->op == Op::CAST && is_index_type(node->output()->dtype())) || node->op == Op::FLOOR;
    const bool is_arithmetic = node->output()->dtype() == DType::FLOAT32 && (!ops::is_layer(*node) || is_whole(*node));
    if (makes_integers || (is_arithmetic && is_read_only_by(*node, found, false))) found.insert(&*node);
  }
  // All arithmetic after FLOOR counts, since models add fractions to indices to break ties. After a CAST only whole
  // results count, since fractions there mean that an integer feature is being scaled.
  NodeSet from_integers, from_floor;
  for (const Node& node : graph.nodes()) {
    const Tensors floats = float_inputs(node);
    const auto reads_only = [&](const NodeSet& sources) {
      return has_float_operand(node) && !std::ranges::all_of(floats, &Tensor::is_constant) &&
             std::ranges::all_of(floats,
                                 [&](const Tensor* x) { return x->is_constant() || sources.contains(x->producer()); });
    };
    if (node.op == Op::FLOOR || (reads_only(from_floor) && !ops::is_layer(node))) from_floor.insert(&node);
    if (from_floor.contains(&node) || (node.op == Op::CAST && is_index_type(node.input()->dtype())) ||
        (reads_only(from_integers) && is_whole(node)))
      from_integers.insert(&node);
  }
  found.merge(from_integers);
  return found;
}

}  // namespace

std::unordered_map<const Node*, std::string> unquantizable_nodes(const Graph& graph, const Statistics& statistics,
                                                                 DType precision) {
  const NodeSet on_indices = index_arithmetic(graph, statistics);
  const Ranges ranges = needed_ranges(graph, statistics, bit_width(precision));
  const auto is_huge = [&](const Tensor* x) { return !(ranges[x->id()].width() < 1e8F); };
  std::unordered_map<const Node*, std::string> reasons;
  for (const Node& node : graph.nodes()) {
    if (!has_float_operand(node) || node.op == Op::QUANTIZE) continue;
    const Role role = role_of(node, precision);
    if (on_indices.contains(&node))
      reasons[&node] = "it computes indices";
    else if (!has_integer_form(node, precision))
      reasons[&node] = cat("it has no ", precision, " kernel");
    else if (std::ranges::any_of(node.outputs(), is_huge) ||
             (role != Role::keeps && std::ranges::any_of(float_inputs(node), is_huge)))
      reasons[&node] = "its values span 1e8 or more";
  }
  return reasons;
}

std::vector<const Node*> wide_range_nodes(const Graph& graph, const Statistics& statistics) {
  constexpr float min_spread = 16;
  NodeSet found;
  const auto is_wide = [&](const Use& use) {
    const TensorStatistics& seen = statistics[use.node->input(use.operand)->id()];
    return needs_relative_precision(use) ? seen.range().high > min_spread * seen.min_positive
                                         : found.contains(use.node) && seen.range().low == 0;
  };
  std::vector<const Node*> nodes;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!has_float_operand(*node) || ops::is_layer(*node)) continue;
    bool is_needed = std::ranges::any_of(node->output()->uses(), is_wide);
    for (size_t i = 0; i < node->inputs().size(); ++i)
      is_needed = is_needed || (node->inputs()[i] != nullptr && is_wide({const_cast<Node*>(&*node), i}));
    if (is_needed) found.insert(nodes.emplace_back(&*node));
  }
  return nodes;
}

OutputAssembly uneven_output_assembly(const Graph& graph, const Statistics& statistics) {
  OutputAssembly assembly;
  NodeSet ending;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node)
    if ((node->op == Op::CONCATENATION || node->op == Op::RESHAPE || node->op == Op::TRANSPOSE) &&
        node->output()->dtype() == DType::FLOAT32 && is_read_only_by(*node, ending, true))
      ending.insert(&*node);

  NodeSet in_float;
  for (const Node& node : graph.nodes()) {
    if (!ending.contains(&node)) continue;
    float spread = 1;
    for (const Tensor* part : float_inputs(node)) {
      if (const float width = statistics[part->id()].range().width(); width > 0)
        spread = std::max(spread, statistics[node.output()->id()].range().width() / width);
      if (in_float.contains(part->producer())) in_float.insert(&node);
    }
    if (spread > 2) in_float.insert(&node);
    if (in_float.contains(&node)) assembly.nodes.push_back(&node);
    if (spread > assembly.spread) std::tie(assembly.worst, assembly.spread) = std::pair(&node, spread);
  }
  return assembly;
}

}  // namespace opfit::quantizer
