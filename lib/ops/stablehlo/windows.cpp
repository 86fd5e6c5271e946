// STABLEHLO_PAD and STABLEHLO_REDUCE_WINDOW, which both read an operand that is spread out and padded.
#include <algorithm>

#include "ops/layout/copy_plan.hpp"
#include "ops/stablehlo/stablehlo.hpp"

namespace opfit::ops {
namespace {

struct SpreadAxis {
  Dim length;
  Dim spacing;  // from one element to the next
  Dim before;   // negative padding crops
  Dim after;

  Dim padded() const { return (length > 0 ? (length - 1) * spacing + 1 : 0) + before + after; }
};

Shape per_axis_option(const Call& call, opt::Field<std::vector<int64_t>> field, Dim least, size_t entries_each = 1) {
  Shape values(call.options()[field]);
  require(values.size() == entries_each * call.in().rank() &&
              std::ranges::all_of(values, [&](Dim value) { return value >= least && value < INT32_MAX; }),
          field.name, " is ", values, " for shape ", call.in().shape());
  return values;
}

std::vector<SpreadAxis> spread_axes(const Call& call) {
  require_element(call.in(In::value), call.in().dtype(), "the second input");
  require_dtype(call.out(), call.in().dtype(), "the output");
  std::vector<SpreadAxis> axes;
  const Shape& shape = call.in().shape();
  if (call.node.op == Op::STABLEHLO_PAD) {
    const Shape gaps = per_axis_option(call, opt::interior_padding, 0);
    const Shape before = per_axis_option(call, opt::edge_padding_low, INT32_MIN);
    const Shape after = per_axis_option(call, opt::edge_padding_high, INT32_MIN);
    for (size_t i = 0; i < shape.size(); ++i) axes.push_back({shape[i], gaps[i] + 1, before[i], after[i]});
  } else {
    const Shape spacings = per_axis_option(call, opt::base_dilations, 1),
                edges = per_axis_option(call, {"padding"}, INT32_MIN, 2);
    for (size_t i = 0; i < shape.size(); ++i) axes.push_back({shape[i], spacings[i], edges[2 * i], edges[2 * i + 1]});
  }
  return axes;
}

// The second input stands wherever the operand has no element.
template <class Position>
float spread_value(const Call& call, const std::vector<SpreadAxis>& axes, const Position& position_on) {
  Dim place = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim position = position_on(i) - axes[i].before;
    if (position < 0 || position % axes[i].spacing != 0 || position / axes[i].spacing >= axes[i].length)
      return *call.in(In::value).data<float>();
    place = place * axes[i].length + position / axes[i].spacing;
  }
  return call.in().data<float>()[place];
}

Shapes infer_spread(const Call& call) {
  Shape shape;
  for (const SpreadAxis& axis : spread_axes(call)) shape.push_back(axis.padded());
  return {shape};
}

Step prepare_spread(const Call& call, Planner& /*planner*/) {
  return [&call, axes = spread_axes(call)] {
    Shape index(axes.size(), 0);
    for (float& out : std::span(call.out().data<float>(), call.out().size())) {
      out = spread_value(call, axes, [&](size_t axis) { return index[axis]; });
      advance(index, call.out().shape());
    }
  };
}

Shapes infer_reduced_windows(const Call& call) {
  Shape shape = infer_spread(call).front();
  const Shape sizes = per_axis_option(call, opt::window_dimensions, 1),
              strides = per_axis_option(call, opt::window_strides, 1);
  const Shape dilations = per_axis_option(call, opt::window_dilations, 1);
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim room = checked_add(shape[i], -(sizes[i] - 1) * dilations[i] - 1);
    shape[i] = room < 0 ? 0 : room / strides[i] + 1;
  }
  return {shape};
}

Step prepare_reduced_windows(const Call& call, Planner& planner) {
  const Shape sizes(call.options()[opt::window_dimensions]);
  planner.add_work(static_cast<double>(call.out().size()) * static_cast<double>(sizes.elements()) * sizes.rank());
  return [&call, sizes, axes = spread_axes(call), strides = call.options()[opt::window_strides],
          dilations = call.options()[opt::window_dilations],
          combiner = combiner_of(planner.subroutine(call.options()[opt::body_subgraph_index]).graph())] {
    Shape index(axes.size(), 0), cell(axes.size(), 0);
    const auto position_on = [&](size_t axis) { return index[axis] * strides[axis] + cell[axis] * dilations[axis]; };
    for (float& out : std::span(call.out().data<float>(), call.out().size())) {
      out = *call.in(In::value).data<float>();
      for (Dim left = sizes.elements(); left > 0; --left, advance(cell, sizes))
        out = combine(combiner, out, spread_value(call, axes, position_on));
      advance(index, call.out().shape());
    }
  };
}

}  // namespace

Definition stablehlo_pad() {
  return {.op = Op::STABLEHLO_PAD,
          .options_table = "StablehloPadOptions",
          .inputs = 2,
          .types = {DType::FLOAT32},
          .infer = infer_spread,
          .axes = {resized_axes},
          .prepare = prepare_spread};
}

Definition stablehlo_reduce_window() {
  return {.op = Op::STABLEHLO_REDUCE_WINDOW,
          .options_table = "StablehloReduceWindowOptions",
          .inputs = 2,
          .types = {DType::FLOAT32},
          .infer = infer_reduced_windows,
          .axes = {resized_axes},
          .prepare = prepare_reduced_windows};
}

}  // namespace opfit::ops
