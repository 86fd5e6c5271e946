#include "evaluate/lookup_tables.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ops/operators.hpp"

namespace opfit {
namespace {

using Bound = std::optional<Dim>;

// The length of the table that the node looks this operand up in, if it is a look-up.
std::optional<Dim> table_length(const Node& node, size_t operand) {
  const auto shortest = [](const std::vector<Dim>& dims, Dim depth) {
    return *std::min_element(dims.begin(), dims.begin() + std::clamp<Dim>(depth, 1, std::ssize(dims)));
  };
  const Shape& indices = node.input(operand)->shape();
  const Dim depth = indices.empty() ? 1 : indices.back();
  if (node.find_position(In::indices) != operand) return std::nullopt;
  const Shape& table = node.input(In::data)->shape();
  if (node.op == Op::GATHER && !table.empty()) return table[table.axis(node.options[opt::axis])];
  if (node.op == Op::GATHER_ND && !table.empty()) return shortest(table, depth);
  if (node.op == Op::EMBEDDING_LOOKUP && !table.empty()) return table[0];
  if (node.op == Op::SCATTER_ND && node.output()->rank() > 0) return shortest(node.output()->shape(), depth);
  if (node.op == Op::ONE_HOT && node.input(In::count)->is_plain_constant())
    return node.input(In::count)->value().integer();
  return std::nullopt;
}

void tighten(Bound& bound, Bound length) {
  if (length) bound = std::min(*length, bound.value_or(*length));
}

// Exporters wrap negative ids as SELECT(id < 0, id + rows, id), so a bound that arrives through ADD counts as it is.
bool keeps_indices(const Node& node) {
  const bool is_integer_sum = node.op == Op::ADD && !node.outputs().empty() && !is_float(node.output()->dtype());
  return node.op == Op::CAST || node.op == Op::FLOOR_MOD || is_integer_sum ||
         ops::has_trait(node, ops::moves_values | ops::selects_extreme);
}

class BoundFinder {
 public:
  explicit BoundFinder(const Model& model) : model_(model) {}

  const std::vector<Bound>& of_inputs(const Graph& graph) {
    const auto [known, is_new] = done_.try_emplace(&graph);
    if (!is_new || done_.size() > 256) return known->second;
    std::vector<Bound> bounds(graph.tensors().size());
    std::for_each(graph.nodes().rbegin(), graph.nodes().rend(), [&](const Node& node) { pass_back(node, bounds); });
    for (const Tensor* input : graph.inputs()) known->second.push_back(bounds[input->id()]);
    return known->second;
  }

 private:
  void pass_back(const Node& node, std::vector<Bound>& bounds) {
    Bound passed_on;
    if (keeps_indices(node))
      for (const Tensor* output : node.outputs()) tighten(passed_on, bounds[output->id()]);
    if (passed_on && node.op == Op::ADD) passed_on = less_offset(node, *passed_on);
    for (const Tensor* value : ops::value_inputs(node)) tighten(bounds[value->id()], passed_on);
    for (size_t operand = 0; operand < node.inputs().size(); ++operand)
      if (node.inputs()[operand] != nullptr) tighten(bounds[node.input(operand)->id()], table_length(node, operand));

    for (const size_t index : ops::called_subgraphs(node)) {
      if (index >= model_.subgraphs.size()) continue;
      const std::vector<Bound>& inner = of_inputs(model_.subgraphs[index]);
      for (size_t i = 0; i < inner.size(); ++i)
        if (const Tensor* argument = node.optional_input(i + (node.op == Op::IF ? 1 : 0)))
          tighten(bounds[argument->id()], inner[i]);
    }
  }

  static Dim less_offset(const Node& sum, Dim bound) {
    for (const Tensor* input : sum.inputs())
      if (input != nullptr && input->is_plain_constant() && !input->data.empty())
        if (const Dim offset = std::ranges::max(input->value().integers()); offset > 0 && offset < bound)
          return bound - offset;
    return bound;
  }

  const Model& model_;
  std::map<const Graph*, std::vector<Bound>> done_;
};

// In the order of their use.
std::vector<const Tensor*> stored_tables(const Model& model) {
  std::vector<const Tensor*> tables;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      if (node.op != Op::GATHER && node.op != Op::GATHER_ND && node.op != Op::EMBEDDING_LOOKUP) continue;
      const Tensor* table = node.input(In::data);
      if (table->producer() != nullptr && table->producer()->op == Op::DEQUANTIZE) table = table->producer()->input();
      if (table->is_constant() && table->rank() > 0 && !table->data.empty() && table->shape()[0] > 0 &&
          std::cmp_less_equal(table->shape()[0], 2 * table->data.size()))
        tables.push_back(table);
    }
  return tables;
}

bool row_differs(const Tensor& a, const Tensor& b, Dim row) {
  const size_t size = a.data.size() / a.shape()[0];
  return a.data.slice(row * size, size) != b.data.slice(row * size, size) ||
         a.quant().scale(row) != b.quant().scale(row) || a.quant().zero_point(row) != b.quant().zero_point(row);
}

}  // namespace

std::vector<std::optional<Dim>> index_bounds(const Model& model, const Graph& graph) {
  return BoundFinder(model).of_inputs(graph);
}

std::vector<int64_t> rows_to_visit(const Model& expected, const Model& found) {
  const std::vector<const Tensor*> others = stored_tables(found);
  std::set<int64_t> rows;
  size_t position = 0;
  for (const Tensor* table : stored_tables(expected)) {
    const Tensor* other = position < others.size() ? others[position++] : nullptr;
    const bool is_comparable = other != nullptr && other->dtype() == table->dtype() &&
                               other->shape() == table->shape() && other->data.size() == table->data.size();
    if (is_comparable && other->type == table->type && other->data == table->data) continue;
    for (Dim row = 0; row < table->shape()[0]; ++row)
      if (!is_comparable || row_differs(*table, *other, row)) rows.insert(row);
  }
  return {rows.begin(), rows.end()};
}

}  // namespace opfit
