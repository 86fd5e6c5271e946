#include "rewrite/builder.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/folding.hpp"

namespace opfit {
namespace {

void require_same_type(const Tensor& old, const Tensor& replacement) {
  const bool same_shape = old.shape() == replacement.shape() || !has_known_shape(old) || !has_known_shape(replacement);
  const bool same_quant = old.quant() == replacement.quant() || bit_width(old.dtype()) > 16 || is_float(old.dtype());
  if (old.dtype() == replacement.dtype() && same_shape && same_quant) return;
  fail("tensor ", in_quotes(old.name), " is ", old.type, " with ", old.quant(), ", but the rewrite gives ",
       replacement.type, " with ", replacement.quant());
}

// A rewrite may read it at another time than the original did, and find another value.
void require_no_variable(const Tensor* tensor) {
  if (tensor != nullptr && tensor->is_variable) fail("tensor ", in_quotes(tensor->name), " is a variable");
}

// Whether the node that writes `source` could as well write the anchor's output itself, which saves a copy.
bool can_move_producer(const Tensor& source, const Node& anchor) {
  const Node* producer = source.producer();
  const Node* reader = source.only_reader();
  if (producer == nullptr || producer->outputs().size() != 1 || reader == nullptr) return false;
  const bool dies_too =
      reader == &anchor || (reader->outputs().size() == 1 && reader->output()->only_reader() == &anchor);
  return dies_too && producer->op != Op::CUSTOM && !ops::may_have_effects(*producer) &&
         has_known_input_shapes(*producer) && ops::infer_shapes(*producer) == ops::Shapes{source.shape()};
}

// The float16 or quantised constant that a DEQUANTIZE expands into `x`, if it can be reshaped in its place. Backends
// take weights for constant only if they come straight from the DEQUANTIZE.
Tensor* compact_form_of(const Tensor* x) {
  if (x->producer() == nullptr || x->producer()->op != Op::DEQUANTIZE) return nullptr;
  Tensor* stored = x->producer()->optional_input(0);
  return stored != nullptr && stored->is_plain_constant() && !stored->quant().is_per_channel() ? stored : nullptr;
}

}  // namespace

Result Result::shaped(Shape open_shape) const {
  Result result = *this;
  result.signature = std::move(open_shape);
  return result;
}

Builder::Builder(Editor& editor, Node* anchor, std::string_view pattern)
    : editor_(editor),
      anchor_(anchor),
      origin_{anchor != nullptr ? anchor->origin.node : 0, pattern},
      first_new_tensor_(editor.graph().tensors().size()) {}

Tensor* Builder::new_tensor(std::string_view role, Type type, Bytes data) {
  const bool has_stem = anchor_ != nullptr && !anchor_->outputs().empty();
  return editor_.add_tensor(has_stem ? std::string_view(anchor_->output()->name) : "", role, std::move(type),
                            std::move(data));
}

Node* Builder::new_node(Operation operation, const Tensors& inputs, const Tensors& outputs) {
  // A recurrent layer that is made anew in its own place keeps its state.
  const bool is_same_layer = anchor_ != nullptr && operation.op == anchor_->op && operation.op == Op::SVDF;
  if (anchor_ != nullptr && !is_same_layer) std::ranges::for_each(inputs, require_no_variable);
  operation.origin = anchor_ != nullptr ? origin_ : Origin{editor_.graph().nodes().size()};
  if (anchor_ != nullptr) operation.debug_metadata = anchor_->debug_metadata;
  return nodes_.emplace_back(editor_.add_node(std::move(operation), inputs, outputs, anchor_));
}

Tensor* Builder::constant(const Array& value) { return new_tensor("constant", value.type, value.data); }

Tensor* Builder::int32s(const Integers& values, Shape shape) {
  for (const int64_t value : values) require(value >= INT32_MIN && value <= INT32_MAX, value, " does not fit int32");
  return constant(Array::of(std::move(shape), std::vector<int32_t>(values.begin(), values.end())));
}

Tensor* Builder::floats(std::vector<float> values, Shape shape) {
  return constant(Array::of(std::move(shape), std::move(values)));
}

Tensor* Builder::make(Op op, const Tensors& inputs, const Settings& settings, const Result& result) {
  return make_all(op, inputs, settings, {result}).front();
}

Tensors Builder::make_all(Op op, const Tensors& inputs, const Settings& settings, const std::vector<Result>& results) {
  const ops::Definition* definition = ops::find_definition(op);
  require(definition != nullptr, op, " has no definition");
  Operation operation{.op = op};
  if (!definition->options_table.empty()) operation.options = Options(definition->options_table, settings);
  return make_all(std::move(operation), inputs, results);
}

Tensors Builder::remake(const Node& node, const Tensors& inputs, const Settings& changes) {
  Operation operation = node;
  const ops::Definition* definition = ops::find_definition(node);
  if (operation.options.table() == nullptr && definition != nullptr && !definition->options_table.empty())
    operation.options = Options(definition->options_table, {});
  operation.options = operation.options.with(changes);
  std::vector<Result> results;
  for (const Tensor* output : node.outputs()) results.push_back(Result::like(output));
  return make_all(std::move(operation), inputs, results);
}

Tensors Builder::make_all(Operation operation, const Tensors& inputs, const std::vector<Result>& results) {
  Tensors outputs;
  for (const Result& result : results) {
    const Result typed = result.dtype ? result : Result::like(inputs.at(operation.position(In::data)));
    outputs.push_back(new_tensor(cat(operation.op), {*typed.dtype, {}, typed.quant}));
  }
  Node& node = *new_node(std::move(operation), inputs, outputs);
  within([&] { return cat("the new ", node.op_name()); }, [&] { infer(node, results); });
  node.version = ops::version_for(node);

  if (const auto values = node.stays_unfolded ? std::nullopt : try_fold(node)) {
    editor_.remove(&node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i]->data = (*values)[i].data;
      editor_.charge(outputs[i]->data.size());
    }
  }
  return outputs;
}

void Builder::infer(Node& node, const std::vector<Result>& results) {
  const bool knows_ranks = has_known_input_ranks(node);
  if (!knows_ranks && !results.front().signature) {
    for (Tensor* output : node.outputs()) output->has_rank = false;
    return;
  }
  try {
    if (knows_ranks && ops::infer_outputs(node)) return;
  } catch (const Error&) {
    // The sizes that stand in for dynamic ones need not fit together.
    if (has_known_input_shapes(node) || !results.front().signature) throw;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    require(results[i].signature.has_value(), "its shape depends on computed values");
    Tensor& output = *node.output(i);
    output.type.shape = *results[i].signature;
    output.set_signature(output.shape());
    std::ranges::replace(output.type.shape, dynamic_dim, Dim{1});
  }
}

Tensor* Builder::reshape(Tensor* x, const Shape& shape) {
  if (open_shape(x) == shape) return x;
  if (Tensor* stored = compact_form_of(x)) return remake(*x->producer(), {reshape(stored, shape, {})}).front();
  return reshape(x, shape, {});
}

Tensor* Builder::reshape(Tensor* x, const Shape& shape, const Result& result) {
  require(is_deducible(shape), "RESHAPE cannot work out the dynamic shape ", shape);
  return make(Op::RESHAPE, {x, int32s(shape)}, {{opt::new_shape, Integers(shape)}}, result);
}

Tensor* Builder::cast(Tensor* x, DType dtype) {
  if (x->dtype() == dtype) return x;
  return make(Op::CAST, {x}, {{opt::in_data_type, x->dtype()}, {opt::out_data_type, dtype}}, dtype);
}

Tensor* Builder::transpose(Tensor* x, const Integers& permutation) {
  return std::ranges::is_sorted(permutation) ? x : make(Op::TRANSPOSE, {x, int32s(permutation)});
}

Tensor* Builder::slice(Tensor* x, int axis, Dim begin, Dim size) {
  if (!x->is_dynamic(axis) && size == x->shape()[axis]) return x;
  // To SLICE, a size of -1 is the whole of the axis.
  return make(Op::SLICE, {x, int32s(Shape(x->rank(), 0).with(axis, begin)), int32s(open_shape(x).with(axis, size))});
}

Tensor* Builder::concatenate(const Tensors& parts, int axis) {
  return parts.size() == 1 ? parts[0] : make(Op::CONCATENATION, parts, {{opt::axis, axis}});
}

Tensor* Builder::arg_max(Tensor* x, int axis) {
  return make(Op::ARG_MAX, {x, int32(axis)}, {{opt::output_type, DType::INT32}}, DType::INT32);
}

const Graph& Builder::callee(int64_t index) const {
  const Model* model = editor_.model;
  if (model == nullptr || index < 0 || index >= std::ssize(model->subgraphs) ||
      &model->subgraphs[index] == &editor_.graph())
    fail("it calls subgraph ", index);
  return model->subgraphs[index];
}

Outcome Builder::replace(const Tensors& results) {
  const Tensors outputs = anchor_->outputs();
  if (results.size() != outputs.size()) fail("the rewrite gives ", count_of(results.size(), "result"));

  // An output takes the place of a tensor that a new node writes, which keeps its name and its users. Other results
  // take over the output's users instead, or are copied if the output must stay.
  Tensors sources = results;
  std::unordered_set<const Tensor*> claimed;
  const auto claim = [&](const Tensor* source) {
    return is_new(source) && source->producer() != nullptr && claimed.insert(source).second;
  };
  std::vector<bool> takes_place(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]->is_used()) continue;
    require(sources[i] != nullptr, "the rewrite gives nothing for output ", i);
    require_same_type(*outputs[i], *sources[i]);
    require_no_variable(sources[i]);
    if (!is_new(sources[i]) && outputs[i]->is_exposed() && can_move_producer(*sources[i], *anchor_)) {
      const Node& producer = *sources[i]->producer();
      sources[i] = remake(producer, producer.inputs()).front();
      nodes_.back()->origin = producer.origin;
    }
    takes_place[i] = claim(sources[i]);
    if (takes_place[i] || !outputs[i]->is_exposed()) continue;
    const Shape shape = open_shape(sources[i]);
    if (!is_deducible(shape) || !has_known_rank(*sources[i]))
      return decline("a copy of the dynamic shape ", shape, " is needed");
    const Tensors inputs{sources[i], int32s(shape)};
    sources[i] = new_tensor("copy", sources[i]->type);
    new_node({.op = Op::RESHAPE, .options = Options("ReshapeOptions", {{opt::new_shape, Integers(shape)}})}, inputs,
             {sources[i]});
    takes_place[i] = true;
  }

  editor_.remove(anchor_);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!takes_place[i] && outputs[i]->is_used()) editor_.move_uses(outputs[i], sources[i]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!takes_place[i]) continue;
    Node* producer = sources[i]->producer();
    editor_.set_output(producer, std::ranges::find(producer->outputs(), sources[i]) - producer->outputs().begin(),
                       outputs[i]);
    editor_.move_uses(sources[i], outputs[i]);
  }

  Tensors leftovers = anchor_->inputs();
  leftovers.insert(leftovers.end(), outputs.begin(), outputs.end());
  std::deque<Tensor>& all = editor_.graph().tensors();
  for (size_t id = first_new_tensor_; id < all.size(); ++id) leftovers.push_back(&all[id]);
  editor_.sweep(std::move(leftovers));
  return {.applied = true};
}

std::vector<Node*> Builder::made() const {
  std::vector<Node*> live = nodes_;
  std::erase_if(live, [](const Node* node) { return node->is_detached(); });
  return live;
}

}  // namespace opfit
