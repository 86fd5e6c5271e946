#include <cmath>

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

Integers reduced_axes(const OnnxNode& node) {
  const Integers axes = node.integers_or_input("axes", 1).value_or(Integers());
  const bool leaves_all = node.flag("noop_with_empty_axes");
  return !axes.empty() || leaves_all ? axes : axes_between(0, node.input().rank());
}

Value reduced(const OnnxNode& node, Op op, const Value& terms) {
  return reduce(op, terms, reduced_axes(node), node.flag("keepdims", true));
}

// ONNX gives an integer's root or logarithm as an integer.
Value of_float(Value (*function)(const Value&), const Value& x) { return cast(function(cast(x, FLOAT32)), x.dtype()); }

Value arg_extreme(const OnnxNode& node, bool finds_largest) {
  const int axis = node.input().axis(node.integer("axis", 0));
  const bool finds_last = node.flag("select_last_index");
  Value x = finds_last ? reverse(node.input(), axis) : node.input();
  if (!finds_largest) x = x.dtype() == FLOAT32 ? -x : equal(x, reduce(Op::REDUCE_MIN, x, {axis}));
  Value index = arg_max(x, axis);
  if (finds_last) index = reshape(to_value({x.size(axis) - 1}), {}) - index;
  return cast(node.flag("keepdims", true) ? unsqueeze(index, {axis}) : index, INT64);
}

Settings scan_settings(const OnnxNode& node) {
  return {{opt::exclusive, node.flag("exclusive")}, {opt::reverse, node.flag("reverse")}};
}

Value scanned_axis(const OnnxNode& node) { return scalar(node.input().axis(node.input(1).integer()), INT32); }

}  // namespace

DEFINE_IMPORT(ReduceSum) { return reduced(node, Op::SUM, node.input()); }
DEFINE_IMPORT(ReduceMean) { return reduced(node, Op::MEAN, node.input()); }
DEFINE_IMPORT(ReduceMax) { return reduced(node, Op::REDUCE_MAX, node.input()); }
DEFINE_IMPORT(ReduceMin) { return reduced(node, Op::REDUCE_MIN, node.input()); }
DEFINE_IMPORT(ReduceProd) { return reduced(node, Op::REDUCE_PROD, node.input()); }
DEFINE_IMPORT(ReduceL1) { return reduced(node, Op::SUM, abs(node.input())); }
DEFINE_IMPORT(ReduceSumSquare) { return reduced(node, Op::SUM, node.input() * node.input()); }
DEFINE_IMPORT(ReduceL2) { return of_float(sqrt, reduced(node, Op::SUM, node.input() * node.input())); }
DEFINE_IMPORT(ReduceLogSum) { return of_float(log, reduced(node, Op::SUM, node.input())); }

// The largest term is taken out so that none overflows, unless it is infinite itself.
DEFINE_IMPORT(ReduceLogSumExp) {
  const Value x = cast(node.input(), FLOAT32);
  const Integers axes = reduced_axes(node);
  const Value peak = reduce(Op::REDUCE_MAX, x, axes),
              y = select(equal(abs(peak), INFINITY), peak, log(sum(exp(x - peak), axes)) + peak);
  return cast(node.flag("keepdims", true) ? y : squeeze(y, axes), node.input().dtype());
}

DEFINE_IMPORT(ArgMax) { return arg_extreme(node, true); }
DEFINE_IMPORT(ArgMin) { return arg_extreme(node, false); }
DEFINE_IMPORT(CumSum) { return make(Op::CUMSUM, {node.input(), scanned_axis(node)}, scan_settings(node)); }
DEFINE_IMPORT(CumProd) {
  return make_custom("Cumprod", {node.input(), scanned_axis(node)}, Options("CumsumOptions", scan_settings(node)));
}

DEFINE_IMPORT(TopK) {
  node.ignore({"sorted"});
  const int64_t axis = node.integer("axis", -1);
  const bool finds_largest = node.flag("largest", true);
  const Size count = node.opset() < 10 ? Size(node.integer("k")) : node.input(1).as_sizes().at(0);
  // -1 - x reverses the order of integers without overflow.
  const auto ordered = [&](const Value& x) {
    return finds_largest ? x : x.dtype() == FLOAT32 ? -x : scalar(0, x.dtype()) - 1 - x;
  };
  const Value rows = ordered(move_axis(node.input(), axis, -1));
  Sizes sizes = rows.sizes();
  sizes.back() = count;
  const Values top = make_all_sized(Op::TOPK_V2, {rows, reshape(to_value({count}), {})}, {}, sizes, {Result(), INT32});
  return {move_axis(ordered(top[0]), -1, axis), cast(move_axis(top[1], -1, axis), INT64)};
}

}  // namespace opfit::importer
