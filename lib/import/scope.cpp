#include "import/scope.hpp"

#include "import/math.hpp"
#include "ops/operators.hpp"
#include "runtime/node_runner.hpp"
#include "runtime/support.hpp"

namespace opfit::importer {
namespace {

thread_local Scope* current_scope = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

bool only_repeats(const Node& node) {
  return node.op == Op::FILL || node.op == Op::BROADCAST_TO || node.op == Op::TILE;
}

bool is_foldable(const Node& node) {
  const auto is_small = [](const Tensor* x) { return x->is_static() && x->shape().elements() <= largest_new_constant; };
  return node.op != Op::DEQUANTIZE && !ops::may_have_effects(node) && std::ranges::all_of(node.outputs(), is_small) &&
         runtime::missing_for(node).empty();
}

// The nodes that the outputs need, each after its inputs, in an order that no compiler's choice of which operand to
// evaluate first can change.
std::vector<const Node*> needed_nodes(const Tensors& outputs) {
  std::vector<const Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<const Node*, size_t>> path;
  const auto enter = [&](const Tensor* x) {
    if (x != nullptr && x->producer() != nullptr && seen.insert(x->producer()).second)
      path.emplace_back(x->producer(), 0);
  };
  for (const Tensor* output : outputs)
    for (enter(output); !path.empty();) {
      const auto [node, next] = path.back();
      ++path.back().second;
      if (next < node->inputs().size()) {
        enter(node->inputs()[next]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  return order;
}

}  // namespace

Scope::Entered::Entered(Scope& scope) : outer_(std::exchange(current_scope, &scope)) {}

Scope::Entered::~Entered() { current_scope = outer_; }

Scope::Scope(Model& model) : model_(model), earlier_subgraphs_(model.subgraphs.size()) {
  if (model.subgraphs.empty()) model.subgraphs.emplace_back();
}

Scope& Scope::current() { return *current_scope; }

Scope& Scope::add_inner() {
  Scope& inner = inner_.emplace_back(model_);
  inner.steps_.front().stem = steps_.back().stem;
  return inner;
}

void Scope::discard() {
  while (model_.subgraphs.size() > earlier_subgraphs_) model_.subgraphs.pop_back();
}

Value Scope::add_stored(const Array& array) {
  editor_.allow_for(array.data.size());
  return constant(array);
}

Value Scope::add_input(Type type, DimNames dim_names) {
  Tensor* input = editor_.add_tensor("", "input", std::move(type));
  input->dim_names = std::move(dim_names);
  draft_.add_input(input);
  note_axes(input);
  return {input, this};
}

Tensor* Scope::local(const Value& value) {
  if (!value || value.scope() == this) return value ? value.tensor() : nullptr;
  const Tensor* outer = value.tensor();
  Tensor*& own = locals_[outer];
  if (own != nullptr) return own;
  if (value.is_constant()) return own = add_stored(value.array()).tensor();
  captured_.push_back(value);
  own = add_input(outer->type, outer->dim_names).tensor();
  if (const Trace* trace = value.scope()->trace_of(outer)) traces_[own] = *trace;
  return own;
}

Values Scope::captured_by(const Values& outputs) {
  Tensors results;
  for (const Value& output : outputs) results.push_back(local(output));
  std::unordered_set<const Tensor*> read(results.begin(), results.end());
  for (const Node* node : needed_nodes(results)) read.insert(node->inputs().begin(), node->inputs().end());
  Values needed = captured_;
  std::erase_if(needed, [&](const Value& outer) { return !read.contains(locals_.at(outer.tensor())); });
  return needed;
}

Values Scope::add(Operation operation, const Values& inputs, std::vector<Result> results,
                  const std::optional<Sizes>& sizes) {
  Tensors operands;
  for (const Value& input : inputs) operands.push_back(local(input));
  const std::string key = key_for(operation, operands, results);
  if (repeated_.contains(key)) return repeated_[key];
  Shape stand_ins, open;
  DimNames names;
  for (const Size& size : sizes.value_or(Sizes())) {
    stand_ins.push_back(size.stand_in);
    open.push_back(size.is_fixed() ? size.stand_in : dynamic_dim);
    names.push_back(size.name);
  }
  ops::check_output_shape(stand_ins);
  if (sizes) std::ranges::for_each(results, [&](Result& result) { result.signature = open; });

  Tensors outputs = builder().make_all(std::move(operation), operands, results);
  editor_.commit();
  if (const Node* node = outputs.empty() ? nullptr : outputs.front()->producer()) {
    for (Tensor* output : outputs)
      if (sizes && !ops::has_constant_parameters(*node))
        std::tie(output->type.shape, output->dim_names) = std::tie(stand_ins, names);
    fold(*node, outputs);
  }
  Values values;
  for (Tensor* output : outputs) {
    note_axes(output);
    values.emplace_back(output, this);
  }
  if (!key.empty()) repeated_[key] = values;
  return values;
}

// Empty unless the node works only on constants and sizes.
std::string Scope::key_for(const Operation& operation, const Tensors& inputs,
                           const std::vector<Result>& results) const {
  constexpr size_t max_compared_bytes = 256;
  const ops::Definition* definition = ops::find_definition(operation);
  if (operation.op == Op::CUSTOM || definition->kind == ops::OperatorKind::stateful) return "";
  std::string key = cat(static_cast<int>(operation.op));
  for (const Tensor* x : inputs) {
    if (x == nullptr || (operation.op != Op::SHAPE && !is_known(x) && !traces_.contains(x)) || !x->quant().empty())
      return "";
    key += x->is_constant() && x->data.size() <= max_compared_bytes ? cat(" ", x->type, x->data.text())
                                                                    : cat(" #", x->id());
  }
  for (const OptionValue& value : operation.options.values())
    std::visit(
        [&]<class T>(const T& option) {
          if constexpr (std::ranges::range<T>)
            key += cat(" ", join(option));
          else if constexpr (std::is_arithmetic_v<T>)
            key += cat(" ", option);
        },
        value);
  for (const Result& result : results) key += result.dtype ? cat(" ", *result.dtype, result.quant) : " ";
  return key;
}

void Scope::note_axes(Tensor* tensor) {
  for (int axis = 0; axis < tensor->rank(); ++axis)
    if (tensor->is_dynamic(axis)) first_axes_.try_emplace(tensor->dim_names[axis], tensor, axis);
}

Size Scope::size_of(const Value& x, int axis) {
  const DimName name = x.tensor()->dim_names[axis];
  if (!first_axes_.contains(name)) note_axes(local(x));
  const auto [first, own_axis] = first_axes_.at(name);
  const Value shape = make(Op::SHAPE, {{first, this}}, {{opt::out_type, DType::INT32}}, DType::INT32);
  return {x.tensor()->shape()[axis], name, slice(shape, 0, own_axis, own_axis + 1)};
}

Tensor* Scope::folded(Tensor* output, const Array& value) { return builder().constant({output->type, value.data}); }

// The builder has folded what does not grow. That leaves large results, and arithmetic on sizes that are partly known.
void Scope::fold(const Node& node, Tensors& outputs) {
  for (Tensor*& output : outputs)
    if (output->is_static() && output->shape().elements() == 0) output = folded(output, {});
  if (node.op == Op::DEQUANTIZE && node.input()->is_constant()) postponed_[node.output()];
  if (!is_foldable(node)) return;
  if (std::ranges::all_of(node.inputs(), [&](const Tensor* x) { return x == nullptr || is_known(x); })) {
    if (only_repeats(node)) return void(postponed_[node.output()]);
    std::deque<Array> inputs;
    const std::vector<Array> values = runtime::NodeRunner(nullptr, node, {}).run([&](const Tensor& x) -> const Array& {
      return inputs.emplace_back(value_of(const_cast<Tensor*>(&x)));
    });
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = folded(outputs[i], values[i]);
    return;
  }
  std::vector<Trace> traces = trace_through(node, [&](const Tensor* x) { return trace_of(x); });
  for (size_t i = 0; i < traces.size(); ++i)
    if (traces[i].is_fixed())
      outputs[i] = folded(outputs[i], traces[i].example);
    else
      traces_[outputs[i]] = std::move(traces[i]);
}

Array Scope::value_of(Tensor* tensor) {
  if (tensor->is_constant()) return tensor->value();
  // Long chains of repetitions would recurse, so their links are computed from the first.
  Tensors chain{tensor};
  for (const Tensor* x = tensor; x = x->producer()->input(In::data), !x->is_constant() && !postponed_.at(x);)
    chain.push_back(const_cast<Tensor*>(x));
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    if (postponed_.at(*link)) continue;
    editor_.charge((*link)->type.byte_size());
    postponed_[*link] = runtime::NodeRunner(nullptr, *(*link)->producer(), {})
                            .run([&](const Tensor& x) -> const Array& { return postponed_.at(&x).value(); })
                            .front();
  }
  return postponed_.at(tensor).value();
}

const Trace* Scope::trace_of(const Tensor* tensor) const {
  const auto found = traces_.find(tensor);
  return found != traces_.end() ? &found->second : nullptr;
}

void Scope::begin_step(std::string_view stem) { steps_.push_back({draft_.tensors().size(), stem}); }

void Scope::name(const Value& value, std::string_view text) {
  if (value && !value.is_sequence() && value.scope() == this) names_.try_emplace(value.tensor(), text);
}

size_t Scope::step_of(const Tensor* tensor) const {
  return std::ranges::upper_bound(steps_, tensor->id(), {}, &Step::first_tensor) - steps_.begin() - 1;
}

// A port is a tensor of its own, so an input or an earlier output is copied.
Tensors Scope::distinct(const Values& outputs) {
  Tensors tensors;
  std::unordered_set<const Tensor*> taken(draft_.inputs().begin(), draft_.inputs().end());
  for (const Value& output : outputs) {
    Tensor* x = local({output.tensor(), output.scope()});
    Builder b = builder();
    if (x->is_constant())
      x = b.constant(x->value());
    else if (taken.contains(x))
      x = is_deducible(open_shape(x))
              ? b.reshape(x, open_shape(x), {})
              : b.make(Op::SLICE, {x, b.int32s(Integers(x->rank(), 0)), b.int32s(Integers(x->rank(), -1))});
    taken.insert(tensors.emplace_back(x));
  }
  return tensors;
}

void Scope::finish(const Values& outputs, const std::vector<std::string_view>& input_names,
                   const std::vector<std::string_view>& output_names) {
  write(model_.subgraphs.front(), draft_.inputs(), distinct(outputs), input_names, output_names);
}

int64_t Scope::finish_inner(const Values& inputs, const Values& outputs, size_t unchanged) {
  Tensors parameters, results = distinct(outputs);
  for (const Value& input : inputs) parameters.push_back(local(input));
  results.insert(results.end(), parameters.end() - static_cast<ptrdiff_t>(unchanged), parameters.end());
  Graph& graph = model_.subgraphs.emplace_back();
  graph.is_callee = true;
  write(graph, parameters, results, {}, {});
  return std::ssize(model_.subgraphs) - 1;
}

void Scope::write(Graph& graph, const Tensors& inputs, const Tensors& results,
                  const std::vector<std::string_view>& input_names, const std::vector<std::string_view>& output_names) {
  std::vector<const Node*> nodes = needed_nodes(results);
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return step_of(node->output()); });

  std::unordered_set<std::string_view> used(input_names.begin(), input_names.end());
  used.insert(output_names.begin(), output_names.end());
  std::unordered_map<const Tensor*, Tensor*> copies{{nullptr, nullptr}};
  const auto copy_of = [&](const Tensor* x, std::string_view port = {}) {
    if (copies.contains(x)) return copies[x];
    std::string name(port.empty() && names_.contains(x) && !used.contains(names_[x]) ? names_[x] : port);
    if (name.empty())
      name = cat(steps_[step_of(x)].stem, "~",
                 lower_case(x->producer() != nullptr ? x->producer()->op_name() : "constant"), "_",
                 graph.tensors().size());
    Tensor* copy = graph.add_tensor(std::move(name), x->type, x->data);
    used.insert(copy->name);
    copy->has_rank = true;
    if (!x->is_static()) copy->dim_names = x->dim_names;
    return copies[x] = copy;
  };
  for (size_t i = 0; i < inputs.size(); ++i)
    graph.add_input(copy_of(inputs[i], i < input_names.size() ? input_names[i] : ""));
  for (size_t i = 0; i < results.size(); ++i)
    graph.add_output(copy_of(results[i], i < output_names.size() ? output_names[i] : ""));
  for (const Node* node : nodes) {
    Tensors read, written;
    for (const Tensor* x : node->inputs()) read.push_back(copy_of(x));
    for (const Tensor* x : node->outputs()) written.push_back(copy_of(x));
    Operation operation = *node;
    operation.origin = {graph.nodes().size(), "import"};
    graph.add_node(std::move(operation), std::move(read), std::move(written));
  }
}

}  // namespace opfit::importer
