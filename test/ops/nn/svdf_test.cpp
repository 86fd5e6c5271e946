#include "runtime/interpreter.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// One unit of two filters that remember two steps. For an input [a, b] the filters give a + 2b and b - a.
SingleOp& build_svdf(SingleOp& op, const Array& x, DType weights, DType time, const Type& state) {
  const auto matrix = [](DType dtype, const Integers& values) {
    return dtype == DType::FLOAT32 ? Array::of_integers({dtype, {2, 2}}, values)
                                   : quantized(dtype, {2, 2}, 1, 0, values);
  };
  const Array bias = x.type.dtype == DType::FLOAT32 ? floats({1}, {3}) : quantized(DType::INT32, {1}, 1, 0, {3});
  return op.input(x)
      .constant(matrix(weights, {1, 2, -1, 1}))
      .constant(matrix(time, {2, 1, -1, 3}))
      .constant(bias)
      .variable(state);
}

Reals svdf_series(const Array& x, DType weights, DType time, const Type& state) {
  SingleOp op(Op::SVDF, {{opt::rank, 2}});
  runtime::Interpreter interpreter(build_svdf(op, x, weights, time, state).model());
  Reals series;
  for (int run = 0; run < 3; ++run) series.push_back(interpreter.run({x}).at(0).real());
  return series;
}

}  // namespace

// The filters give 5 and 1. The first run has 3 + 5 + 3 * 1, and later ones add 2 * 5 - 1.
TEST_CASE("SVDF weighs the steps that it remembers") {
  const Type reals{DType::FLOAT32, {1, 4}};
  const Array x = floats({1, 2}, {1, 2});
  CHECK(svdf_series(x, DType::FLOAT32, DType::FLOAT32, reals) == Reals{11, 20, 20});
  // The input is rounded to 64 and 127 steps of 2/127.
  CHECK(largest_difference(svdf_series(x, DType::INT8, DType::INT8, reals),
                           {11 - 2 / 127.0, 20 + 1 / 127.0, 20 + 1 / 127.0}) < 1e-5);

  const Array bytes = quantized(DType::INT8, {1, 2}, 1, -4, {-3, -2});
  CHECK(svdf_series(bytes, DType::INT8, DType::INT16, {DType::INT16, {1, 4}, Quantization::per_tensor(1, 0)}) ==
        Reals{7, 16, 16});
  CHECK(svdf_series(bytes, DType::INT8, DType::INT8, {DType::INT8, {1, 4}, Quantization::per_tensor(1, 9)}) ==
        Reals{7, 16, 16});
}

TEST_CASE("SVDF refuses a rank or a state that does not suit its weights") {
  const auto run = [](int rank, Dim state_size) {
    SingleOp op(Op::SVDF, {{opt::rank, rank}});
    return build_svdf(op, floats({1, 2}, {1, 2}), DType::FLOAT32, DType::FLOAT32, {DType::FLOAT32, {1, state_size}})
        .run();
  };
  CHECK_FAILS_WITH(run(0, 4), "the rank is 0");
  CHECK_FAILS_WITH(run(2, 3), "the state has shape [1,3]");
}
