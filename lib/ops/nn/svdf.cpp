#include "kernels/recurrent/svdf.hpp"

#include <algorithm>

#include "ops/activation.hpp"
#include "ops/definition.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct SvdfOperands {
  explicit SvdfOperands(const Call& call)
      : input(call.in()),
        features(call.in(In::weights)),
        time(call.in(In::time_weights)),
        bias(call.optional_in(In::bias)),
        state(call.in(In::state)),
        output(call.out()) {}

  kernels::Svdf kernel_arguments() const {
    const auto units = static_cast<size_t>(output.shape()[1]);
    return {.batch = static_cast<size_t>(input.shape()[0]),
            .features = static_cast<size_t>(input.shape()[1]),
            .units = units,
            .rank = static_cast<size_t>(features.shape()[0]) / units,
            .memory = static_cast<size_t>(time.shape()[1]),
            .input = input.bytes,
            .feature_weights = features.bytes,
            .time_weights = time.bytes,
            .bias = bias != nullptr ? bias->bytes : nullptr,
            .state = state.bytes,
            .output = output.bytes};
  }

  const Operand& input;
  const Operand& features;
  const Operand& time;
  const Operand* bias;
  const Operand& state;
  const Operand& output;
};

double svdf_macs(const Node& node) {
  return size_of_axes(node.input(), 0, 1) *
         (size_of_axes(node.optional_input(In::weights)) + size_of_axes(node.optional_input(In::time_weights)));
}

Shapes infer_svdf(const Call& call) {
  const SvdfOperands x(call);
  require_rank(x.input, 2, "the input");
  require_rank(x.features, 2, "the feature matrix");
  require_rank(x.time, 2, "the time matrix");
  const Dim filters = x.features.shape()[0], rank = call.options()[opt::rank];
  require(rank > 0 && filters % rank == 0, "the rank is ", rank, ", which does not divide the ", filters, " filters");
  require(x.features.shape()[1] == x.input.shape()[1], "the feature matrix has shape ", x.features.shape(),
          ", and the input ", x.input.shape());
  require(x.time.shape()[0] == filters && x.time.shape()[1] > 0, "the time matrix has shape ", x.time.shape(),
          ", expected ", filters, " rows that are not empty");
  if (x.bias != nullptr)
    require(x.bias->shape() == Shape{filters / rank}, "the bias has shape ", x.bias->shape(), ", expected [",
            filters / rank, "]");
  require_dtype(x.output, x.input.dtype(), "the output");
  return {{x.input.shape()[0], filters / rank}};
}

Step float_svdf(const Call& call, const SvdfOperands& x, Planner& planner) {
  const bool is_hybrid = x.features.dtype() == INT8;
  const kernels::HybridSvdfScales scales{x.features.quant().scale(), x.time.quant().scale(),
                                         planner.settings().rounds_inputs,
                                         call.options()[opt::asymmetric_quantize_inputs]};
  return [=, activation = recurrent_activation(call.options().activation()),
          &scratch = planner.scratch(x.input.shape()[1] * sizeof(float))] {
    if (is_hybrid)
      kernels::run_hybrid_svdf(x.kernel_arguments(), scales, scratch.data<float>());
    else
      kernels::run_float_svdf(x.kernel_arguments());
    float* results = x.output.data<float>();
    std::transform(results, results + x.output.size(), results, activation);
  };
}

// As in LiteRT and TFLite Micro, the scales are multiplied in float32, and the activation is left to the output's
// range.
Step integer_svdf(const SvdfOperands& x, Planner& planner) {
  require_per_tensor(x.input.type, "the input");
  require_per_tensor(x.output.type, "the output");
  const float state_scale = x.state.quant().scale();
  const kernels::IntegerSvdfScales scales{
      .to_state = kernels::Multiplier::of(x.input.quant().scale() * x.features.quant().scale() / state_scale),
      .to_output = kernels::Multiplier::of(state_scale * x.time.quant().scale() / x.output.quant().scale()),
      .input_zero_point = static_cast<int32_t>(x.input.quant().zero_point()),
      .state_zero_point = static_cast<int32_t>(x.state.quant().zero_point()),
      .output_zero_point = static_cast<int32_t>(x.output.quant().zero_point()),
      .rounding = planner.settings().rounding};
  const auto run = x.state.dtype() == INT8 ? kernels::run_integer_svdf<int8_t> : kernels::run_integer_svdf<int16_t>;
  return [=] { run(x.kernel_arguments(), scales); };
}

Step prepare_svdf(const Call& call, Planner& planner) {
  const SvdfOperands x(call);
  const bool is_float = x.input.dtype() == FLOAT32;
  require_dtype(x.time, is_float || x.time.dtype() == INT8 ? x.features.dtype() : INT16, "the time matrix");
  if (x.bias != nullptr) require_dtype(*x.bias, is_float ? FLOAT32 : INT32, "the bias");
  check_state(x.state, "the state", is_float ? FLOAT32 : x.time.dtype(), x.input.shape()[0], x.time.size());
  if (x.features.dtype() == INT8) {
    require_per_tensor(x.features.type, "the feature matrix");
    require_per_tensor(x.time.type, "the time matrix");
  }
  planner.describe("svdf", checked_mul(x.input.shape()[0], static_cast<Dim>(x.features.size() + x.time.size())));
  return is_float ? float_svdf(call, x, planner) : integer_svdf(x, planner);
}

int svdf_version(const Node& node) {
  if (node.input()->dtype() != FLOAT32 || node.input(In::weights)->dtype() != INT8) return 1;
  return node.options[opt::asymmetric_quantize_inputs] ? 4 : 2;
}

}  // namespace

Definition svdf() {
  return {.op = Op::SVDF,
          .options_table = "SVDFOptions",
          .inputs = 5,
          .checks_omitted_inputs = true,
          .kind = OperatorKind::stateful,
          .types = {{FLOAT32, FLOAT32}, {FLOAT32, INT8}, {INT8, INT8}},
          .weights_operand = In::weights,
          .infer = infer_svdf,
          .axes = {[](const Call& call) { return same_axes(call).first(1) + AxisMap(1); }},
          .macs = svdf_macs,
          .prepare = prepare_svdf,
          .type_versions = {{INT8, 3}},
          .feature_version = svdf_version};
}

}  // namespace opfit::ops
