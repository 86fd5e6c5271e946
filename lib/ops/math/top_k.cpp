#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_top_k(const Call& call) {
  const Shape& shape = call.in().shape();
  const DType index_type = call.out(1).dtype();
  require_dtype(call.out(0), call.in().dtype(), "the first output");
  require(index_type == INT32 || index_type == INT16, "the indices are ", index_type, ", expected int32 or int16");
  require(!shape.empty(), "the input is a scalar");
  const int64_t k = call.in(In::count).integer();
  require(k >= 0 && k <= shape.back(), "k is ", k, ", expected 0 to ", shape.back());
  const Shape top = shape.with(shape.rank() - 1, k);
  return {top, top};
}

// Larger values come first, and a tie goes to the lower index. NaN comes last, since sorting needs a total order.
template <class T>
void rank_top(const std::byte* row, std::span<int32_t> order, size_t k) {
  const auto* values = reinterpret_cast<const T*>(row);
  const auto beats = [](T a, T b) { return a > b || (std::isnan(b) && !std::isnan(a)); };
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.data(), order.data() + k, order.data() + order.size(), [&](int32_t i, int32_t j) {
    return i < j ? !beats(values[j], values[i]) : beats(values[i], values[j]);
  });
}

Step prepare_top_k(const Call& call, Planner& planner) {
  const Operand& in = call.in();
  const size_t length = in.shape().back();
  require(call.out(1).dtype() == INT32 || length <= size_t{INT16_MAX} + 1, "int16 cannot index ", length, " elements");
  const auto rank =
      dispatch<float, int8_t, uint8_t, int16_t, int32_t, int64_t>(in.dtype(), []<class T>(T) { return &rank_top<T>; });
  return [=, &in, &values = call.out(0), &indices = call.out(1), &scratch = planner.scratch(length * sizeof(int32_t)),
          rows = in.size() / length, k = static_cast<size_t>(call.in(In::count).integer()),
          width = element_size(in.dtype())] {
    const std::span order(scratch.data<int32_t>(), length);
    for (size_t r = 0; r < rows; ++r) {
      const std::byte* row = in.bytes + r * length * width;
      rank(row, order, k);
      for (size_t i = 0; i < k; ++i) {
        std::copy_n(row + order[i] * width, width, values.bytes + (r * k + i) * width);
        store_integer(indices.dtype(), indices.bytes, r * k + i, order[i]);
      }
    }
  };
}

int top_k_version(const Node& node) {
  return node.input(In::count)->dtype() == INT16 || node.output(1)->dtype() == INT16 ? 3 : 1;
}

}  // namespace

Definition top_k() {
  return {.op = Op::TOPK_V2,
          .options_table = "TopKV2Options",
          .inputs = 2,
          .outputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32, INT64},
          .shape_operands = {In::count},
          .infer = infer_top_k,
          .axes = {[](const Call& call) { return same_axes(call).first(call.in().rank() - 1) + AxisMap(1); }},
          .quantization = {Role::keeps},
          .prepare = prepare_top_k,
          .type_versions = {{INT8, 2}, {INT16, 3}},
          .feature_version = top_k_version};
}

}  // namespace opfit::ops
