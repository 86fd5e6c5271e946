// The writer's nodes, names and graphs.
#include "format/onnx/writer.hpp"

#include "format/onnx/mapping.hpp"

namespace opfit::onnx {

bool Writer::has(std::string_view type) const {
  return dialect_.operators.empty() || std::ranges::count(dialect_.operators, type) > 0;
}

Value Writer::new_name(std::string_view wanted) {
  if (is_trial()) return "trial";
  const std::string plain = wanted.empty() ? "tensor" : printable(wanted);
  std::string name = plain;
  while (!names_.try_emplace(name).second) name = cat(plain, "_", ++names_[plain]);
  return name;
}

Values Writer::ops(const std::string& type, const Values& inputs, size_t results, const Attributes& attributes) {
  require(has(type), "it needs ONNX's ", type);
  Values outputs;
  while (outputs.size() < results) outputs.push_back(new_name(cat(stem_, "/", type)));
  nodes_.push_back({type, inputs, outputs, attributes});
  if (type == "DequantizeLinear" && !is_for_any_reader() && !is_trial()) nodes_.back().inputs[0] = unshared(inputs);
  return outputs;
}

// An NPU gives a constant the first scale that it meets, so equal codes with another scale need a copy.
Value Writer::unshared(const Values& codes_and_scale) {
  const Value& codes = codes_and_scale[0];
  std::map<Values, Value>& copies = copies_by_scale_[codes];
  const auto [copy, is_new] = copies.try_emplace(codes_and_scale, codes);
  if (!is_new || copies.size() == 1) return copy->second;
  const auto original = std::ranges::find(initializers_, codes, &NamedArray::name);
  if (original != initializers_.end()) initializers_.push_back({copy->second = new_name(codes), original->array});
  return copy->second;
}

Value Writer::op(const std::string& type, const Values& inputs, const Attributes& attributes) {
  return ops(type, inputs, 1, attributes)[0];
}

Value Writer::slice(const Value& x, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

Value Writer::clip(const Value& x, double least, double most, DType dtype) {
  if (opset() < 12 && dtype != DType::FLOAT32)
    return extreme("Min", extreme("Max", x, scalar(least, dtype), dtype), scalar(most, dtype), dtype);
  return op("Clip", {x, scalar(least, dtype), scalar(most, dtype)});
}

Value Writer::extreme(const std::string& type, const Value& a, const Value& b, DType dtype) {
  if (opset() >= 12 || dtype == DType::FLOAT32) return op(type, {a, b});
  return op("Where", {op(type == "Max" ? "Greater" : "Less", {a, b}), a, b});
}

Values Writer::with_list(const std::string& type, const Value& x, const char* name, const Integers& list,
                         size_t results, Attributes attributes) {
  if (opset() >= 13) return ops(type, {x, integers(list)}, results, attributes);
  attributes.emplace_back(name, list);
  return ops(type, {x}, results, attributes);
}

Value Writer::reduce(const std::string& type, const Value& x, const Integers& axes, bool keeps_axes) {
  if (axes.empty()) return x;
  if (opset() >= (type == "ReduceSum" ? 13 : 18)) return op(type, {x, integers(axes)}, {{"keepdims", keeps_axes}});
  return op(type, {x}, {{"axes", axes}, {"keepdims", keeps_axes}});
}

Value Writer::constant(const Array& value) {
  constexpr size_t max_compared = 256;
  if (value.type.dtype != DType::INT4) type_code(value.type.dtype);
  if (is_trial()) return "trial";
  Value& name = value.data.size() <= max_compared ? small_constants_[cat(value.type, value.data.text())]
                                                  : large_constants_[{value.data.data(), cat(value.type), {}}];
  if (name.empty()) initializers_.push_back({name = new_name(cat(stem_, "/constant")), value});
  return name;
}

// Whether it is the last node's result, to which nothing refers yet.
bool Writer::is_fresh(const Value& value) const {
  return nodes_.size() > first_of_operator_ && nodes_.back().outputs == Values{value};
}

Value Writer::named(const Value& value, const Value& name) {
  if (is_fresh(value))
    nodes_.back().outputs = {name};
  else
    nodes_.push_back({"Identity", {value}, {name}});
  first_of_operator_ = nodes_.size();
  return name;
}

void Writer::write_node(const Node& node) {
  constexpr size_t longest_stem = 40;
  stem_ = printable(node.outputs().empty() ? "" : node.output()->name.substr(0, longest_stem));
  first_of_operator_ = nodes_.size();
  map_node(node, *this);
}

Values Writer::call(int64_t subgraph, const Values& arguments) {
  constexpr int deepest = 16;
  require(subgraph > 0 && subgraph < std::ssize(model_->subgraphs) && depth_ < deepest, "it cannot call subgraph ",
          subgraph);
  const Graph& graph = model_->subgraphs[subgraph];
  require(arguments.size() == graph.inputs().size(), "subgraph ", subgraph, " takes ",
          count_of(graph.inputs().size(), "input"));
  ++depth_;
  for (size_t i = 0; i < arguments.size(); ++i) hold(graph.inputs()[i], arguments[i]);
  for (const Node& node : graph.nodes()) within([&] { return node.label(); }, [&] { write_node(node); });
  --depth_;
  Values results;
  for (const Tensor* output : graph.outputs()) results.push_back(held(output));
  return results;
}

Subgraph Writer::nested(const std::vector<DType>& inputs, const std::vector<DType>& outputs,
                        const std::function<Values(const Values&)>& body) {
  GraphProto graph{new_name(cat(stem_, "/body"))};
  std::vector<NodeProto> outer = std::exchange(nodes_, {});
  Values arguments;
  for (const DType dtype : inputs)
    graph.inputs.push_back({arguments.emplace_back(new_name(cat(stem_, "/argument"))), dtype});
  for (size_t i = 0; i < std::min<size_t>(2, inputs.size()); ++i) graph.inputs[i].shape.emplace();
  const Values results = body(arguments);
  require(results.size() == outputs.size(), "its subgraph gives ", count_of(results.size(), "result"));
  for (size_t i = 0; i < results.size(); ++i) graph.outputs.push_back({op("Identity", {results[i]}), outputs[i]});
  drop_unused(graph.outputs);
  graph.nodes = std::exchange(nodes_, std::move(outer));
  first_of_operator_ = nodes_.size();
  return encode(graph);
}

// A mapping may not need an operand, such as a computed shape of which only the batch is unknown.
void Writer::drop_unused(const std::vector<PortProto>& outputs) {
  for (const PortProto& output : outputs) used_.insert(output.name);
  const auto is_unused = [&](const NodeProto& node) {
    return std::ranges::none_of(node.outputs, [&](const Value& output) { return used_.contains(output); });
  };
  for (size_t i = nodes_.size(); i-- > 0;)
    if (!is_unused(nodes_[i])) used_.insert(nodes_[i].inputs.begin(), nodes_[i].inputs.end());
  std::erase_if(nodes_, is_unused);
}

void Writer::write_main(ModelProto& file) {
  const Graph& graph = model_->main();
  names_.reserve(2 * graph.tensors().size());
  held_.reserve(graph.tensors().size());
  nodes_.reserve(graph.tensors().size());
  GraphProto& main = file.graph;
  main.name = printable(graph.name.value_or("").empty() ? "main" : graph.name.value_or(""));
  std::map<DimName, std::string> size_names;
  const auto port_for = [&](const Tensor* x) {
    require(has_known_rank(*x), "ONNX needs the rank of ", in_quotes(x->name), "; give --input-shape");
    PortProto port{new_name(x->name), x->dtype(), open_shape(x)};
    for (const DimName& name : x->dim_names) {
      const bool has_text = name != nullptr && !name->empty();
      const std::string own = has_text ? printable(*name) : cat(port.name, "_", port.size_names.size());
      port.size_names.push_back(size_names.try_emplace(name, own).first->second);
    }
    return port;
  };
  std::ranges::transform(graph.inputs(), std::back_inserter(main.inputs), port_for);
  std::ranges::transform(graph.outputs(), std::back_inserter(main.outputs), port_for);
  for (size_t i = 0; i < main.inputs.size(); ++i) {
    const Tensor* x = graph.inputs()[i];
    hold(x, with_sign_changed(main.inputs[i].name, x, x->dtype(), held_type(x)));
  }
  std::vector<bool> is_given(main.outputs.size());
  const auto give = [&](const Node* producer) {
    for (size_t i = 0; i < is_given.size(); ++i) {
      const Tensor* y = graph.outputs()[i];
      if (is_given[i] || y->producer() != producer) continue;
      Value value = with_sign_changed(held(y), y, held_type(y), y->dtype());
      // NPUs refuse an Identity of bytes.
      if (!is_fresh(value) && y->dtype() == DType::UINT8 && y->type.is_quantized() && !is_for_any_reader())
        value = quantized(dequantized(value, y->dtype(), y->quant()), y->dtype(), y->quant());
      value = named(value, main.outputs[i].name);
      if (held_type(y) == y->dtype()) hold(y, value);
      is_given[i] = true;
    }
  };
  for (const Node& node : graph.nodes()) {
    within([&] { return cat(node.label(), " cannot be written as ONNX"); }, [&] { write_node(node); });
    if (node.outputs().size() > 1) first_of_operator_ = nodes_.size();
    if (std::ranges::any_of(node.outputs(), &Tensor::is_exposed)) give(&node);
  }
  first_of_operator_ = nodes_.size();
  give(nullptr);
  drop_unused(main.outputs);
  std::erase_if(initializers_, [&](const NamedArray& constant) { return !used_.contains(constant.name); });
  main.nodes = std::move(nodes_);
  file.initializers = std::move(initializers_);
}

}  // namespace opfit::onnx
