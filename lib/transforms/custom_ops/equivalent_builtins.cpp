// A TensorFlow operator  ->  the equivalent builtin, between CASTs for narrow types, and between RESHAPEs for high
// ranks
#include <algorithm>

#include "ops/custom/equivalents.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/lower/ranks/merged_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Op equivalent_of(const Node& node) { return node.custom->equivalent.value_or(Op::CUSTOM); }

bool clamps_infinities(const Node& node) {
  const Op op = equivalent_of(node);
  return is_float(node.output()->dtype()) &&
         (op == Op::ADD || op == Op::SUB || op == Op::MUL || op == Op::DIV || op == Op::FLOOR_DIV);
}

// LiteRT's kernels that move data differ in whether they take bool.
DType builtin_type(const Operation& builtin, DType dtype) {
  if (builtin.op == Op::CAST) return dtype;
  const DType wide =
      dtype == DType::BOOL && ops::has_trait(builtin, ops::moves_values) ? DType::INT32 : ops::computing_type(dtype);
  require(wide == DType::FLOAT32 || wide == DType::INT32 || wide == DType::INT64 || wide == DType::BOOL, builtin.op,
          " does not take ", dtype);
  return wide;
}

Tensor* builtin_input(Builder& b, const Operation& builtin, Tensor* x, size_t index) {
  require(!x->type.is_quantized(), in_quotes(x->name), " is quantised");
  if (builtin.find_position(In::condition) == index) return x;
  if (std::ranges::count(ops::parameter_positions(builtin), index) == 0)
    return b.cast(x, builtin_type(builtin, x->dtype()));
  // A slice's bounds are clamped to its axis anyway, so these limits change nothing, and a CAST cannot wrap.
  if (builtin.op == Op::STRIDED_SLICE && x->dtype() == DType::INT64)
    for (const auto& [op, limit] : {std::pair{Op::MINIMUM, int64_t{1} << 30}, {Op::MAXIMUM, -(int64_t{1} << 30)}})
      x = b.make(op, {x, b.constant(Array::of(Shape(), std::vector{limit}))});
  return x->is_plain_constant() ? b.int32s(x->value().integers(), x->shape()) : b.cast(x, DType::INT32);
}

Tensor* sliced_axis_by_axis(Builder& b, const Node& node) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  Shape shape = x->shape();
  const ops::Slicing slicing = slicing_of(node);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [begin, count, step] = slicing.ranges[axis];
    if (count == shape[axis] && step == 1) continue;
    const Dim end = begin + (count - 1) * step + (step > 0 ? 1 : -1);
    const Tensors bounds{b.reshape(x, shape.around(axis)), b.int32s({0, begin, 0}), b.int32s({0, end, 0}),
                         b.int32s({1, step, 1})};
    x = b.make(Op::STRIDED_SLICE, bounds, {{opt::begin_mask, 0b101}, {opt::end_mask, end < 0 ? 0b111 : 0b101}});
    shape[axis] = count;
  }
  return b.reshape(x, slicing.shape);
}

// The same result from operators that every LiteRT runs, which for most means rank 5 at most, and rank 4 if they
// broadcast. The node itself is then left unused.
Tensor* within_litert_limits(Builder& b, const Node& node, Tensor* y) {
  const std::string missing = ops::missing_support(node);
  require(missing.empty(), "LiteRT has no ", missing);
  const int rank = std::max(ops::value_inputs(node).at(0)->rank(), y->rank());
  if (node.op == Op::REVERSE_V2 && node.input(In::axes)->shape().elements() != 1) {
    y = node.input();
    for (const int64_t axis : constant_integers(node.input(In::axes), "the axes"))
      y = b.make(node.op, {y, b.int32s({axis})});
    return y;
  }
  const bool is_binary = ops::has_trait(node, ops::elementwise) && node.inputs().size() > 1;
  const auto broadcasts = [&](const Tensor* input) { return open_shape(input) != open_shape(y); };
  if (rank <= (is_binary && std::ranges::any_of(node.inputs(), broadcasts) ? 4 : 5)) return y;
  if (merge_axes().concerns(node)) return with_merged_axes(node, b);
  if (node.op == Op::STRIDED_SLICE) return sliced_axis_by_axis(b, node);
  const int limit = ops::has_trait(node, ops::moves_values) && node.op != Op::SPLIT ? 8 : 6;
  require(rank <= limit, node.op, " takes ranks up to ", limit, ", not ", rank);
  return y;
}

Outcome replace_by_equivalent(const Node& node, Builder& b) {
  // LiteRT's FLOOR_DIV fails on a float zero, where TensorFlow's gives an infinity.
  const bool floors_quotient = equivalent_of(node) == Op::FLOOR_DIV && is_float(node.output()->dtype());
  Operation builtin{.op = floors_quotient ? Op::DIV : equivalent_of(node), .options = node.options};
  const std::string_view table = ops::find_definition(builtin)->options_table;
  if (builtin.options.table() == nullptr && !table.empty()) builtin.options = Options(table, {});
  Tensors inputs;
  for (size_t i = 0; i < node.custom->equivalent_inputs; ++i)
    inputs.push_back(builtin_input(b, builtin, node.input(i), i));
  std::vector<Result> results;
  for (const Tensor* output : node.outputs())
    results.push_back(Result(builtin_type(builtin, output->dtype())).shaped(open_shape(output)));

  Tensors outputs = b.make_all(builtin, inputs, results);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Node* made = outputs[i]->producer()) outputs[i] = within_litert_limits(b, *made, outputs[i]);
    if (floors_quotient) outputs[i] = b.make(Op::FLOOR, {outputs[i]});
    outputs[i] = b.cast(outputs[i], node.output(i)->dtype());
  }
  return b.replace(outputs);
}

}  // namespace

DEFINE_PATTERN(
    builtin_twin,
    "Replaces a TensorFlow operator with the builtin that computes the same, in a rank and type that it takes",
    .custom_kind = equivalent_kind) {
  return clamps_infinities(node) ? no_match() : replace_by_equivalent(node, b);
}

DEFINE_PATTERN(clamping_twin, "The same for float addition, subtraction, multiplication and division",
               .exactness = Exactness::finite_inputs, .custom_kind = equivalent_kind) {
  return clamps_infinities(node) ? replace_by_equivalent(node, b) : no_match();
}

}  // namespace opfit::transforms
