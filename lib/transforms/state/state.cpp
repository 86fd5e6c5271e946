#include "transforms/state/state.hpp"

#include "ir/entry_point.hpp"
#include "ops/nn/lstm.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/state/lstm.hpp"
#include "transforms/state/ports.hpp"

namespace opfit::transforms {
namespace {

const Pattern separate_variable{
    .name = "separate-variable",
    .summary = "Replaces a variable with an input and an output, or with its initial value"};
const Pattern unroll_lstm{.name = "unroll-lstm",
                          .summary = "Unrolls a float or dynamic-range LSTM of up to 1,024 steps",
                          .exactness = Exactness::within_rounding};
const Pattern unroll_int8_lstm{.name = "unroll-int8-lstm",
                               .summary = "Unrolls an int8 LSTM in float, and rounds each step's output to int8",
                               .exactness = Exactness::approximate,
                               .effects = {.is_float_island = true}};

// Copies a tensor with a RESHAPE, which the clean-up removes where it can.
Node* add_copy(Graph& graph, Tensor* from, Tensor* to, const Node& cause, Node* before) {
  const Shape& shape = to->shape();
  Tensor* sizes = graph.add_tensor(cat(to->name, "~shape_", graph.tensors().size()), {DType::INT32, {shape.rank()}},
                                   Bytes::of(std::vector<int32_t>(shape.begin(), shape.end())));
  return graph.add_node({.op = Op::RESHAPE,
                         .options = Options("ReshapeOptions", {{opt::new_shape, Integers(shape)}}),
                         .origin = {cause.origin.node, separate_variable.name}},
                        {from, sizes}, {to}, before);
}

Array initial_value_of(const Tensor& variable) {
  require(has_known_shape(variable) && !variable.is_input(), "the variable tensor ", in_quotes(variable.name),
          " is dynamic or an input");
  return zero_state(variable.type);
}

// The writer, and the variable's readers before it, get the value from the previous run.
void separate_written_variable(PassContext& context, size_t subgraph, Node& writer, Tensor* variable, StateMode mode) {
  Graph& graph = context.model.subgraphs[subgraph];
  const Array initial = initial_value_of(*variable);
  Tensor* before = nullptr;
  if (mode == StateMode::ports) {
    const StatePort port = declare_state(context, variable->name, initial);
    before = add_state_input(context.model, subgraph, port);
    add_copy(graph, variable, add_state_output(context.model, subgraph, port), writer, nullptr);
  } else {
    before = graph.add_tensor(variable->name + "~initial", initial.type, initial.data);
  }
  for (Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs().size(); ++i)
      if (node.inputs()[i] == variable) Graph::set_input(&node, i, before);
    if (&node == &writer) break;
  }
  variable->is_variable = false;
  variable->data = {};
  context.log.rewrites.push_back({&separate_variable, subgraph, writer.origin.node, writer.label()});
}

// These kernels of TFLite Micro keep earlier inputs in memory that the model does not describe.
void refuse_hidden_state(const Model& model) {
  static const std::set<std::string_view> names{
      "CIRCULAR_BUFFER", "SignalDelay",      "SignalFilterBankSpectralSubtraction",
      "SignalFramer",    "SignalOverlapAdd", "SignalStacker"};
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (node.op == Op::CUSTOM && names.contains(node.custom->name))
        fail(node.label(), ": cannot separate its state, which its kernel keeps; use --state keep");
}

class StateSeparator {
 public:
  StateSeparator(PassContext& context, StateMode mode, const std::function<bool(const Node&)>& stays)
      : context_(context), model_(context.model), mode_(mode), stays_(stays) {}

  void run() {
    const std::vector<EntryPoint> entries = entry_points(model_);
    std::set<size_t> handled;
    for (const EntryPoint& entry : entries) {
      handled.insert(entry.subgraph);
      for_each_stateful(entry.subgraph, [&](const Node& node) { survey(node, handled); });
    }
    for (size_t i = 0; i < model_.subgraphs.size(); ++i)
      if (!handled.contains(i))
        for_each_stateful(i, [&](const Node& node) { leave(node, "it is inside a loop or branch"); });
    for (const EntryPoint& entry : entries) separate(entry.subgraph);
    drop_unused_subgraphs(context_);
  }

 private:
  struct Variable {
    std::string name;
    std::optional<Array> initial;
    std::optional<Type> type;  // as it is read
    bool is_assigned = false;  // after its initialisation
    std::optional<StatePort> port;
  };
  struct Value {
    Tensor* now = nullptr;
    Tensor* output = nullptr;
    const Node* user = nullptr;
  };

  bool is_stateful(const Node& node) const {
    if (node.op != Op::CALL_ONCE) return keeps_state(node);
    const size_t index = node.options[opt::init_subgraph_index];
    return index < model_.subgraphs.size() && std::ranges::any_of(model_.subgraphs[index].nodes(), keeps_state);
  }

  void for_each_stateful(size_t subgraph, const std::function<void(Node&)>& visit) {
    for (Node* node : node_list(model_.subgraphs[subgraph]))
      if (!node->is_detached() && is_stateful(*node))
        within([&] { return cat(node->label(), ": cannot separate its state"); }, [&] { visit(*node); });
  }

  // An application can reset variable tensors itself, so they may stay under `reset`.
  void leave(const Node& node, const std::string& reason) {
    if (mode_ == StateMode::ports ||
        std::ranges::none_of(node.inputs(), [](const Tensor* x) { return x != nullptr && x->is_variable; }))
      fail(reason);
    context_.warn(node, cat("it still keeps its state, since ", reason,
                            "; reset the interpreter's variable tensors before each run"));
  }

  Variable& variable_of(const Node& node) {
    const Node* handle = node.input()->producer();
    require(handle != nullptr && handle->op == Op::VAR_HANDLE, "its variable is chosen as the model runs");
    const std::string name(handle->options[opt::shared_name]);
    return variables_.try_emplace({std::string(handle->options[opt::container]), name}, Variable{name}).first->second;
  }

  void survey(const Node& node, std::set<size_t>& handled) {
    if (node.op == Op::CALL_ONCE) {
      const size_t index = node.options[opt::init_subgraph_index];
      handled.insert(index);
      model_.subgraphs[index].is_callee = true;
      for (const Node& step : model_.subgraphs[index].nodes()) {
        if (step.op == Op::VAR_HANDLE) continue;
        require(step.op == Op::ASSIGN_VARIABLE && step.input(In::value)->is_plain_constant(), "it runs ", step.label(),
                ", which is not the assignment of a constant");
        variable_of(step).initial = step.input(In::value)->value();
      }
    } else if (node.op == Op::ASSIGN_VARIABLE) {
      Variable& variable = variable_of(node);
      variable.is_assigned = true;
      if (!variable.type && has_known_shape(*node.input(In::value))) variable.type = node.input(In::value)->type;
    } else if (node.op == Op::READ_VARIABLE && has_known_shape(*node.output())) {
      variable_of(node).type = node.output()->type;
    }
  }

  static Array initial_value(const Variable& variable) {
    if (!variable.initial) return zero_state(variable.type.value_or(Type{DType::FLOAT32}));
    return {variable.type.value_or(variable.initial->type).with_shape(variable.initial->type.shape),
            variable.initial->data};
  }

  Value& value_of(const Node& node, size_t subgraph) {
    Variable& variable = variable_of(node);
    const auto [known, is_new] = values_.try_emplace(&variable);
    if (!is_new) return known->second;
    require(variable.initial || variable.type, "the variable ", in_quotes(variable.name), " has no fixed shape");
    require(!variable.initial || !variable.type || variable.initial->type.dtype == variable.type->dtype,
            "the variable ", in_quotes(variable.name), " changes its type");
    const Array initial = initial_value(variable);
    if (mode_ == StateMode::reset || !variable.is_assigned)
      return known->second = {Builder(context_.rewriter(subgraph).editor()).constant(initial)};
    if (!variable.port) variable.port = declare_state(context_, variable.name, initial);
    return known->second = {add_state_input(model_, subgraph, *variable.port),
                            add_state_output(model_, subgraph, *variable.port), &node};
  }

  void separate(size_t subgraph) {
    Graph& graph = model_.subgraphs[subgraph];
    if (std::ranges::none_of(graph.nodes(), [&](const Node& node) { return is_stateful(node); })) return;
    Rewriter& rewriter = context_.rewriter(subgraph);
    values_.clear();
    Tensors leftovers;
    std::vector<Node*> handles;
    for_each_stateful(subgraph, [&](Node& node) {
      leftovers.insert(leftovers.end(), node.inputs().begin(), node.inputs().end());
      if (node.op == Op::VAR_HANDLE) return handles.push_back(&node);
      if (node.op == Op::CALL_ONCE) return remove(rewriter, node);
      if (node.op == Op::READ_VARIABLE || node.op == Op::ASSIGN_VARIABLE)
        return replace_access(rewriter, node, value_of(node, subgraph));
      if (node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM) return unroll(rewriter, node, subgraph);
      leave(node, cat("opfit cannot unroll ", node.op_name()));
    });
    // In the order of the outputs. `values_` is sorted by address, which differs from run to run.
    for (const Tensor* output : graph.outputs())
      for (const auto& [variable, value] : values_)
        if (value.output == output) add_copy(graph, value.now, value.output, *value.user, nullptr);
    for (Node* handle : handles) {
      require(!handle->output()->is_used(), handle->label(),
              ": cannot separate its state: another operator or the application uses its handle");
      leftovers.push_back(handle->output());
      remove(rewriter, *handle);
    }
    rewriter.editor().sweep(std::move(leftovers));
    rewriter.editor().commit();
  }

  static void remove(Rewriter& rewriter, Node& node) {
    rewriter.editor().remove(&node);
    rewriter.record(separate_variable, node, {});
  }

  static void replace_access(Rewriter& rewriter, Node& node, Value& value) {
    Node* next = rewriter.graph().next(&node);
    remove(rewriter, node);
    Tensor* other = node.op == Op::READ_VARIABLE ? node.output() : node.input(In::value);
    require(other->dtype() == value.now->dtype() && (!has_known_shape(*other) || other->shape() == value.now->shape()),
            "its variable changes from ", value.now->type, " to ", other->type);
    if (node.op == Op::ASSIGN_VARIABLE) {
      value.now = other;
      return;
    }
    other->type.shape = value.now->shape();
    other->dim_names.clear();
    other->has_rank = true;
    add_copy(rewriter.graph(), value.now, other, node, next);
  }

  void unroll(Rewriter& rewriter, Node& node, size_t subgraph) {
    const bool is_integer = node.input()->dtype() != DType::FLOAT32;
    if (mode_ == StateMode::reset && stays_(node)) {
      if (is_integer) leave(node, "unrolling would make it float");
      return;
    }
    const Pattern& pattern = is_integer ? unroll_int8_lstm : unroll_lstm;
    if (context_.policy.is_exact()) return leave(node, "unrolling changes its rounding, which --exact rules out");
    const Rewriter::Mark before = rewriter.mark();
    try {
      Builder b(rewriter.editor(), &node, pattern.name);
      replace_lstm(node, b, subgraph);
      if (!is_integer && node.input(ops::lstm_operand::from_input + 1)->dtype() != DType::FLOAT32)
        rewriter.record(dequantize_weights(), node, {});
      rewriter.record(pattern, node, b.made());
    } catch (const Error& error) {
      if (mode_ == StateMode::ports) throw;
      rewriter.roll_back(before);
      leave(node, error.what());
    }
  }

  void replace_lstm(Node& node, Builder& b, size_t subgraph) {
    require(node.input()->rank() == 3, "its input has rank ", node.input()->rank());
    require(has_known_input_shapes(node), "its shapes are dynamic", input_shape_advice(model_));
    const Dim batch = std::max<Dim>(node.input()->shape()[node.options[opt::time_major] ? 1 : 0], 1);
    std::vector<StatePort> ports;
    const auto start = [&](size_t operand, std::string_view role) {
      const Tensor* variable = node.input(operand);
      require(variable->is_variable && variable->uses().size() == 1 && !variable->is_exposed() && !variable->is_input(),
              "its state ", in_quotes(variable->name), " is used elsewhere");
      require(variable->shape().elements() <= largest_new_constant, "its state is too large");
      const Array zeros = zero_state({DType::FLOAT32, {batch, variable->shape().elements() / batch}});
      if (mode_ == StateMode::reset) return b.constant(zeros);
      return add_state_input(model_, subgraph,
                             ports.emplace_back(declare_state(context_, cat("lstm", lstms_, "_", role), zeros)));
    };
    LstmState state{start(ops::lstm_operand::state, "h"), start(ops::lstm_operand::cell, "c")};
    Tensor* result = unrolled_lstm(node, b, state);
    for (size_t i = 0; i < ports.size(); ++i)
      add_copy(model_.subgraphs[subgraph], i == 0 ? state.output : state.cell,
               add_state_output(model_, subgraph, ports[i]), node, &node);
    const Outcome outcome = b.replace(result);
    require(outcome.applied, outcome.reason);
    ++lstms_;
  }

  PassContext& context_;
  Model& model_;
  StateMode mode_;
  const std::function<bool(const Node&)>& stays_;
  std::map<std::pair<std::string, std::string>, Variable> variables_;  // by container and name
  std::map<const Variable*, Value> values_;                            // in the subgraph at hand
  size_t lstms_ = 0;
};

}  // namespace

void separate_written_variables(PassContext& context, StateMode mode) {
  refuse_hidden_state(context.model);
  for (const EntryPoint& entry : entry_points(context.model))
    for (Node* node : node_list(context.model.subgraphs[entry.subgraph]))
      for (Tensor* output : node->outputs())
        if (output->is_variable) separate_written_variable(context, entry.subgraph, *node, output, mode);
}

void separate_state(PassContext& context, StateMode mode, const std::function<bool(const Node&)>& stays) {
  if (has_state(context.model)) StateSeparator(context, mode, stays).run();
}

const Patterns& state_patterns() {
  static const Patterns patterns{&separate_variable, &unroll_lstm, &unroll_int8_lstm};
  return patterns;
}

}  // namespace opfit::transforms
