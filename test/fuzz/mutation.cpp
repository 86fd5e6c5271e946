#include "fuzz/mutation.hpp"

#include <cmath>

#include "format/model_file.hpp"
#include "ops/operators.hpp"
#include "support/model_bytes.hpp"

namespace opfit::test {
namespace {

template <class Range>
auto& any_of(Range& range, Random& random) {
  require(!range.empty(), "there is nothing to change");
  return *std::next(range.begin(), random.between(0, std::ssize(range) - 1));
}

int64_t telling_integer(int64_t before, Random& random) {
  if (random.between(0, 3) > 0)
    return random.coin() ? random.between(-2, 6) : before % INT32_MAX + random.pick({-1, 1});
  return random.pick<int64_t>({-128, 127, 128, 255, 256, 32767, 65536, 1 << 24, INT32_MAX, INT32_MIN});
}

float telling_real(float before, Random& random) {
  if (random.coin()) return before * random.pick({-1.0F, 0.5F, 2.0F, 1e-3F, 1e3F, 1e-9F, 1e9F});
  return random.pick<float>({0, 1, -1, 0x1p-8F, 0x1p-15F, 1e-40F, 3e38F, INFINITY, NAN});
}

// Repeats or cuts a constant's bytes to suit its new type.
void refill(Tensor& tensor) {
  if (tensor.data.empty()) return;
  require(tensor.type.byte_size() <= 1 << 14, "the constant would be large");
  std::vector<std::byte> bytes(tensor.type.byte_size());
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = tensor.data.span()[i % tensor.data.size()];
  tensor.data = Bytes::of(std::move(bytes));
}

void change_shape(Graph& graph, Random& random) {
  Tensor& tensor = any_of(graph.tensors(), random);
  Shape& shape = tensor.type.shape;
  const auto axis = static_cast<int>(random.between(0, shape.rank()));
  tensor.dim_names.clear();
  if (axis == shape.rank() || random.between(0, 7) == 0)
    shape = shape.with_inserted(axis, random.between(1, 2));
  else if (random.between(0, 7) == 0)
    shape = shape.without(axis);
  else if (random.between(0, 7) == 0)
    tensor.set_signature(shape.with(axis, dynamic_dim));
  else
    shape[axis] = std::max<Dim>(telling_integer(shape[axis], random), 0);
  refill(tensor);
}

// Everywhere at once, so that the operands still suit each other.
void change_size(Graph& graph, Random& random) {
  const Dim before = any_of(any_of(graph.tensors(), random).type.shape, random);
  const Dim after = std::max<Dim>(telling_integer(before, random), 0);
  for (Tensor& tensor : graph.tensors()) {
    std::ranges::replace(tensor.type.shape, before, after);
    refill(tensor);
  }
}

void change_type(Graph& graph, Random& random) {
  using enum fb::TensorType;
  const Tensor* chosen = &any_of(graph.tensors(), random);
  const DType before = chosen->dtype();
  const DType after = random.pick({FLOAT32, FLOAT32, FLOAT16, FLOAT64, INT4, INT8, INT8, UINT8, INT16, UINT16, INT32,
                                   UINT32, INT64, UINT64, BOOL, COMPLEX64, STRING, RESOURCE});
  const bool everywhere = random.coin();
  for (Tensor& tensor : graph.tensors()) {
    if (everywhere ? tensor.dtype() != before : &tensor != chosen) continue;
    tensor.type.dtype = after;
    if (tensor.quant().empty()) tensor.type = random.type(after, tensor.shape());
    refill(tensor);
  }
}

void change_quantization(Graph& graph, Random& random) {
  Quantization& quant = any_of(graph.tensors(), random).type.quant;
  if (random.between(0, 2) == 0) {
    quant = any_of(graph.tensors(), random).quant();
  } else if (random.coin()) {
    float& scale = any_of(quant.scales, random);
    scale = telling_real(scale, random);
  } else {
    int64_t& zero = any_of(quant.zero_points, random);
    zero = telling_integer(zero, random);
  }
}

void change_constant(Graph& graph, Random& random) {
  Tensor& tensor = any_of(graph.tensors(), random);
  require(tensor.is_plain_constant() && !tensor.data.empty(), "the tensor is no constant");
  std::vector<std::byte> bytes(tensor.data.span().begin(), tensor.data.span().end());
  const size_t index = random.between(0, tensor.shape().elements() - 1);
  const DType dtype = tensor.dtype();
  if (is_float(dtype))
    store_real(dtype, bytes.data(), index,
               telling_real(static_cast<float>(load_real(dtype, bytes.data(), index)), random));
  else if (dtype == DType::INT64 && random.between(0, 3) == 0)
    store_integer(dtype, bytes.data(), index, random.pick({INT64_MIN, INT64_MAX, int64_t{1} << 32}));
  else
    store_integer(dtype, bytes.data(), index, telling_integer(load_integer(dtype, bytes.data(), index), random));
  tensor.data = Bytes::of(std::move(bytes));
}

// Makes a constant of an input and the other way round, or a variable or an output of any tensor.
void change_role(Graph& graph, Random& random) {
  Tensor& tensor = any_of(graph.tensors(), random);
  if (random.between(0, 7) == 0) {
    tensor.is_variable = !tensor.is_variable;
    tensor.data = {};
  } else if (tensor.is_constant()) {
    tensor.data = {};
    graph.add_input(&tensor);
  } else if (tensor.is_input() && !tensor.uses().empty() && tensor.shape().elements() < 1000) {
    const Use use = any_of(tensor.uses(), random);
    Graph::set_input(use.node, use.operand, graph.add_tensor("fixed", tensor.type, random.array(tensor.type).data));
  } else {
    graph.add_output(&tensor);
  }
}

void change_option(Graph& graph, Random& random) {
  Options& options = any_of(graph.nodes(), random).options;
  OptionValue& value = options.at_slot(&any_of(options.values(), random) - options.values().data());
  if (auto* integer = std::get_if<int64_t>(&value)) *integer = telling_integer(*integer, random);
  if (auto* real = std::get_if<float>(&value)) *real = telling_real(*real, random);
  if (auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    list->resize(std::max<int64_t>(std::ssize(*list) + random.between(-1, 1), 1));
    int64_t& entry = any_of(*list, random);
    entry = telling_integer(entry, random);
  }
}

void change_operator(Graph& graph, Random& random) {
  Node& node = any_of(graph.nodes(), random);
  const ops::Definition& definition = any_of(ops::all_definitions(), random);
  require(node.op != Op::CUSTOM && definition.op != Op::CUSTOM, "a custom operator needs its own options");
  node.op = definition.op;
  if (node.options.table() == nullptr || node.options.table()->name != definition.options_table)
    node.options = definition.options_table.empty() ? Options() : Options(definition.options_table, {});
}

void change_wiring(Graph& graph, Random& random) {
  Node& node = any_of(graph.nodes(), random);
  const size_t operand = &any_of(node.inputs(), random) - node.inputs().data();
  Graph::set_input(&node, operand, random.between(0, 5) == 0 ? nullptr : &any_of(graph.tensors(), random));
}

// The copy reads the original's result.
void repeat_node(Graph& graph, Random& random) {
  const Node& node = any_of(graph.nodes(), random);
  Tensors inputs = node.inputs();
  any_of(inputs, random) = node.output();
  Tensors outputs;
  for (const Tensor* output : node.outputs())
    outputs.push_back(graph.add_tensor(cat("t", graph.tensors().size()), output->type));
  graph.add_output(graph.add_node(node, inputs, outputs)->output());
}

}  // namespace

Bytes mutated_model(const Bytes& file, Random& random) {
  Model model = read_model(file);
  const auto change = random.pick({change_shape, change_shape, change_size, change_type, change_quantization,
                                   change_constant, change_constant, change_role, change_option, change_option,
                                   change_operator, change_wiring, repeat_node});
  change(any_of(model.subgraphs, random), random);
  return model_bytes(model, model.source_format);
}

}  // namespace opfit::test
