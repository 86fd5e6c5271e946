#include "ops/definition.hpp"
#include "ops/window.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_pool(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  return {window.output_shape(input[0], input[3])};
}

}  // namespace

Definition max_pool_2d() {
  return {.op = Op::MAX_POOL_2D,
          .options_table = "Pool2DOptions",
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_pool,
          .prepare = [](const Call&, Planner&) -> Step { fail("it has no kernel"); },
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

}  // namespace opfit::ops
