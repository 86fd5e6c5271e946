// Operators that give a shape, or make a tensor of one.

#include "import/onnx_node.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

Value as_int64(const Sizes& sizes) { return cast(to_value(sizes), INT64); }

// How far each element of a matrix lies above the diagonal.
Value distance_from_diagonal(const Value& x) { return iota(x.size(-1), 1, 2) - iota(x.size(-2), 0, 2); }

}  // namespace

DEFINE_IMPORT(Constant) {
  if (node.has("value_int")) return constant(Array::of_integers({INT64}, {node.integer("value_int")}));
  if (node.has("value_float")) return scalar(node.real("value_float"));
  if (node.has("value_ints"))
    return constant(Array::of({std::ssize(node.integers("value_ints"))}, node.integers("value_ints")));
  if (node.has("value_floats")) return floats(node.reals("value_floats"), {std::ssize(node.reals("value_floats"))});
  require(!node.has("value_string") && !node.has("value_strings"), "strings are not supported");
  return node.tensor(node.has("sparse_value") ? "sparse_value" : "value");
}

DEFINE_IMPORT(ConstantOfShape) {
  return full(node.input().as_sizes(), node.has("value") ? node.tensor("value") : scalar(0));
}

DEFINE_IMPORT(Shape) {
  const Sizes sizes = node.input().sizes();
  const Dim rank = std::ssize(sizes);
  const auto bound = [&](Dim given) { return std::clamp<Dim>(given < 0 ? given + rank : given, 0, rank); };
  const Dim first = bound(node.integer("start", 0)), last = std::max(bound(node.integer("end", rank)), first);
  return as_int64({sizes.begin() + first, sizes.begin() + last});
}

DEFINE_IMPORT(Size) { return reshape(as_int64({product(node.input().sizes())}), {}); }

DEFINE_IMPORT(Range) {
  node.ignore({"stash_type"});
  const DType dtype = node.input().dtype();
  const auto bound = [&](size_t index) { return cast(reshape(node.input(index), {}), dtype == INT16 ? INT32 : dtype); };
  const Value start = bound(0), limit = bound(1), step = bound(2);
  // LiteRT's RANGE fails where ONNX's is empty, and its floats gather rounding errors.
  const Value steps = dtype == FLOAT32 ? make(Op::CEIL, {(limit - start) / step})
                                       : -make(Op::FLOOR_DIV, {cast(start - limit, INT32), cast(step, INT32)});
  const bool counts_from_0 =
      is_integer(dtype) && start.is_constant() && step.is_constant() && start.integer() == 0 && step.integer() == 1;
  const Size count = counts_from_0 && limit.scope()->trace_of(limit.tensor()) != nullptr
                         ? limit.as_sizes().front()
                         : maximum(cast(steps, INT32), 0).as_sizes().front();
  const Value positions = cast(iota(count), start.dtype());
  return cast(counts_from_0 ? positions : positions * step + start, dtype);
}

DEFINE_IMPORT(EyeLike) {
  const DType dtype =
      node.has("dtype") ? computed_type(onnx::dtype_of_code(node.integer("dtype"))) : node.input().dtype();
  return cast(equal(distance_from_diagonal(node.input()), static_cast<double>(node.integer("k", 0))), dtype);
}

DEFINE_IMPORT(Trilu) {
  const Value x = node.input(), given = node.optional_input(1);
  const Value diagonal = given ? cast(clamp(reshape(given, {}), -to_end, to_end), INT32) : scalar(0, INT32),
              distance = distance_from_diagonal(x);
  return select(node.flag("upper", true) ? greater_equal(distance, diagonal) : less_equal(distance, diagonal), x, 0);
}

DEFINE_IMPORT(OneHot) {
  const Value values = node.input(2);
  const Size depth = cast(node.input(1), INT32).as_sizes().at(0);
  const int64_t axis = node.integer("axis", -1);
  const Value indices = unsqueeze(from_start(cast(node.input(), INT32), depth), {axis});
  return select(equal(indices, iota(depth, axis, indices.rank())), pick(values, 0, 1), pick(values, 0, 0));
}

}  // namespace opfit::importer
