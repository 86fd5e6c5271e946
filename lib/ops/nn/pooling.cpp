#include "kernels/pooling/pooling.hpp"

#include "ops/definition.hpp"
#include "ops/nn/kernel_arguments.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_pool(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  return {window.output_shape(input[0], input[3])};
}

// As in TFLite, stored values are pooled as they are, even if the output is quantised differently.
template <kernels::Pooling kind>
Step prepare_pool(const Call& call, Planner& planner) {
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  constexpr Dim channels_in_a_visit = 8;
  const Dim vectors = call.out().shape().elements(0, 3) * ceil_div(input[3], channels_in_a_visit);
  planner.add_work(static_cast<double>(vectors) * window.covered_cells());
  const kernels::PoolingSpec spec{.kind = kind,
                                  .element = kernel_element(call.in().dtype()),
                                  .window = kernel_window(input[0], window),
                                  .channels = static_cast<size_t>(input[3]),
                                  .clamp = kernel_clamp(call)};
  planner.describe(cat("pool ", kernels::name_of(planner.isa())));
  return [&call, &threads = planner.threads(), spec, vector = kernels::pooling_kernels(planner.isa())] {
    kernels::pool_windows(spec, vector, call.in().bytes, call.out().bytes, threads);
  };
}

template <kernels::Pooling kind>
Definition pool_definition(Op op) {
  return {.op = op,
          .options_table = "Pool2DOptions",
          .types = kind == kernels::Pooling::l2 ? TypeSignatures{FLOAT32} : TypeSignatures{FLOAT32, INT8, UINT8, INT16},
          .infer = infer_pool,
          .axes = {pool_axes},
          .quantization = {.gain = Gain::repeated},
          .prepare = prepare_pool<kind>,
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

}  // namespace

Definition max_pool_2d() { return pool_definition<kernels::Pooling::max>(Op::MAX_POOL_2D).with(maximum_or_minimum); }
Definition l2_pool_2d() { return pool_definition<kernels::Pooling::l2>(Op::L2_POOL_2D); }
Definition average_pool_2d() {
  return pool_definition<kernels::Pooling::average>(Op::AVERAGE_POOL_2D).with(monotonic | keeps_quantization);
}

}  // namespace opfit::ops
