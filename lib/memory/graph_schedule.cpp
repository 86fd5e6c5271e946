#include "memory/graph_schedule.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/operators.hpp"

namespace opfit::memory {
namespace {

// Whether the positions along this axis lie one after another in memory.
bool is_outermost(const Shape& shape, int axis) { return shape.elements(0, axis) == 1; }

// Where a SLICE's result starts in its input, if it is one run of bytes.
std::optional<size_t> contiguous_offset(const Node& slice) {
  const Tensor *x = slice.input(), *begin = slice.input(In::begin);
  const Shape &from = x->shape(), &to = slice.output()->shape();
  const auto axis = static_cast<int>(std::ranges::mismatch(from, to).in1 - from.begin());
  if (axis == from.rank()) return 0;
  if (!begin->is_plain_constant() || !is_outermost(from, axis) || from.with(axis, to[axis]) != to) return std::nullopt;
  return begin->value().integers().at(axis) * from.strides()[axis] * element_size(x->dtype());
}

// Walks the operators in the order in which they run.
class Walk {
 public:
  Walk(const Model& model, const ArenaRules& rules, ModelSchedule& result)
      : model_(model), rules_(rules), result_(result), steps_(result.schedule.steps), visits_(model.subgraphs.size()) {
    for (size_t i = 0; i < visits_.size(); ++i)
      for (const Tensor& tensor : model.subgraphs[i].tensors())
        if (const size_t bytes = tensor.is_retired() ? 0 : rules.tensor_bytes(tensor); bytes > 0) {
          buffer_of_[&tensor] = result.schedule.add_buffer(bytes);
          result.tensors.push_back(&tensor);
        }
    for (const Graph& graph : model.subgraphs)
      for (const Node& node : graph.nodes())
        for (const size_t bytes : rules.scratch(node)) scratch_[&node].push_back(result.schedule.add_buffer(bytes));

    steps_.emplace_back();  // for the buffers that nothing uses
    visit(0, 0);
    for (const Visit& visit : visits_)
      if (visit.last_call != 0) append(steps_[visit.last_call].inputs, visit.buffers);
  }

 private:
  struct Visit {
    bool is_reached = false;
    size_t last_call = 0;  // if it is called again, all its buffers live until then
    std::vector<size_t> buffers;
    std::vector<size_t> callees;
  };

  static void append(std::vector<size_t>& to, const std::vector<size_t>& more) {
    to.insert(to.end(), more.begin(), more.end());
  }

  std::vector<size_t> buffers_of(const Tensors& tensors) const {
    std::vector<size_t> buffers;
    for (const Tensor* tensor : tensors)
      if (const auto found = buffer_of_.find(tensor); found != buffer_of_.end()) buffers.push_back(found->second);
    return buffers;
  }

  Step step_of(const Node& node, bool may_share) {
    Step step = may_share && rules_.shares != nullptr && rules_.shares(node) ? sharing_of(node) : Step{};
    step.inputs = buffers_of(node.inputs());
    step.outputs = buffers_of(node.outputs());
    if (step.outputs.size() != 1 || (step.sharing == Sharing::view && !buffer_of_.contains(node.input())) ||
        (step.sharing == Sharing::join && step.inputs.size() != node.inputs().size()))
      step.sharing = Sharing::none;
    if (const auto found = scratch_.find(&node); found != scratch_.end()) append(step.outputs, found->second);
    return step;
  }

  void add(Visit& visit, Step step) {
    append(visit.buffers, step.inputs);
    append(visit.buffers, step.outputs);
    steps_.push_back(std::move(step));
  }

  void visit(size_t subgraph, int depth) {
    constexpr int max_depth = 256;
    require(depth <= max_depth, "subgraphs call each other more than ", max_depth, " deep");
    Visit& known = visits_[subgraph];
    if (known.is_reached) {
      if (std::exchange(known.last_call, steps_.size() - 1) != steps_.size() - 1)
        for (const size_t callee : known.callees) visit(callee, depth + 1);
      return;
    }
    const Graph& graph = model_.subgraphs[subgraph];
    known.is_reached = true;
    add(known, {.outputs = buffers_of(graph.inputs())});
    for (const Node& node : graph.nodes()) {
      if (depth == 0) result_.node_steps.push_back(steps_.size());
      const std::vector<int64_t> callees = ops::called_subgraphs(node);
      add(known, step_of(node, depth == 0));
      for (const size_t callee : callees) {
        if (callee >= visits_.size()) continue;
        known.callees.push_back(callee);
        steps_.emplace_back();
        visit(callee, depth + 1);
      }
      if (!callees.empty()) add(known, step_of(node, false));
    }
    if (depth == 0) result_.node_steps.push_back(steps_.size());
    add(known, {.inputs = buffers_of(graph.outputs())});
  }

  const Model& model_;
  const ArenaRules& rules_;
  ModelSchedule& result_;
  std::vector<Step>& steps_;
  std::vector<Visit> visits_;
  std::unordered_map<const Tensor*, size_t> buffer_of_;
  std::unordered_map<const Node*, std::vector<size_t>> scratch_;
};

}  // namespace

Step sharing_of(const Node& node) {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || node.outputs().size() != 1) return {};
  const Tensor& output = *node.output();
  const auto has_output_width = [&](const Tensor* input) {
    return input == nullptr || input->is_constant() || bit_width(input->dtype()) == bit_width(output.dtype());
  };
  if (bit_width(output.dtype()) < 8) return {};
  if (definition->aliasing == ops::Aliasing::view) return {.sharing = Sharing::view};
  if (definition->aliasing == ops::Aliasing::in_place && std::ranges::all_of(node.inputs(), has_output_width))
    return {.sharing = Sharing::in_place};
  if (node.op == Op::CONCATENATION && is_outermost(output.shape(), output.shape().axis(node.options[opt::axis])))
    return {.sharing = Sharing::join};
  if (const auto offset = node.op == Op::SLICE ? contiguous_offset(node) : std::nullopt)
    return {.sharing = Sharing::view, .offset = *offset};
  return {};
}

ModelSchedule::ModelSchedule(const Model& model, const ArenaRules& rules) : schedule{rules.alignment} {
  const Walk walk(model, rules, *this);
}

std::vector<size_t> ModelSchedule::by_node(const std::vector<size_t>& live_bytes) const {
  std::vector<size_t> peaks;
  for (size_t i = 0; i + 1 < node_steps.size(); ++i)
    peaks.push_back(std::ranges::max(std::span(live_bytes).subspan(node_steps[i], node_steps[i + 1] - node_steps[i])));
  return peaks;
}

}  // namespace opfit::memory
