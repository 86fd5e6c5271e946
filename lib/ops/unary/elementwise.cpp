#include "ops/unary/elementwise.hpp"

#include <array>
#include <cmath>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "kernels/quantization/fixed_point_math.hpp"
#include "ops/planner.hpp"

namespace opfit::ops {

Shapes infer_rows(const Call& call) {
  require(call.in().rank() >= 1, "the input is a scalar");
  return infer_same_shape(call);
}

Shapes infer_rows_of_same_type(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return infer_rows(call);
}

void require_quantized_function(const Call& call) {
  const auto check = [](const Operand& operand, std::string_view role) {
    require_per_tensor(operand.type, role);
    require(operand.dtype() != DType::INT16 || zero_of(operand) == 0, role, " has zero point ", zero_of(operand),
            ", expected 0 for int16");
  };
  check(call.in(), "the input");
  check(call.out(), "the output");
}

void require_output_quantization(const Call& call, float scale, int64_t zero_point) {
  const Quantization& found = call.out().quant();
  require(
      !found.is_per_channel() && std::fabs(found.scale() - scale) <= scale / 1000 && found.zero_point() == zero_point,
      "the output has ", found, ", expected ", Quantization::per_tensor(scale, zero_point));
}

const kernels::ElementwiseKernels* choose_vector_kernel(Planner& planner, std::string_view name) {
  const kernels::ElementwiseKernels* vector = kernels::elementwise_kernels(planner.isa());
  if (!vector) return nullptr;
  planner.describe(cat(name, " ", kernels::name_of(planner.isa())));
  return vector;
}

Step step_in_parts(Planner& planner, size_t count, size_t cost, Part part) {
  return [&threads = planner.threads(), count, cost, part = std::move(part)] {
    threads.run_ranges(count, cost, [&](size_t begin, size_t end, int) { part(begin, end - begin); });
  };
}

Step elementwise_step(const Call& call, Planner& planner, const Part& part) {
  planner.offer_parts(part);
  return step_in_parts(planner, call.out().size(), 1, part);
}

Step vector_step_or(const Call& call, Planner& planner, const kernels::UnaryFunction& function, Step plain) {
  const auto* vector = choose_vector_kernel(planner, "unary");
  if (!vector) return plain;
  return elementwise_step(call, planner, [&call, vector, function](size_t first, size_t count) {
    vector->unary(function, call.in().data<float>() + first, count, call.out().data<float>() + first);
  });
}

Step step_by_table(const Call& call, Planner& planner, const std::function<int32_t(int32_t)>& function) {
  const Bounds<int64_t> inputs = range_of(call.in().dtype());
  const Bounds<int64_t> outputs = range_of(call.out().dtype());
  const auto tabulate = [&]<class Bits>(Bits) {
    std::array<Bits, 256> table{};
    for (auto stored = static_cast<int32_t>(inputs.min); stored <= inputs.max; ++stored)
      table[static_cast<uint8_t>(stored)] =
          static_cast<Bits>(outputs.clamp(int64_t{function(stored - zero_of(call.in()))} + zero_of(call.out())));
    return table;
  };
  if (call.out().dtype() == DType::INT16)
    return step_by_elements<uint8_t, int16_t>(call,
                                              [table = tabulate(int16_t{})](uint8_t bits) { return table[bits]; });
  planner.describe("table");
  return elementwise_step(call, planner,
                          [&call, table = kernels::ByteLookupTable(tabulate(uint8_t{}))](size_t first, size_t count) {
                            table.look_up(call.in().data<uint8_t>() + first, count, call.out().data<uint8_t>() + first);
                          });
}

Step step_by_samples(const Call& call, Planner& planner, const std::function<float(float)>& function) {
  require_quantized_function(call);
  const float input_scale = call.in().quant().scale();
  const float output_scale = call.out().quant().scale();
  if (call.in().dtype() == DType::INT16)
    return step_by_elements<int16_t>(call, kernels::Int16LookupTable(function, input_scale, 0, output_scale));
  return step_by_table(call, planner, [&](int32_t x) {
    return nearest_integer(function(input_scale * static_cast<float>(x)) * (1 / output_scale));
  });
}

}  // namespace opfit::ops
