#include "ops/nn/linear_layer.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/convolution/mixed_precision.hpp"
#include "kernels/convolution/winograd.hpp"
#include "ops/nn/kernel_arguments.hpp"
#include "ops/weights.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using Kernel = std::unique_ptr<kernels::Convolution>;

bool is_matrix_product(const Call& call) {
  return call.node.op == Op::FULLY_CONNECTED || call.node.op == Op::BATCH_MATMUL;
}

void check_filter_quantization(const Call& call, const LinearLayer& layer) {
  const Quantization& quant = layer.filter.quant();
  const size_t channels = layer.spec.output_channels;
  const DType dtype = layer.filter.dtype();
  if (dtype == UINT8 || !quant.is_per_channel()) {
    require_per_tensor({is_packed(dtype) ? INT8 : dtype, {}, quant}, "the filter");
  } else {
    require(quant.scales.size() == channels && quant.axis == layer.channel_axis, "the filter has ", quant.scales.size(),
            " scales along axis ", quant.axis, ", expected ", channels, " along axis ", layer.channel_axis);
    for (const float scale : quant.scales) require(scale >= 0 && std::isfinite(scale), "the filter has scale ", scale);
  }
  if (dtype == UINT8 || (layer.input.dtype() == INT8 && is_matrix_product(call) && !quant.is_per_channel())) return;
  for (const int64_t zero_point : quant.zero_points)
    require(zero_point == 0, "the ", dtype, " filter has zero point ", zero_point, ", expected 0");
}

// Follows the reference kernels to the last bit: all multiply their scales as doubles, and FULLY_CONNECTED also scales
// its sums that way. XNNPACK scales in floating point too, and the other modes use fixed point.
kernels::Requantization requantization_of(const Call& call, const LinearLayer& layer, kernels::Rounding rounding) {
  require_per_tensor(layer.input.type, "the input");
  require_per_tensor(call.out().type, "the output");
  const Quantization &input = layer.input.quant(), &filter = layer.filter.quant(), &output = call.out().quant();
  const bool is_xnnpack = rounding == kernels::Rounding::xnnpack;
  kernels::Requantization result{
      .input_zero_point = static_cast<int32_t>(input.zero_point()),
      .weight_zero_point = static_cast<int32_t>(filter.zero_point()),
      .output_zero_point = static_cast<int32_t>(output.zero_point()),
      .rounding = is_xnnpack ? kernels::Rounding::away_from_zero : rounding,
      .in_floating_point = (is_xnnpack && layer.input.dtype() != INT16) ||
                           (call.node.op == Op::FULLY_CONNECTED && rounding != kernels::Rounding::single &&
                            rounding != kernels::Rounding::upward)};
  for (const float scale : filter.scales) result.scales.push_back(double{input.scale()} * scale / output.scale());
  return result;
}

Kernel kernel_for(const LinearLayer& layer, const kernels::ConvolutionSpec& spec, const Planner& planner) {
  const kernels::ConvolutionKernels* vector = kernels::convolution_kernels(planner.isa());
  if (!layer.transposed) return make_convolution(spec, vector);
  const auto& [batch, y, x] = *layer.transposed;
  constexpr Dim max_phases = 64 * 64;  // each has a kernel of its own
  require(y.phases() * x.phases() <= max_phases, "strides of ", y.stride, "x", x.stride, " are not supported");
  return make_transposed_convolution(spec, *layer.transposed, vector);
}

// An operator's sizes, whether it is transposed or not.
struct LinearLayerSizes {
  size_t batch;
  size_t input_pixels;  // in one image
  size_t output_pixels;
  size_t products;  // in one sum, at most
};

LinearLayerSizes counts_of(const LinearLayer& layer) {
  const auto product = [](Dim a, Dim b) { return static_cast<size_t>(a * b); };
  if (!layer.transposed) {
    const auto& [batch, y, x] = layer.spec.window;
    return {batch, product(y.input, x.input), product(y.output(), x.output()), layer.spec.depth()};
  }
  const auto& [batch, y, x] = *layer.transposed;
  return {batch, product(y.input, x.input), product(y.output, x.output),
          product(ceil_div(y.size, y.stride), ceil_div(x.size, x.stride)) * layer.spec.input_channels};
}

kernels::ByteConvolution byte_convolution(const LinearLayer& layer, Planner& planner) {
  kernels::ConvolutionSpec spec = layer.spec;
  spec.element = kernels::Element::int8;
  spec.raw_sums = true;
  spec.clamp = {};
  const LinearLayerSizes counts = counts_of(layer);
  // The input as bytes, and at most three arrays of sums.
  planner.hold(layer.input.size() + 3 * sizeof(int32_t) * counts.batch * counts.output_pixels * spec.output_channels);
  return {kernel_for(layer, spec, planner),
          counts.batch,
          counts.input_pixels * spec.input_channels,
          counts.output_pixels * spec.output_channels,
          spec.output_channels,
          kernels::convolution_kernels(planner.isa())};
}

// Matrix products have an option for asymmetric input quantisation. Convolutions use a zero point, except for an
// ungrouped CONV_2D whose channels all have the same scale.
Kernel dynamic_range_kernel(const Call& call, const LinearLayer& layer, Planner& planner) {
  if (layer.bias != nullptr) require_dtype(*layer.bias, FLOAT32, "the bias");
  kernels::DynamicRange range{.asymmetric = true, .clamp = layer.spec.clamp};
  for (size_t i = 0; i < layer.spec.output_channels; ++i) range.weight_scales.push_back(layer.filter.quant().scale(i));
  if (is_matrix_product(call)) {
    range.asymmetric = call.options()[opt::asymmetric_quantize_inputs];
  } else if (call.node.op == Op::CONV_2D) {
    range.asymmetric =
        layer.spec.groups > 1 || std::ranges::min(range.weight_scales) != std::ranges::max(range.weight_scales);
    range.scales_in_turn = range.asymmetric;
  }
  return make_dynamic_range_convolution(byte_convolution(layer, planner), std::move(range));
}

// A float kernel that takes int8 weights, and scales them as it packs them.
class ScaledWeights : public kernels::Convolution {
 public:
  ScaledWeights(const LinearLayer& layer, size_t count, Planner& planner)
      : kernel_(kernel_for(layer, layer.spec, planner)),
        quant_(layer.filter.quant()),
        channels_(layer.spec.output_channels),
        channel_pitch_(layer.spec.order == kernels::WeightOrder::outputs_first ? count / channels_ : 1) {
    if (layer.bias != nullptr) require_dtype(*layer.bias, FLOAT32, "the bias");
    planner.hold(2 * count * sizeof(float));
    reals_.resize(count);
  }

  void set_weights(const void* weights, const void* bias) override {
    for (size_t i = 0; i < reals_.size(); ++i)
      reals_[i] =
          static_cast<float>(static_cast<const int8_t*>(weights)[i]) * quant_.scale(i / channel_pitch_ % channels_);
    kernel_->set_weights(reals_.data(), bias);
  }
  void run(const void* input, void* output, kernels::ThreadPool& pool) const override {
    kernel_->run(input, output, pool);
  }
  size_t scratch_bytes() const override { return kernel_->scratch_bytes(); }
  std::string_view name() const override { return kernel_->name(); }

 private:
  Kernel kernel_;
  Quantization quant_;
  size_t channels_;
  size_t channel_pitch_;
  std::vector<float> reals_;
};

size_t weight_count(const LinearLayer& layer) {
  return layer.transposed ? layer.filter.size() : layer.spec.output_channels * layer.spec.depth();
}

Kernel int16_kernel(const Call& call, const LinearLayer& layer, Planner& planner) {
  const bool names_int32 =
      call.options().has(opt::quantized_bias_type) && call.options()[opt::quantized_bias_type] == INT32;
  const DType sum_type = layer.bias != nullptr ? layer.bias->dtype() : names_int32 ? INT32 : INT64;
  require(sum_type == INT32 || sum_type == INT64, "the bias is ", sum_type, ", expected int32 or int64");
  const size_t products = counts_of(layer).products;
  require(products <= kernels::max_int16_products, "each sum has ", products, " products; with int16, at most ",
          kernels::max_int16_products, " are supported");
  return make_int16_convolution(byte_convolution(layer, planner),
                                requantization_of(call, layer, planner.settings().rounding), layer.spec.clamp,
                                sum_type == INT32 ? kernels::SumWidth::int32 : kernels::SumWidth::int64);
}

Kernel kernel_for_types(const Call& call, const LinearLayer& layer, Planner& planner) {
  // The size of the packed weights, without padding. Most instruction sets widen bytes to 16 bits.
  planner.hold(weight_count(layer) * (layer.filter.dtype() == FLOAT32 ? sizeof(float) : sizeof(int16_t)));
  const DType dtype = layer.input.dtype();
  const bool is_quantized = layer.filter.dtype() != FLOAT32;
  if (is_quantized) check_filter_quantization(call, layer);
  if (is_quantized && dtype == FLOAT32 && !planner.settings().rounds_inputs)
    return std::make_unique<ScaledWeights>(layer, weight_count(layer), planner);
  if (is_quantized && dtype == FLOAT32) return dynamic_range_kernel(call, layer, planner);
  if (dtype == INT16) return int16_kernel(call, layer, planner);
  if (layer.bias != nullptr) require_dtype(*layer.bias, is_quantized ? INT32 : FLOAT32, "the bias");
  kernels::ConvolutionSpec spec = layer.spec;
  spec.element = kernel_element(dtype);
  if (is_quantized) spec.requantization = requantization_of(call, layer, planner.settings().rounding);
  const kernels::ConvolutionKernels* vector = kernels::convolution_kernels(planner.isa());
  const bool may_round_otherwise = call.may_break_ties && layer.has_constant_weights() && !layer.transposed;
  spec.allows_inner_products = may_round_otherwise && kernels::has_separate_adders();
  if (may_round_otherwise && vector != nullptr && suits_winograd(spec, *vector)) {
    planner.hold((kernels::winograd_growth - 1) * layer.filter.type.byte_size());
    return make_winograd(spec, *vector);
  }
  return kernel_for(layer, spec, planner);
}

}  // namespace

TypeSignatures linear_layer_types() {
  return {{FLOAT32, FLOAT32, FLOAT32},
          {FLOAT32, INT8, FLOAT32},
          {INT8, INT8, INT8},
          {UINT8, UINT8, UINT8},
          {INT16, INT8, INT16}};
}

void check_bias_size(const Operand* bias, Dim channels) {
  if (bias != nullptr && bias->shape().elements() != channels)
    fail("the bias has shape ", bias->shape(), ", expected ", channels, " elements");
}

double product_scale(const Operand& input, const Operand& filter, const Operand& output) {
  return double{input.quant().scale()} * filter.quant().scale() / output.quant().scale();
}

int64_t macs_of(const Call& call, const LinearLayer& layer) {
  return checked_mul(call.out().size(), counts_of(layer).products);
}

Kernel packed_kernel(const Call& call, Planner& planner, const LinearLayer& layer) {
  Kernel kernel = kernel_for_types(call, layer, planner);
  kernel->set_weights(layer.filter.bytes, layer.bias != nullptr ? layer.bias->bytes : nullptr);
  release_packed(layer.filter);
  return kernel;
}

std::shared_ptr<kernels::Convolution> linear_layer_kernel(const Call& call, Planner& planner,
                                                          const LinearLayer& layer) {
  Kernel kernel = kernel_for_types(call, layer, planner);
  planner.threads().reserve_scratch(kernel->scratch_bytes());
  planner.describe(cat(kernel->name(), " ", kernels::name_of(planner.isa())), macs_of(call, layer));
  return kernel;
}

Step prepare_linear_layer(const Call& call, Planner& planner, const LinearLayer& layer) {
  const std::shared_ptr<kernels::Convolution> kernel = linear_layer_kernel(call, planner, layer);
  const auto pack = [kernel, &filter = layer.filter, bias = layer.bias](int8_t* widened) {
    if (is_packed(filter.dtype())) unpack(filter.dtype(), filter.bytes, {widened, filter.size()});
    kernel->set_weights(is_packed(filter.dtype()) ? static_cast<const void*>(widened) : filter.bytes,
                        bias ? bias->bytes : nullptr);
  };
  const auto run = [kernel, &call, &input = layer.input, &threads = planner.threads(),
                    &epilogue = planner.take_epilogue()] {
    kernel->run_with(input.bytes, call.out().bytes, threads, epilogue);
  };
  const size_t widened_size = is_packed(layer.filter.dtype()) ? layer.filter.size() : 0;
  if (layer.has_constant_weights()) {
    pack(std::vector<int8_t>(widened_size).data());
    release_packed(layer.filter);
    return run;
  }
  return [pack, run, &widened = planner.scratch(widened_size)] {
    pack(widened.data<int8_t>());
    run();
  };
}

}  // namespace opfit::ops
