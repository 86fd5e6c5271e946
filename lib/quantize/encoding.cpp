#include "quantize/encoding.hpp"

#include "ir/real_values.hpp"
#include "ops/operators.hpp"
#include "quantize/edits.hpp"
#include "quantize/layer_weights.hpp"

namespace opfit::quantizer {
namespace {

// LiteRT's and XNNPACK's kernels refuse a result that is scaled far more finely than their operands, or abort on it.
float min_result_scale(const Node& node, const std::vector<Type>& operands) {
  const float first = operands.front().quant.scale(), last = operands.back().quant.scale();
  if (ops::is_layer(node)) {
    const Type& input = operands[node.position(In::data) > node.position(In::weights) ? 1 : 0];
    return input.dtype == DType::INT8 ? input.quant.scale() * std::ranges::max(LayerWeights(node).scales()) / 128 : 0;
  }
  switch (ops::find_definition(node)->quantization.multiplier) {
    case ops::Multiplier::ratio:
      return std::max(first, last) / 100;
    case ops::Multiplier::product:
      return first * last / 128;
    case ops::Multiplier::square:
      return std::pow(std::max(first, last), 2.0F) * (operands[0].dtype == DType::INT8 ? 0x1p-11F : 4.1F);
    default:
      return 0;
  }
}

class Encoder {
 public:
  Encoder(Editor& editor, const RangesByType& ranges) : editor_(editor), ranges_(ranges) {}

  void keep_float(Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i)
      if (Tensor* x = node.inputs()[i]; x != nullptr && was_encoded_.contains(x))
        editor_.set_input(&node, i, version_of(x, {DType::FLOAT32}, node));
  }

  void encode(Node& node, DType precision, Role role, bool is_per_tensor) {
    const Type result = result_type(node, precision, role);
    Tensors inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i)
      if (is_real(inputs[i]) && (role != Role::layer || i == node.position(In::data)))
        inputs[i] = version_of(inputs[i], role == Role::keeps ? result : operand_type(node, i, result), node);
    if (role == Role::layer) encode_parameters(node, inputs, result, is_per_tensor);

    Node& made = *with_inputs(editor_, node, inputs);
    for (size_t i = 0; i < made.outputs().size(); ++i)
      if (made.output(i)->dtype() == DType::FLOAT32) encode_result(made, i, result);
    if (made.options.has(opt::pot_scale_int16)) made.options.set({opt::pot_scale_int16, false});
    if (made.options.has(opt::asymmetric_quantize_inputs)) made.options.set({opt::asymmetric_quantize_inputs, false});
    if (made.op != Op::CUSTOM) made.version = ops::version_for(made);
  }

 private:
  bool is_real(const Tensor* x) const {
    return x != nullptr && (x->dtype() == DType::FLOAT32 || was_encoded_.contains(x));
  }

  // The tensor's existing scale if it already has that type, or else one for its range.
  Type natural_type(const Tensor* x, DType dtype) const {
    if (x->dtype() == dtype) return {dtype, {}, x->quant()};
    if (const auto known = versions_.find(x); known != versions_.end() && x->is_exposed())
      if (const Tensor* stored = known->second.front(); stored->dtype() == dtype) return {dtype, {}, stored->quant()};
    return {dtype, {}, quantization_for(ranges_.of(*x, dtype), dtype)};
  }

  Type operand_type(const Node& node, size_t operand, const Type& result) const {
    const Tensor* x = node.input(operand);
    const float min_scale = x->is_constant() ? min_constant_scale(node, operand, result) : 0;
    const std::optional<In> weights = ops::find_definition(node)->weights_operand;
    if (weights && operand == node.position(*weights) && (x->is_constant() || ops::has_trait(node, ops::elementwise))) {
      const float peak = std::max({-ranges_.int8[x->id()].low, ranges_.int8[x->id()].high, 1e-12F});
      return {DType::INT8, {}, Quantization::per_tensor(std::max(peak / INT8_MAX, min_scale), 0)};
    }
    Type type = natural_type(x, result.dtype);
    if (type.quant.scale() < min_scale) type.quant = Quantization::per_tensor(min_scale, type.quant.zero_point());
    return type;
  }

  // A constant of nearly zero, such as a normalisation's epsilon, would otherwise make a tiny multiplier.
  float min_constant_scale(const Node& node, size_t operand, const Type& result) const {
    const ops::Multiplier multiplier = ops::find_definition(node)->quantization.multiplier;
    if (multiplier == ops::Multiplier::any || !node.find_position(In::rhs)) return 0;
    const float other = natural_type(node.input(1 - operand), result.dtype).quant.scale();
    if (multiplier == ops::Multiplier::product) return result.quant.scale() * min_multiplier / other;
    return (multiplier == ops::Multiplier::square ? other : std::min(other, result.quant.scale())) * 0x1p-9F;
  }

  Type result_type(const Node& node, DType precision, Role role) const {
    if (const auto fixed = fixed_result(node, precision)) return {precision, {}, *fixed};
    std::vector<Type> operands;
    for (const Tensor* x : node.inputs())
      if (is_real(x)) operands.push_back(natural_type(x, precision));
    if (role == Role::keeps && std::ranges::count(operands, operands[0]) == std::ssize(operands)) return operands[0];
    Range range = ranges_.of(*node.output(), precision);
    const float min_scale = min_result_scale(node, operands);
    if (const float excess = min_scale / quantization_for(range, precision).scale(); excess > 1)
      range = range.width() > 1e-6F ? range.times(excess)
                                    : Range{0, min_scale * (precision == DType::INT16 ? INT16_MAX : 255)};
    return {precision, {}, quantization_for(range, precision)};
  }

  // The values of `x` in another type, converted once for all readers.
  Tensor* version_of(Tensor* x, const Type& type, Node& reader) {
    const auto matches = [&](const Tensor* other) {
      return other->dtype() == type.dtype && other->quant() == type.quant;
    };
    if (matches(x)) return x;
    Tensors& known = versions_[x];
    if (const auto found = std::ranges::find_if(known, matches); found != known.end()) return *found;
    if (x->is_constant())
      return known.emplace_back(add_constant(editor_, *x, converted(x->value(), type.dtype, type.quant)));
    Tensor* source =
        x->is_exposed() && x->producer() != nullptr && x->producer()->op == Op::DEQUANTIZE && !known.empty()
            ? known.front()
            : x;
    add_conversion(editor_, source, known.emplace_back(add_tensor_like(editor_, *x, type.dtype, type.quant)), reader,
                   &reader);
    return known.back();
  }

  void encode_parameters(const Node& layer, Tensors& inputs, const Type& result, bool is_per_tensor) {
    const Type& input = inputs[layer.position(In::data)]->type;
    const LayerWeights weights(layer, is_per_tensor);
    const std::vector<float> scales = weights.scales_between(input, result);
    Tensor*& filter = inputs[layer.position(In::weights)];
    Tensors& known = versions_[filter];
    if (known.empty() || known.back()->quant().scales != (is_per_tensor ? std::vector{scales[0]} : scales))
      known.push_back(add_constant(editor_, *filter, weights.int8_filter(scales)));
    filter = known.back();
    inputs.resize(layer.position(In::bias) + 1);
    inputs.back() = add_constant(editor_, *layer.output(), weights.integer_bias(scales, input));
  }

  void encode_result(Node& node, size_t index, const Type& type) {
    Tensor* y = node.output(index);
    if (!y->is_exposed()) {
      y->type = type.with_shape(y->shape());
      y->annotations = nullptr;
      was_encoded_.insert(y);
      return;
    }
    Tensor* stored = versions_[y].emplace_back(add_tensor_like(editor_, *y, type.dtype, type.quant));
    editor_.set_output(&node, index, stored);
    add_conversion(editor_, stored, y, node, editor_.graph().next(&node));
  }

  Editor& editor_;
  const RangesByType& ranges_;
  std::unordered_set<const Tensor*> was_encoded_;
  std::unordered_map<const Tensor*, Tensors> versions_;
};

}  // namespace

void encode_activations(Editor& editor, const Precisions& precisions, const RangesByType& ranges) {
  std::vector<std::tuple<Node*, DType, Role>> plan;  // made first, since a role depends on the float types
  for (Node& node : editor.graph().nodes())
    plan.emplace_back(&node, precisions.of(node),
                      precisions.quantizes(node) ? role_of(node, precisions.of(node)) : Role::none);
  Encoder encoder(editor, ranges);
  for (const auto& [node, precision, role] : plan)
    role == Role::none ? encoder.keep_float(*node)
                       : encoder.encode(*node, precision, role, precisions.is_per_tensor(*node));
  editor.commit();
}

}  // namespace opfit::quantizer
