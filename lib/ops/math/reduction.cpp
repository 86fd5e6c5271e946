#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <optional>

#include "kernels/reduction/axis_reduction.hpp"
#include "ops/activation.hpp"
#include "ops/device_rounding.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// The input's shape with `mark` on each reduced axis. Axes may repeat, and for a scalar they are ignored.
Shape with_reduced_axes(const Call& call, Dim mark) {
  Shape shape = call.in().shape();
  for (const int64_t axis : call.in(In::axes).integers())
    if (!shape.empty()) shape[shape.axis(axis)] = mark;
  return shape;
}

Shape without_reduced_axes(const Call& call) {
  Shape shape = with_reduced_axes(call, dynamic_dim);
  std::erase(static_cast<std::vector<Dim>&>(shape), dynamic_dim);
  return shape;
}

AxisMap reduction_axes(const Call& call) {
  const Shape marked = with_reduced_axes(call, dynamic_dim);
  AxisMap map;
  for (int axis = 0; axis < marked.rank(); ++axis)
    if (marked[axis] != dynamic_dim)
      map.push_back({{0, axis}});
    else if (call.options()[opt::keep_dims])
      map.emplace_back();
  return map;
}

Shapes infer_reduction(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return {call.options()[opt::keep_dims] ? with_reduced_axes(call, 1) : without_reduced_axes(call)};
}

// Reduces the input to a total for each element of the output, in the order of the input's elements.
class Reducer {
 public:
  explicit Reducer(const Call& call)
      : in_(&call.in()),
        rows_(in_->shape(), with_reduced_axes(call, 1)),
        outputs_(call.out().size()),
        terms_(static_cast<int64_t>(in_->size() / outputs_)) {}

  size_t outputs() const { return outputs_; }
  int64_t terms() const { return terms_; }  // of each total

  template <class Element, class Total, class Combine>
  void run(Total* totals, Total initial, const Combine combine) const {
    std::fill_n(totals, outputs_, initial);
    if (terms_ == 0) return;
    const size_t length = rows_.length();
    for (size_t row = 0; row < rows_.count(); ++row) {
      const auto [from, to] = rows_.start(row);
      const Element* values = in_->data<Element>() + from;
      if (rows_.step_b() == 0) {
        Total total = totals[to];
        for (size_t i = 0; i < length; ++i) total = combine(total, values[i]);
        totals[to] = total;
      } else {
        for (size_t i = 0; i < length; ++i) totals[to + i] = combine(totals[to + i], values[i]);
      }
    }
  }

 private:
  const Operand* in_;
  BroadcastRows rows_;
  size_t outputs_;
  int64_t terms_;
};

template <class T, class Combine>
Step fold_in_place(const Call& call, T initial, Combine combine) {
  return [=, &out = call.out(), fold = Reducer(call)] { fold.run<T>(out.data<T>(), initial, combine); };
}

// For integers: totals have 64 bits, and `finish` makes a stored value of each.
template <class Combine>
Step fold_widened(const Call& call, Planner& planner, int64_t initial, Combine combine,
                  const std::function<int64_t(int64_t)>& finish = std::identity{}) {
  const Operand& totals = planner.scratch(call.out().size() * sizeof(int64_t));
  return [=, &totals, &out = call.out(), fold = Reducer(call)] {
    dispatch<int8_t, uint8_t, int16_t, int32_t, int64_t>(out.dtype(), [&]<class T>(T) {
      auto* total = totals.data<int64_t>();
      fold.run<T>(total, initial, combine);
      for (size_t i = 0; i < fold.outputs(); ++i) out.data<T>()[i] = static_cast<T>(finish(total[i]));
    });
  };
}

// The input's shape for the axis-sum kernel, if the reduced axes are adjacent.
std::optional<kernels::AxisShape> around_summed_axes(const Call& call, const Planner& planner) {
  if (planner.isa() == kernels::Isa::scalar || call.in().size() == 0) return std::nullopt;
  const Shape &shape = call.in().shape(), kept = with_reduced_axes(call, 1);
  kernels::AxisShape around{1, 1, 1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (kept[axis] == shape[axis]) {
      (around.length == 1 ? around.outer : around.inner) *= shape[axis];
    } else {
      if (around.inner > 1) return std::nullopt;
      around.length *= shape[axis];
    }
  }
  if (around.length > kernels::longest_summed_axis) return std::nullopt;
  return around;
}

Step float_sum(const Call& call, Planner& planner) {
  const auto around = around_summed_axes(call, planner);
  if (!around) return fold_in_place(call, 0.0F, std::plus{});
  planner.describe("axis sum");
  constexpr size_t shortest_vector_row = 64;
  if (call.may_break_ties && around->inner == 1 && around->length >= shortest_vector_row)
    return step_in_parts(planner, around->outer, around->length,
                         [&call, length = around->length, vector = kernels::elementwise_kernels(planner.isa())](
                             size_t first, size_t rows) {
                           vector->sum_rows(call.in().data<float>() + first * length, rows, length,
                                            call.out().data<float>() + first);
                         });
  return [shape = *around, &call, &threads = planner.threads()] {
    kernels::sum_along(shape, call.in().data<float>(), call.out().data<float>(), threads);
  };
}

Step byte_sum(const Call& call, Planner& planner, kernels::AxisShape shape,
              const std::function<int64_t(int64_t)>& finish) {
  const Operand& totals = planner.scratch(call.out().size() * sizeof(int64_t));
  planner.describe("axis sum");
  return [=, &totals, &in = call.in(), &out = call.out(), &threads = planner.threads()] {
    dispatch<int8_t, uint8_t>(out.dtype(), [&]<class T>(T) {
      auto* total = totals.data<int64_t>();
      kernels::sum_along(shape, in.data<T>(), total, threads);
      for (size_t i = 0; i < shape.outer * shape.inner; ++i) out.data<T>()[i] = static_cast<T>(finish(total[i]));
    });
  };
}

Step integer_sum(const Call& call, Planner& planner, const std::function<int64_t(int64_t)>& finish) {
  const auto around = around_summed_axes(call, planner);
  if (around && bit_width(call.in().dtype()) == 8) return byte_sum(call, planner, *around, finish);
  return fold_widened(
      call, planner, 0, [](int64_t a, int64_t b) { return wrapping<std::plus<>>(a, b); }, finish);
}

// The division is folded into the multiplier, truncating its mantissa as TFLite does.
kernels::Multiplier divided(kernels::Multiplier multiplier, int64_t divisor) {
  const int magnitude = 63 - std::countl_zero(static_cast<uint64_t>(divisor));
  const int shift = std::min({magnitude, 32, 31 + multiplier.shift});
  return {static_cast<int32_t>((int64_t{multiplier.mantissa} << shift) / divisor), multiplier.shift - shift};
}

Step scaled_sum(const Call& call, Planner& planner, bool averages) {
  const Scaling in = scaling_of(call.in(), "the input");
  kernels::ScaledOutput output = scaled_output(call, double{in.scale} / scaling_of(call.out(), "the output").scale);
  const int64_t terms = Reducer(call).terms();
  if (terms == 0) return integer_sum(call, planner, std::identity{});
  const double factor = double{in.scale} / call.out().quant().scale() / static_cast<double>(averages ? terms : 1);
  if (const auto rescale = device_rescaling(factor, planner.settings().rounding))
    return integer_sum(call, planner, [=](int64_t total) {
      return output.stored(rescale(static_cast<int32_t>(total - in.zero_point * terms)));
    });
  if (averages) output.multiplier = divided(output.multiplier, terms);
  return integer_sum(call, planner,
                     [=](int64_t total) { return output(static_cast<int32_t>(total - in.zero_point * terms)); });
}

Step prepare_sum(const Call& call, Planner& planner) {
  if (call.out().dtype() == FLOAT32) return float_sum(call, planner);
  return is_scaled(call.in().type) ? scaled_sum(call, planner, false) : integer_sum(call, planner, std::identity{});
}

Step prepare_mean(const Call& call, Planner& planner) {
  if (is_scaled(call.in().type)) return scaled_sum(call, planner, true);
  const int64_t terms = Reducer(call).terms();
  if (call.out().dtype() != FLOAT32)
    return integer_sum(call, planner, [=](int64_t total) { return total / std::max<int64_t>(terms, 1); });
  return [terms, &out = call.out(), add_up = prepare_sum(call, planner)] {
    add_up();
    for (float& total : std::span(out.data<float>(), out.size())) total /= static_cast<float>(terms);
  };
}

// Every factor is rescaled by the same root of the output's scale, which keeps the running product in range.
Step scaled_product(const Call& call, Planner& planner) {
  constexpr int64_t no_factor_yet = INT64_MIN;
  const Scaling in = scaling_of(call.in(), "the input");
  const double out_scale = scaling_of(call.out(), "the output").scale;
  const auto terms = static_cast<double>(std::max<int64_t>(Reducer(call).terms(), 1));
  const kernels::ScaledOutput output = scaled_output(call, in.scale / std::pow(out_scale, 1 / terms));
  const int32_t one = output.stored(static_cast<int32_t>(std::min(std::round(1 / out_scale), 0x1p20)));
  const auto multiply = [=](int64_t total, int64_t stored) -> int64_t {
    const int64_t factor = stored - in.zero_point;
    return total == no_factor_yet ? factor : kernels::rescale(total * factor, output.multiplier);
  };
  return fold_widened(call, planner, no_factor_yet, multiply, [=](int64_t total) {
    return total == no_factor_yet ? one : output.stored(kernels::rescale(total, output.multiplier));
  });
}

Step prepare_product(const Call& call, Planner& planner) {
  if (call.out().dtype() == FLOAT32) return fold_in_place(call, 1.0F, std::multiplies{});
  if (call.in().type.is_quantized() && is_scaled(call.in().type)) return scaled_product(call, planner);
  return fold_widened(call, planner, 1, IntegerFunction{wrapping<std::multiplies<>, int64_t>});
}

// As in TFLite, floats start from the lowest or highest finite value, or from the first element if all axes are
// reduced.
template <class Better>
Step prepare_extreme(const Call& call, Planner& planner) {
  constexpr bool is_max = Better{}(1, 0);
  constexpr float worst = is_max ? -FLT_MAX : FLT_MAX;
  const auto best = []<class T>(T total, T value) { return Better{}(value, total) ? value : total; };
  const Operand& in = call.in();
  if (in.dtype() == FLOAT32)
    return [&in, &out = call.out(), best, fold = Reducer(call), whole = without_reduced_axes(call).empty()] {
      fold.run<float>(out.data<float>(), whole && fold.terms() > 0 ? *in.data<float>() : worst, best);
    };
  require(!is_scaled(in.type) || in.quant() == call.out().quant(), "the input has ", in.quant(), " and the output ",
          call.out().quant(), ", expected the same");
  const auto [min, max] = range_of(in.dtype());
  return fold_widened(call, planner, is_max ? min : max, IntegerFunction{best});
}

Step prepare_any(const Call& call, Planner& /*planner*/) { return fold_in_place(call, false, std::logical_or{}); }
Step prepare_all(const Call& call, Planner& /*planner*/) { return fold_in_place(call, true, std::logical_and{}); }

Definition reduction(Op op, TypeSignatures types, Step (*prepare)(const Call&, Planner&), int int16_version = 1) {
  return {.op = op,
          .options_table = "ReducerOptions",
          .inputs = 2,
          .types = std::move(types),
          .shape_operands = {In::axes},
          .infer = infer_reduction,
          .axes = {reduction_axes, in_any_order},
          .prepare = prepare,
          .type_versions = {{INT8, 2}, {INT16, int16_version}}};
}

TypeSignatures reducible_types() { return {FLOAT32, INT8, UINT8, INT16, INT32, INT64}; }

}  // namespace

Definition sum() {
  return reduction(Op::SUM, reducible_types(), prepare_sum)
      .with(monotonic)
      .with({Role::rescales, Multiplier::ratio, Gain::by_axes});
}
Definition mean() {
  return reduction(Op::MEAN, reducible_types(), prepare_mean, 3)
      .with(monotonic)
      .with({Role::rescales, Multiplier::ratio, Gain::by_axes});
}
Definition reduce_prod() {
  return reduction(Op::REDUCE_PROD, {FLOAT32, INT8, INT16, INT32, INT64}, prepare_product, 2);
}
Definition reduce_max() {
  return reduction(Op::REDUCE_MAX, reducible_types(), prepare_extreme<std::greater<>>, 3)
      .with(maximum_or_minimum)
      .with({.gain = Gain::by_axes});
}
Definition reduce_min() {
  return reduction(Op::REDUCE_MIN, reducible_types(), prepare_extreme<std::less<>>, 3).with(maximum_or_minimum);
}
Definition reduce_any() { return reduction(Op::REDUCE_ANY, {BOOL}, prepare_any); }
Definition reduce_all() { return reduction(Op::REDUCE_ALL, {BOOL}, prepare_all); }

}  // namespace opfit::ops
