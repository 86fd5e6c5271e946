#include "evaluate/evidence.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/operators.hpp"

namespace opfit {
namespace {

bool comes_from_squashing(const Tensor* tensor) {
  for (int steps = 0; steps < 8 && tensor->producer() != nullptr; ++steps) {
    const Node& node = *tensor->producer();
    if (node.op == Op::LOGISTIC || node.op == Op::TANH || node.op == Op::SOFTMAX) return true;
    const Tensors values = ops::value_inputs(node);
    if (!ops::has_trait(node, ops::moves_values) || values.size() != 1) break;
    tensor = values[0];
  }
  return false;
}

}  // namespace

OutputEvidence::OutputEvidence(const Tensor& output, bool needs_variety)
    : needs_variety_(needs_variety), is_squashed_(comes_from_squashing(&output)) {}

bool OutputEvidence::is_saturated(double value, const Type& type) const {
  if (is_float(type.dtype))
    return std::fabs(value) >= FLT_MAX || (is_squashed_ && (std::fabs(value) < 1e-6 || std::fabs(value) > 1 - 1e-6));
  if (!type.is_quantized() || bit_width(type.dtype) > 16) return false;
  const auto [least, most] = ops::range_of(type.dtype);
  return value == static_cast<double>(least) || value == static_cast<double>(most);
}

void OutputEvidence::add(const Array& values) {
  if (values.data.empty() || (has_unsaturated_ && varies_)) return;
  has_elements_ = true;
  const DType dtype = values.type.dtype;
  if (!is_float(dtype) && !is_integer(dtype)) has_number_ = has_unsaturated_ = true;
  bool has_own_number = !is_float(dtype);
  for (size_t i = 0, count = values.type.shape.elements(); i < count && !(has_unsaturated_ && has_own_number); ++i) {
    const double value = load_real(dtype, values.data.data(), i);
    if (std::isnan(value)) continue;
    has_number_ = has_own_number = true;
    has_unsaturated_ = has_unsaturated_ || !is_saturated(value, values.type);
  }
  if (!has_own_number) return;
  if (!first_) first_ = values;
  varies_ = varies_ || *first_ != values;
}

std::string_view OutputEvidence::weakness() const {
  if (is_all_nan()) return "all NaN";
  if (!needs_variety_ || !has_elements_) return "";
  return !has_unsaturated_ ? "saturated" : !varies_ ? "constant" : "";
}

std::vector<bool> outputs_that_vary(const Graph& graph) {
  std::vector<bool> varies(graph.tensors().size());
  for (const Tensor* input : graph.inputs()) varies[input->id()] = input->shape().elements() > 0;
  for (const Node& node : graph.nodes()) {
    const ops::Definition* definition = ops::find_definition(node);
    if (definition != nullptr && definition->kind == ops::OperatorKind::shape_only) continue;
    const bool reads_varying = std::ranges::any_of(
        node.inputs(), [&](const Tensor* input) { return input != nullptr && varies[input->id()]; });
    for (const Tensor* output : node.outputs()) varies[output->id()] = reads_varying;
  }
  std::vector<bool> of_outputs;
  for (const Tensor* output : graph.outputs()) of_outputs.push_back(varies[output->id()]);
  return of_outputs;
}

}  // namespace opfit
