#include "ops/layout/copy_plan.hpp"

#include <algorithm>

#include "ops/activation.hpp"

namespace opfit::ops {

View view_of(const Shape& shape, const Shape& corner) {
  View view{0, shape.strides()};
  for (int axis = 0; axis < corner.rank(); ++axis)
    view.offset = checked_add(view.offset, checked_mul(corner[axis], view.strides[axis]));
  return view;
}

View permuted_view(const Shape& shape, const std::vector<int64_t>& order) {
  const Shape strides = shape.strides();
  View view;
  for (const int64_t axis : order) view.strides.push_back(strides[axis]);
  return view;
}

View repeating_view(const Shape& box) { return {0, std::vector<int64_t>(box.size())}; }

CopyPlan::CopyPlan(DType dtype, Planner& planner)
    : dtype_(dtype), vector_(kernels::movement_kernels(planner.isa())), threads_(&planner.threads()) {
  planner.describe(cat("copy ", kernels::name_of(planner.isa())));
}

CopyPlan& CopyPlan::copy(const Shape& box, const Operand& from, const View& from_view, const Operand& to,
                         const View& to_view) {
  moves_.push_back({&from, &to, {element_size(dtype_), box, from_view, to_view, vector_}});
  return *this;
}

CopyPlan& CopyPlan::fill(const Shape& box, const Operand* value, const Quantization& quant, const Operand& to,
                         const View& view) {
  moves_.push_back({value, &to, {element_size(dtype_), box, repeating_view(box), view, vector_}});
  if (value == nullptr && is_integer(dtype_) && bit_width(dtype_) <= 16) {
    const int64_t zero = quant.zero_point();
    require(range_of(dtype_).clamp(zero) == zero, "zero point ", zero, " is outside the range of ", dtype_);
    store_integer(dtype_, moves_.back().element.data(), 0, zero);
  }
  return *this;
}

void CopyPlan::operator()() const {
  for (const Move& move : moves_)
    move.copy(move.from != nullptr ? move.from->bytes : move.element.data(), move.to->bytes, *threads_);
}

Step read_through(const View& view, const Shape& box, const Operand& in, const Operand& out, Planner& planner) {
  return CopyPlan(out.dtype(), planner).copy(box, in, view, out, view_of(box));
}

Shape sizes_in(const Operand& operand, std::string_view role) {
  require_rank(operand, 1, role);
  Shape sizes(operand.integers());
  require(std::ranges::all_of(sizes, [](Dim size) { return size >= 0; }), role, " ", sizes, " has a negative entry");
  return sizes;
}

std::vector<int64_t> per_axis(const Operand& operand, int count, std::string_view role) {
  require(operand.shape() == Shape{count}, role, " has shape ", operand.shape(), ", expected ", Shape{count});
  return operand.integers();
}

void require_element(const Operand& operand, DType dtype, std::string_view role) {
  require_dtype(operand, dtype, role);
  require(operand.size() == 1, role, " has shape ", operand.shape(), ", expected one element");
}

void require_same_quantization(const Operand& input, const Operand& output) {
  const Quantization& from = input.quant();
  const Quantization& to = output.quant();
  if (is_float(output.dtype()) || (from.scale() == to.scale() && from.zero_point() == to.zero_point())) return;
  fail("input ", in_quotes(input.tensor->name), " (", from, ") is not quantised like the output (", to, ")");
}

}  // namespace opfit::ops
