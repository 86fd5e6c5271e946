#pragma once

#include <array>

#include "kernels/movement/strided_copy.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

using View = kernels::StridedView;

// A row-major array, from its start or from the given corner on.
View view_of(const Shape& shape, const Shape& corner = {});
// The same, with its axes visited in another order.
View permuted_view(const Shape& shape, const std::vector<int64_t>& order);
// One element, broadcast over a box.
View repeating_view(const Shape& box);

// A step that is a list of strided copies, made in order.
class CopyPlan {
 public:
  CopyPlan(DType dtype, Planner& planner);

  CopyPlan& copy(const Shape& box, const Operand& from, const View& from_view, const Operand& to, const View& to_view);
  // `value` is a tensor of one element. Without one, the box is filled with the zero point of `quant`.
  CopyPlan& fill(const Shape& box, const Operand* value, const Quantization& quant, const Operand& to,
                 const View& view);

  void operator()() const;

 private:
  struct Move {
    const Operand* from;  // null for `element`
    const Operand* to;
    kernels::StridedCopy copy;
    std::array<std::byte, 16> element{};
  };

  DType dtype_;
  const kernels::MovementKernels* vector_;
  kernels::ThreadPool* threads_;
  std::vector<Move> moves_;
};

// Fills the whole output from a view of the input. `box` has as many elements as the output.
Step read_through(const View& view, const Shape& box, const Operand& in, const Operand& out, Planner& planner);

// The contents of a vector of sizes or counts, none of which may be negative.
Shape sizes_in(const Operand& operand, std::string_view role);
// A vector with one integer for each of `count` axes.
std::vector<int64_t> per_axis(const Operand& operand, int count, std::string_view role);
// Requires one element, of the given type.
void require_element(const Operand& operand, DType dtype, std::string_view role);
// For operators that copy raw values, where LiteRT requires the input and output to have the same quantisation.
void require_same_quantization(const Operand& input, const Operand& output);

inline void require_index(Dim index, Dim length) {
  require(index >= 0 && index < length, "index ", index, " is outside an axis of length ", length);
}

}  // namespace opfit::ops
