#include "import/tracing.hpp"

#include "ops/operators.hpp"
#include "runtime/node_runner.hpp"

namespace opfit::importer {
namespace {

using TraceOf = std::function<const Trace*(const Tensor*)>;

constexpr Dim max_traced_elements = 256;
// Stands for the first unknown element while an operator moves them about.
constexpr int64_t first_tag = -0x7ace0000;

bool holds_sizes(const Tensor* x) { return x->dtype() == DType::INT32 || x->dtype() == DType::INT64; }

std::vector<Array> run_on(const Node& node, const std::function<Array(const Tensor*)>& value_of) {
  std::deque<Array> inputs;
  return runtime::NodeRunner(nullptr, node, {}).run([&](const Tensor& x) -> const Array& {
    return inputs.emplace_back(value_of(&x));
  });
}

bool only_moves_traced_values(const Node& node, const TraceOf& trace_of) {
  const Tensors values = ops::value_inputs(node);
  const auto is_moved = [&](const Tensor* x) {
    return x == nullptr || trace_of(x) == nullptr ||
           (holds_sizes(x) && std::ranges::count(values, x) == std::ranges::count(node.inputs(), x));
  };
  return (ops::has_trait(node, ops::moves_values) || node.op == Op::CAST) && holds_sizes(node.output()) &&
         std::ranges::all_of(node.inputs(), is_moved);
}

// Runs the node on tags, to see where each unknown element goes.
void follow_moves(const Node& node, const TraceOf& trace_of, std::vector<Trace>& traces) {
  DimNames tagged;
  const std::vector<Array> moved = run_on(node, [&](const Tensor* x) {
    Integers values = trace_of(x)->example.integers();
    for (size_t i = 0; i < values.size(); ++i)
      if (const DimName& name = trace_of(x)->names[i]) {
        values[i] = first_tag + std::ssize(tagged);
        tagged.push_back(name);
      }
    return Array::of_integers(x->type, values);
  });
  for (size_t output = 0; output < traces.size(); ++output) {
    const Integers tags = moved[output].integers(), examples = traces[output].example.integers();
    for (size_t i = 0; i < tags.size(); ++i)
      traces[output].names[i] = tags[i] == examples[i] ? nullptr : tagged.at(tags[i] - first_tag);
  }
}

// A result is fixed if the elements at its position are.
void follow_elements(const Node& node, const TraceOf& trace_of, Trace& trace) {
  const auto is_fixed_at = [&](size_t i, const Tensor* x) {
    if (trace_of(x) == nullptr) return true;
    return x->shape().elements() == std::ssize(trace.names) && trace_of(x)->names[i] == nullptr;
  };
  for (size_t i = 0; i < trace.names.size(); ++i)
    if (std::ranges::all_of(node.inputs(), std::bind_front(is_fixed_at, i))) trace.names[i] = nullptr;
}

}  // namespace

bool Trace::is_fixed() const { return std::ranges::count(names, DimName()) == std::ssize(names); }

std::vector<Trace> trace_through(const Node& node, const TraceOf& trace_of) {
  if (node.op == Op::SHAPE) {
    DimNames names = node.input()->dim_names;
    names.resize(node.input()->rank());
    return {{Array::of_integers(node.output()->type, node.input()->shape()), names}};
  }
  const auto is_traced = [&](const Tensor* x) { return x == nullptr || x->is_constant() || trace_of(x) != nullptr; };
  const auto is_small = [](const Tensor* x) { return x->shape().elements() <= max_traced_elements; };
  if (!std::ranges::all_of(node.inputs(), is_traced) || !std::ranges::all_of(node.outputs(), is_small)) return {};
  std::vector<Trace> traces;
  for (const Array& example : run_on(node, [&](const Tensor* x) { return trace_of(x)->example; })) {
    require(example.type.shape == node.output(traces.size())->shape(), "a computed size does not fit its tensor");
    Trace& trace = traces.emplace_back(Trace{example});
    std::generate_n(std::back_inserter(trace.names), example.type.shape.elements(), [] { return new_dim_name(); });
  }
  if (only_moves_traced_values(node, trace_of))
    follow_moves(node, trace_of, traces);
  else if (ops::has_trait(node, ops::elementwise) && node.op != Op::SELECT)
    follow_elements(node, trace_of, traces.front());
  return traces;
}

}  // namespace opfit::importer
