#include "support/single_op.hpp"

#include <cmath>

#include "ops/operators.hpp"

namespace opfit::test {

SingleOp::SingleOp(Op op, const Settings& settings) : operation_{.op = op} {
  model_.subgraphs.emplace_back();
  const ops::Definition* definition = ops::find_definition(op);
  if (definition != nullptr && !definition->options_table.empty())
    operation_.options = Options(definition->options_table, settings);
}

SingleOp::SingleOp(std::string_view custom_kind, Options options) : SingleOp(Op::CUSTOM) {
  operation_.options = std::move(options);
  operation_.custom = std::make_shared<CustomOperator>(
      CustomOperator{.name = std::string(custom_kind), .kind = std::string(custom_kind)});
}

Tensor* SingleOp::add_operand(const Type& type, const Bytes& data) {
  return inputs_.emplace_back(model_.main().add_tensor(cat("in", inputs_.size()), type, data));
}

SingleOp& SingleOp::input(const Array& value) {
  model_.main().add_input(add_operand(value.type));
  fed_.push_back(value);
  return *this;
}

SingleOp& SingleOp::constant(const Array& value) {
  add_operand(value.type, value.data);
  return *this;
}

SingleOp& SingleOp::variable(const Type& type) {
  add_operand(type)->is_variable = true;
  return *this;
}

SingleOp& SingleOp::omitted() {
  inputs_.push_back(nullptr);
  return *this;
}

SingleOp& SingleOp::output(DType dtype, const Quantization& quant) {
  Graph& graph = model_.main();
  graph.add_output(graph.add_tensor(cat("out", graph.outputs().size()), {dtype, {}, quant}));
  return *this;
}

Model& SingleOp::model() {
  Graph& graph = model_.main();
  if (!graph.nodes().empty()) return model_;
  if (graph.outputs().empty()) {
    const Tensor* data = inputs_.at(operation_.position(In::data));
    output(data->dtype(), data->quant());
  }
  const Node* node = graph.add_node(operation_, inputs_, graph.outputs());
  if (const auto shapes = ops::infer_shapes(*node))
    for (size_t i = 0; i < shapes->size(); ++i) node->output(i)->type.shape = (*shapes)[i];
  return model_;
}

std::vector<Array> SingleOp::run_all(const runtime::RunSettings& settings) {
  return runtime::Interpreter(model(), settings).run(fed_);
}

Array floats(Shape shape, std::vector<float> values) { return Array::of(std::move(shape), std::move(values)); }

Array int32s(Shape shape, std::vector<int32_t> values) { return Array::of(std::move(shape), std::move(values)); }

Array quantized(DType dtype, Shape shape, float scale, int64_t zero_point, const std::vector<int64_t>& values) {
  return Array::of_integers({dtype, std::move(shape), Quantization::per_tensor(scale, zero_point)}, values);
}

double largest_difference(const Reals& a, const Reals& b) {
  if (a.size() != b.size()) return INFINITY;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i]) != std::isnan(b[i])) return INFINITY;
    if (a[i] != b[i]) largest = std::fmax(largest, std::fabs(a[i] - b[i]));
  }
  return largest;
}

}  // namespace opfit::test
