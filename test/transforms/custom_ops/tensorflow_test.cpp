#include <cmath>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;
using enum fb::TensorType;

namespace {

void check_becomes(std::string_view last_operator, double tolerance, const RewriteTrial::Build& build) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RewriteTrial trial(seed, build);
    const size_t rewrites = trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason, operator_names(trial.after.main()));
    REQUIRE(rewrites == 1);
    CHECK(operator_names(trial.after.main()).ends_with(last_operator));
    CHECK(trial.difference() <= tolerance);
  }
}

// Two shapes that broadcast against each other.
std::pair<Shape, Shape> broadcasting_shapes(Random& random, int highest_rank) {
  Shape a = random.shape(static_cast<int>(random.between(0, highest_rank)), 3);
  if (!a.empty() && random.coin()) a[0] = dynamic_dim;
  Shape b(a.begin() + random.between(0, a.rank()), a.end());
  for (Dim& size : b) size = random.coin() ? size : 1;
  return random.coin() ? std::pair(a, b) : std::pair(b, a);
}

void random_product(Sketch& sketch, Random& random, std::string_view kind, bool by_constant) {
  auto [left, right] = broadcasting_shapes(random, kind == "MatMul" ? 0 : 3);
  const Dim rows = random.pick<Dim>({1, 4, dynamic_dim}), depth = random.between(1, 6), columns = random.between(1, 5);
  const bool adj_x = random.coin(), adj_y = random.coin();
  left.insert(left.end(), {adj_x ? depth : rows, adj_x ? rows : depth});
  right.insert(right.end(), {adj_y ? columns : depth, adj_y ? depth : columns});
  const Tensors inputs{sketch.input({FLOAT32, left}),
                       by_constant ? sketch.constant(random.array({FLOAT32, right})) : sketch.input({FLOAT32, right})};
  sketch.output(
      sketch.custom(kind, Options("MatrixProductOptions", {{opt::adj_x, adj_x}, {opt::adj_y, adj_y}}), inputs, {{}}));
}

std::string reason_to_stay(std::string_view kind, const Options& options, const Type& type) {
  RewriteTrial trial(1, [&](Sketch& sketch, Random&) {
    sketch.output(sketch.custom(kind, options, {sketch.input(type), sketch.input(type)}, {{}}));
  });
  CHECK(trial.apply(transforms::custom_operator_patterns()) == 0);
  return trial.reason;
}

}  // namespace

TEST_CASE("AddV2 becomes ADD") {
  check_becomes("ADD", 0, [](Sketch& sketch, Random& random) {
    const DType dtype = random.pick({FLOAT32, INT16, INT32, INT64});
    const auto [a, b] = broadcasting_shapes(random, 6);
    sketch.output(sketch.custom("AddV2", {}, {sketch.input({dtype, a}), sketch.input({dtype, b})}, {{}}));
  });
}

TEST_CASE("AddV2 keeps infinities") {
  const Array sum = SingleOp("AddV2", {}).input(floats({2}, {-INFINITY, 3e38F})).input(floats({}, {3e38F})).run();
  CHECK(sum.reals() == Reals{-INFINITY, INFINITY});
}

TEST_CASE("TensorFlow's matrix products become builtins") {
  check_becomes("FULLY_CONNECTED", 1e-4, [](Sketch& s, Random& r) { random_product(s, r, "MatMul", true); });
  check_becomes("BATCH_MATMUL", 0, [](Sketch& s, Random& r) { random_product(s, r, "MatMul", false); });
  check_becomes("BATCH_MATMUL", 0, [](Sketch& s, Random& r) { random_product(s, r, "BatchMatMulV2", false); });
}

TEST_CASE("SplitV becomes SPLIT_V") {
  check_becomes("SPLIT_V", 0, [](Sketch& sketch, Random& random) {
    const Shape shape = random.shape(static_cast<int>(random.between(1, 5)));
    const int axis = static_cast<int>(random.between(0, shape.rank() - 1));
    const Dim first = random.between(0, shape[axis]);
    Tensor* sizes = sketch.int32s({first, random.pick<Dim>({-1, shape[axis] - first})});
    const Tensors inputs{sketch.input(random.type(random.pick({FLOAT32, INT8, INT16, INT64}), shape)),
                         sketch.cast(sizes, random.pick({INT32, INT64})),
                         sketch.int32(random.pick({axis, axis - shape.rank()}))};
    sketch.output(sketch.custom("SplitV", Options("SplitBySizesOptions", {{opt::num_splits, 2}}), inputs, {{}, {}}));
  });
}

TEST_CASE("SplitV becomes SPLIT_V along a dynamic axis") {
  RewriteTrial trial(1, [](Sketch& sketch, Random&) {
    const Tensors inputs{sketch.input({FLOAT32, {dynamic_dim}}), sketch.int32s({2, -1}), sketch.int32(0)};
    sketch.output(sketch.custom("SplitV", Options("SplitBySizesOptions", {{opt::num_splits, 2}}), inputs,
                                {Result().shaped({2}), Result().shaped({dynamic_dim})}));
  });
  REQUIRE(trial.apply(transforms::custom_operator_patterns()) == 1);
  CHECK(trial.difference({floats({5}, {1, 2, 3, 4, 5})}) == 0);
}

TEST_CASE("TensorFlow's operators stay where LiteRT's builtins would not run") {
  const Options product("MatrixProductOptions", {});
  CHECK(reason_to_stay("AddV2", {}, {INT8, {2}}) == "ADD does not take plain int8");
  CHECK(reason_to_stay("AddV2", {}, {FLOAT64, {2}}) == "ADD does not take plain float64");
  CHECK(reason_to_stay("MatMul", product, {INT32, {2, 2}}) == "BATCH_MATMUL does not take plain int32");
}
