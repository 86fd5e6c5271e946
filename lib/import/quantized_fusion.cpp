#include "import/quantized_fusion.hpp"

#include <cmath>

#include "ir/real_values.hpp"
#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "rewrite/folding.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;
using ops::Role;
using transforms::is_quantized_byte;

constexpr Dim max_pooled_cells = 1024;

// The quantised tensor that `x` is the DEQUANTIZE of.
Tensor* source_of(const Tensor* x) {
  const Node* node = x != nullptr ? x->producer() : nullptr;
  return node != nullptr && node->op == Op::DEQUANTIZE && bit_width(node->input()->dtype()) == 8 ? node->input()
                                                                                                 : nullptr;
}

bool is_coded_as(const Tensor* x, const Result& type) { return x->dtype() == type.dtype && x->quant() == type.quant; }

bool is_relabelling(const Node* node) {
  return node != nullptr && node->op == Op::CAST && node->input()->dtype() == node->output()->dtype();
}

bool is_sign_change(const Node* node) {
  return node != nullptr && node->op == Op::QUANTIZE && is_quantized_byte(node->input()) &&
         is_coded_as(node->output(), transforms::with_other_sign(node->input()->dtype(), node->input()->quant()));
}

Result coded_in(DType dtype, const Tensor* x) {
  return x->dtype() == dtype ? Result::like(x) : transforms::with_other_sign(x->dtype(), x->quant());
}

// The same real values as int8 or uint8.
Tensor* with_sign(Builder& b, Tensor* x, DType dtype) {
  if (x->dtype() == dtype) return x;
  if (is_sign_change(x->producer())) return x->producer()->input();
  if (!x->is_constant()) return transforms::flip_sign(b, x);
  Type type{dtype, x->shape(), x->quant()};
  for (int64_t& zero : type.quant.zero_points) zero += dtype == UINT8 ? 128 : -128;
  std::vector<std::byte> bytes(x->data.data(), x->data.data() + x->data.size());
  for (std::byte& byte : bytes) byte ^= std::byte{0x80};
  return b.constant({type, Bytes::of(std::move(bytes))});
}

bool has_offsets(const Tensor* weights) {
  const int64_t middle = weights->dtype() == UINT8 ? 128 : 0;
  return std::ranges::any_of(weights->quant().zero_points, [&](int64_t zero) { return zero != middle; });
}

// The same operator, with results of the same shapes and another type. It is an Error if there is no such kernel.
Tensors retyped(Builder& b, const Node& node, const Tensors& inputs, const Result& type) {
  std::vector<Result> results;
  for (const Tensor* y : node.outputs()) results.push_back(type.shaped(open_shape(y)));
  Tensors outputs = b.make_all(node, inputs, results);
  for (size_t i = 0; i < outputs.size() && !outputs[i]->is_constant(); ++i) {
    require(ops::missing_support(*outputs[i]->producer()).empty(), "there is no kernel");
    std::tie(outputs[i]->type.shape, outputs[i]->dim_names) =
        std::tie(node.output(i)->shape(), node.output(i)->dim_names);
  }
  return outputs;
}

bool only_selects(const Node& node) {
  const auto is_alike = [&](const Tensor* y) { return y->dtype() == node.output()->dtype(); };
  return ops::has_trait(node, ops::moves_values | ops::selects_extreme) &&
         ops::has_trait(node, ops::keeps_quantization) && ops::activation_of(node) == Activation::NONE &&
         std::ranges::all_of(node.outputs(), is_alike);
}

Tensors with_values(const Node& node, const std::function<Tensor*(Tensor*)>& change) {
  const Tensors values = ops::value_inputs(node);
  Tensors inputs = node.inputs();
  for (Tensor*& x : inputs)
    if (std::ranges::count(values, x) > 0) x = change(x);
  return inputs;
}

// op(decode(q), ...)  ->  decode(op(q, ...)), for an operator that only moves or selects values
Outcome select_before_decoding(const Node& node, Builder& b, bool (*is_decoder)(const Node*)) {
  if (!only_selects(node)) return no_match();
  const Tensors values = ops::value_inputs(node);
  const auto first = std::ranges::find_if(values, is_decoder, &Tensor::producer);
  if (first == values.end()) return no_match();
  const Node& decoder = *(*first)->producer();
  const Tensor* stored = decoder.input();
  const bool is_cast = decoder.op == Op::CAST;
  if (!is_quantized_byte(stored)) return no_match();
  // A stored 0 is not the real 0 that a quantised PAD adds.
  if (is_cast && ops::has_trait(node, ops::pads_with_zeros) && values.size() == 1 &&
      stored->quant().zero_point() != (*first)->quant().zero_point()) {
    if (node.op != Op::PAD) return no_match();
    Tensor* zero = b.constant(Array::of_reals((*first)->type.with_shape({}), {0}));
    return b.replace(b.make(Op::PADV2, {*first, node.input(In::paddings), zero}));
  }
  const Tensors inputs = with_values(node, [&](Tensor* x) {
    const Node* own = x->producer();
    if (own != nullptr && own->op == decoder.op && is_coded_as(own->input(), Result::like(stored))) return own->input();
    const Array value = expanded_value(x);
    const Array coded = is_cast ? Array::of_reals(stored->type.with_shape(x->shape()), value.reals())
                                : converted(value, stored->dtype(), stored->quant());
    require(transforms::mapped_by(decoder, coded, x->type).data == value.data, "a constant would be rounded");
    return b.constant(coded);
  });
  Tensors results = retyped(b, node, inputs, Result::like(stored));
  for (Tensor*& y : results) y = b.remake(decoder, {y}).front();
  return b.replace(results);
}

// attach_scale(op(x))  ->  op(attach_scale(x)), towards the input or the table that the integers come from
Outcome attach_scale_earlier(const Node& cast, const Node& mover, Builder& b) {
  const auto is_cast = [](const Tensor* x) { return x->producer() != nullptr && x->producer()->op == Op::CAST; };
  if (!only_selects(mover) || ops::has_trait(mover, ops::pads_with_zeros) || mover.outputs().size() != 1 ||
      cast.input()->only_reader() == nullptr || std::ranges::any_of(ops::value_inputs(mover), is_cast))
    return no_match();
  const Tensors inputs = with_values(mover, [&](Tensor* x) {
    return x->is_constant() ? b.constant({cast.output()->type.with_shape(x->shape()), x->data})
                            : b.remake(cast, {x}).front();
  });
  return b.replace(retyped(b, mover, inputs, Result::like(cast.output())));
}

template <DType Activations>
Outcome connect(const Node& node, Builder& b) {
  if (only_selects(node))
    return select_before_decoding(node, b, [](const Node* decoder) {
      if (is_sign_change(decoder)) return decoder->input()->dtype() == Activations;
      return is_relabelling(decoder) ||
             (decoder != nullptr && decoder->op == Op::CAST && decoder->output()->dtype() == FLOAT32);
    });
  if (node.op != Op::CAST && node.op != Op::QUANTIZE && node.op != Op::DEQUANTIZE) return no_match();
  Tensor *x = node.input(), *y = node.output();
  if (node.op == Op::CAST) {
    const Node* before = x->producer();
    if (before != nullptr && before->op != Op::CAST && is_relabelling(&node) && x->quant().empty())
      return attach_scale_earlier(node, *before, b);
    if (before == nullptr || before->op != Op::CAST || before->input()->quant().empty()) return no_match();
    if (!is_relabelling(before) && x->dtype() != FLOAT32) return no_match();
    Tensor* stored = before->input();
    if (is_coded_as(stored, Result::like(y))) return b.replace(stored);
    if (!is_relabelling(before) && y->dtype() != stored->dtype()) return no_match();
    return b.replace(b.remake(node, {stored}, {{opt::in_data_type, stored->dtype()}}));
  }
  const Tensor* bytes = node.op == Op::QUANTIZE ? y : x;
  if (!is_quantized_byte(bytes) || bytes->dtype() == Activations || x->is_constant() || is_sign_change(&node))
    return no_match();
  if (node.op == Op::DEQUANTIZE) return b.replace(b.remake(node, {with_sign(b, x, Activations)}));
  return b.replace(with_sign(b, b.make(Op::QUANTIZE, {x}, {}, coded_in(Activations, y)), y->dtype()));
}

Outcome postpone_dequantize(const Node& node, Builder& b) {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition != nullptr && definition->quantization.role == Role::reads)
    if (Tensor* stored = source_of(node.input()); stored != nullptr && is_quantized_byte(stored))
      return b.replace(b.remake(node, {{In::data, stored}}));
  return select_before_decoding(
      node, b, [](const Node* decoder) { return decoder != nullptr && decoder->op == Op::DEQUANTIZE; });
}

// Outside such bounds, LiteRT's or XNNPACK's kernels refuse a model or abort.
bool is_within(double multiplier, double low, double high = 100) { return multiplier >= low && multiplier <= high; }

// The input, weights and bias of a quantised layer. Only uint8 kernels take weights with a zero point, and only one.
std::optional<Tensors> layer_operands(Builder& b, Tensor* x, Tensor* weights, const Tensor* bias, int axis,
                                      const Tensor* result) {
  const Quantization& quant = weights->quant();
  const double step = x->quant().scale();
  if (quant.is_per_channel() && (quant.axis != axis || has_offsets(weights))) return {};
  if (!is_within(step * std::ranges::max(quant.scales) / result->quant().scale(), 0x1p-28)) return {};
  const DType dtype = has_offsets(weights) || (x->dtype() == UINT8 && !quant.is_per_channel()) ? UINT8 : INT8;
  Tensor* offsets = transforms::zero_bias(b, x, weights, weights->shape()[axis]);
  if (bias != nullptr) {
    std::vector<double> steps = expanded_value(bias).reals();
    for (size_t i = 0; i < steps.size(); ++i)
      if (steps[i] /= offsets->quant().scale(i); !(std::abs(steps[i]) <= 0x1p30)) return {};
    require(std::ssize(steps) == weights->shape()[axis], "the bias has another size");
    offsets = b.constant(Array::of_reals(offsets->type, steps));
  }
  return Tensors{with_sign(b, x, dtype), with_sign(b, weights, dtype), offsets};
}

Tensor* quantized_layer(Builder& b, const Node& layer, const Tensor* result) {
  Tensor *x = source_of(layer.input(In::data)), *weights = source_of(layer.input(In::weights));
  if (x == nullptr || !is_quantized_byte(x) || weights == nullptr || !weights->is_constant()) return nullptr;
  const auto operands = layer_operands(b, x, weights, layer.optional_input(In::bias), ops::channel_axis(layer), result);
  if (!operands) return nullptr;
  const Tensors& made = *operands;
  const Tensors inputs = layer.inputs_with({{In::data, made[0]}, {In::weights, made[1]}, {In::bias, made[2]}});
  return retyped(b, layer, inputs, coded_in(made[0]->dtype(), result)).front();
}

// AVERAGE_POOL_2D cannot change the scale, and a depthwise convolution with ones can.
Tensor* rescaling_pool(Builder& b, const Node& pool, Tensor* x, const Tensor* result) {
  const Dim height = pool.options[opt::filter_height], width = pool.options[opt::filter_width],
            channels = x->shape().back();
  if (pool.options[opt::padding] != Padding::VALID || height * width > max_pooled_cells || x->is_dynamic(3) ||
      height * width * channels > largest_new_constant)
    return nullptr;
  const Type type{
      INT8, {1, height, width, channels}, Quantization::per_tensor(1 / static_cast<float>(height * width), 0)};
  Tensor* ones = b.constant(Array::of_integers(type, Integers(type.shape.elements(), 1)));
  const auto operands = layer_operands(b, x, ones, nullptr, 3, result);
  if (!operands) return nullptr;
  return b.make(Op::DEPTHWISE_CONV_2D, *operands,
                {{opt::padding, Padding::VALID},
                 {opt::stride_h, pool.options[opt::stride_h]},
                 {opt::stride_w, pool.options[opt::stride_w]},
                 {opt::depth_multiplier, 1},
                 {opt::fused_activation_function, pool.options.activation()}},
                coded_in(x->dtype(), result));
}

bool suits_kernel(ops::Multiplier multiplier, double first, double last, double result) {
  if (multiplier == ops::Multiplier::product) return is_within(first * last / result, 0x1p-16);
  if (multiplier == ops::Multiplier::square)
    return is_within(first / last, 0x1p-9, 0x1p9) &&
           is_within(std::pow(std::max(first, last), 2) / result, 0x1p-16, 0x1p11);
  return is_within(first / result, 0x1p-10) && is_within(last / result, 0x1p-10);
}

Tensor* quantized_function(Builder& b, const Node& node, const Tensor* result) {
  const ops::Definition& definition = *ops::find_definition(node);
  const ops::QuantizationFacts& facts = definition.quantization;
  const bool has_uint8 =
      !facts.fixed_result && std::ranges::count(definition.types, UINT8, &ops::TypeSignature::data) > 0;
  const DType dtype = has_uint8 ? result->dtype() : INT8;
  Result type = coded_in(dtype, result);
  Tensors inputs = node.inputs(), reals;
  for (Tensor*& x : inputs) {
    if (x == nullptr || x->dtype() != FLOAT32) continue;
    if (x = source_of(x); x == nullptr || !is_quantized_byte(x)) return nullptr;
    x = reals.emplace_back(with_sign(b, x, dtype));
  }
  // Those kernels fail on an input that has been rounded to 0.
  if (reals.empty() || facts.needs_relative_precision) return nullptr;
  const double first = reals.front()->quant().scale(), wanted = type.quant.scale();
  if (facts.role == Role::keeps && !std::ranges::all_of(reals, [&](const Tensor* x) { return is_coded_as(x, type); }))
    return node.op == Op::AVERAGE_POOL_2D ? rescaling_pool(b, node, reals.front(), result) : nullptr;
  if (const std::optional<ops::FixedScale>& fixed = facts.fixed_result) {
    // A coarser scale than the model's would lose precision.
    if (!is_within(fixed->scale / wanted, 0x1p-8, 1.25) || !is_within(first, 0x1p-20, 8)) return nullptr;
    type.quant = Quantization::per_tensor(fixed->scale, fixed->zero_point);
  } else if (!suits_kernel(facts.multiplier, first, reals.back()->quant().scale(), wanted)) {
    return nullptr;
  }
  return retyped(b, node, inputs, type).front();
}

// A MUL by 1, since a QUANTIZE is biased: LiteRT's rounds twice, and XNNPACK's keeps 8 bits of the ratio of scales.
Tensor* requantized(Builder& b, Tensor* x, const Tensor* result) {
  const Result type = coded_in(x->dtype(), result);
  if (!x->is_constant() && x->quant().scale() != type.quant.scale()) {
    const Array one = Array::of_integers({x->dtype(), {}, Quantization::per_tensor(0x1p-6F, 0)}, {64});
    x = b.make(Op::MUL, {x, b.constant(one)}, {}, type);
  }
  return is_coded_as(x, Result::like(result)) ? x : b.make(Op::QUANTIZE, {x}, {}, Result::like(result));
}

// QUANTIZE(op(DEQUANTIZE(q), ...))  ->  op(q, ...). It moves up through what commutes with rounding, to get there.
Outcome fuse(const Node& node, Builder& b) {
  Tensor *x = node.input(), *result = node.output();
  if (x->dtype() != FLOAT32 || !is_quantized_byte(result)) return no_match();
  const auto quantized = [&](Tensor* y) { return b.remake(node, {y}).front(); };
  if (Tensor* stored = source_of(x)) {
    const bool suits =
        is_quantized_byte(stored) && is_within(stored->quant().scale() / result->quant().scale(), 0x1p-8);
    return suits ? b.replace(requantized(b, stored, result)) : no_match();
  }
  if (is_stored_weight(x)) return no_match();
  const Node* inner = x->producer();
  if (inner == nullptr || x->only_reader() == nullptr || inner->outputs().size() != 1 || inner->op == Op::CUSTOM)
    return no_match();
  const ops::Definition& definition = *ops::find_definition(*inner);
  if (only_selects(*inner) || (definition.activation != Activation::NONE && source_of(inner->input()) == nullptr))
    return b.replace(retyped(b, *inner, with_values(*inner, quantized), Result::like(result)));
  const Role role = definition.quantization.role;
  Tensor* y = role == Role::layer  ? quantized_layer(b, *inner, result)
              : role != Role::none ? quantized_function(b, *inner, result)
                                   : nullptr;
  return y != nullptr ? b.replace(requantized(b, y, result)) : no_match();
}

// Backends take only plain constants for most operands. The builder folds those that are small.
Outcome expand_constant(const Node& node, Builder& b) {
  Tensor* y = node.input()->is_constant() ? b.make(Op::DEQUANTIZE, node.inputs(), {}, FLOAT32) : nullptr;
  return y != nullptr && y->is_constant() ? b.replace(y) : no_match();
}

// To every node in order, and at once to the nodes that it makes.
void apply_throughout(PassContext& context, const Pattern& pattern) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i) {
    Rewriter& rewriter = context.rewriter(i);
    std::vector<Node*> pending = node_list(rewriter.graph());
    for (std::ranges::reverse(pending); !pending.empty(); rewriter.editor().commit()) {
      Node* node = pending.back();
      pending.pop_back();
      if (node->is_detached() || node->outputs().empty()) continue;
      const std::vector<Node*> made = rewriter.attempt(pattern, *node).made;
      pending.insert(pending.end(), made.rbegin(), made.rend());
    }
  }
}

bool has_conversions(const Model& model) {
  const auto converts = [](const Node& node) { return node.op == Op::QUANTIZE || node.op == Op::DEQUANTIZE; };
  return std::ranges::any_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.nodes(), converts); });
}

// A result with nearly the range that its kernel prescribes takes that one, and so is rounded only once.
void adopt_fixed_scale(const Node& node) {
  const Node* function = node.op == Op::QUANTIZE ? node.input()->producer() : nullptr;
  const ops::Definition* definition = function != nullptr ? ops::find_definition(*function) : nullptr;
  if (definition == nullptr || !definition->quantization.fixed_result || source_of(function->input()) == nullptr)
    return;
  Tensor* y = node.output();
  const auto expands = [](const Use& use) { return use.node->op == Op::DEQUANTIZE; };
  if (!is_quantized_byte(y) || y->is_exposed() || !std::ranges::all_of(y->uses(), expands)) return;
  const auto [scale, zero_point] = *definition->quantization.fixed_result;
  const Quantization own = coded_in(INT8, y).quant;
  if (std::abs(own.scale() / scale - 1) < 0x1p-7F && std::abs(own.zero_point() - zero_point) <= 1)
    y->type.quant = Quantization::per_tensor(scale, zero_point + y->quant().zero_point() - own.zero_point());
}

bool needs_uint8(const Node& node) {
  const Tensor* weights = ops::is_layer(node) ? source_of(node.input(In::weights)) : nullptr;
  return weights != nullptr && !weights->quant().is_per_channel() && has_offsets(weights);
}

// An integer input or output that has one scale states it, which saves a CAST.
void label_ports(Editor& editor) {
  for (Node* node : node_list(editor.graph())) {
    if (!is_relabelling(node)) continue;
    Tensor *x = node->input(), *y = node->output();
    if (x->is_input() && x->only_reader() == node && !y->is_exposed()) {
      x->type.quant = y->quant();
      editor.move_uses(y, x);
      editor.sweep({y});
    } else if (Node* producer = x->producer(); y->is_exposed() && y->uses().empty() && producer != nullptr &&
                                               producer->outputs().size() == 1 && !x->is_exposed()) {
      y->type.quant = x->quant();
      editor.remove(node);
      editor.set_output(producer, 0, y);
      editor.move_uses(x, y);
      editor.sweep({x});
    }
  }
  editor.commit();
}

}  // namespace

void connect_scales(PassContext& context) {
  static const Pattern in_int8{.name = "connect-scales", .apply = connect<INT8>};
  static const Pattern in_uint8{.name = "connect-scales", .apply = connect<UINT8>};
  if (!has_conversions(context.model)) return;
  apply_throughout(context, std::ranges::any_of(context.model.main().nodes(), needs_uint8) ? in_uint8 : in_int8);
  label_ports(context.rewriter(0).editor());
}

void fuse_quantized(PassContext& context) {
  static const Pattern postponing{.name = "postpone-dequantize", .apply = postpone_dequantize};
  static const Pattern fusing{.name = "fuse-quantized", .ops = {Op::QUANTIZE}, .apply = fuse};
  static const Pattern expanding{.name = "expand-constant", .ops = {Op::DEQUANTIZE}, .apply = expand_constant};
  if (!has_conversions(context.model)) return;
  for (const Graph& graph : context.model.subgraphs) std::ranges::for_each(graph.nodes(), adopt_fixed_scale);
  for (const Pattern* pattern : {&postponing, &fusing, &expanding}) apply_throughout(context, *pattern);
  transforms::clean_up_model(context, {.whole_graph = true, .optimizes = true});
}

}  // namespace opfit::importer
