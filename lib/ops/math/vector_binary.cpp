#include "ops/math/vector_binary.hpp"

#include <algorithm>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/broadcast.hpp"
#include "ops/planner.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {

bool has_vector_binary(const Call& call, const Planner& planner) {
  const DType dtype = call.out().dtype();
  return planner.isa() != kernels::Isa::scalar &&
         (dtype == DType::FLOAT32 || dtype == DType::INT8 || dtype == DType::UINT8);
}

Step vector_binary_step(const Call& call, Planner& planner, kernels::BinaryFunction function) {
  using enum kernels::Element;
  const DType dtype = call.out().dtype();
  function.element = dtype == DType::FLOAT32 ? float32 : dtype == DType::INT8 ? int8 : uint8;
  planner.describe(cat("binary ", kernels::name_of(planner.isa())));
  const BroadcastRows walk(call.in(In::lhs).shape(), call.in(In::rhs).shape());
  const kernels::ElementwiseKernels& vector = *kernels::elementwise_kernels(planner.isa());
  return elementwise_step(
      call, planner,
      [&call, &vector, function, walk, &lhs = call.in(In::lhs), &rhs = call.in(In::rhs)](size_t begin, size_t count) {
        const size_t size = size_of(function.element), length = walk.length();
        // Each job is a piece of one row, or whole rows that are evenly spaced.
        for (const size_t end = begin + count; begin < end;) {
          const size_t row = begin / length, column = begin % length;
          const size_t piece = std::min(length - column, end - begin);
          const size_t rows = piece < length ? 1 : std::min((end - begin) / length, walk.evenly_spaced_from(row));
          const auto [a, b] = walk.start(row);
          kernels::combine_rows(vector, function,
                                {{lhs.bytes + (a + column * walk.step_a()) * size, walk.step_a(), walk.pitch().a},
                                 {rhs.bytes + (b + column * walk.step_b()) * size, walk.step_b(), walk.pitch().b},
                                 call.out().data<std::byte>() + begin * size,
                                 rows,
                                 piece});
          begin += rows * piece;
        }
      });
}

}  // namespace opfit::ops
