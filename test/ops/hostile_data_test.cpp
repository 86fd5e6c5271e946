#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("an index, axis or size that is fed at run time cannot reach outside a tensor") {
  const int32_t wild = GENERATE(INT32_MIN, -1000, 1000, INT32_MAX);
  CAPTURE(wild);
  const Array data = floats({2, 2}, {1, 2, 3, 4});
  const Array one = int32s({1}, {wild});
  const Array pair = int32s({2}, {0, wild});
  const Array zeros = int32s({2}, {0, 0});
  const auto is_refused = [](SingleOp&& op, const std::vector<Array>& inputs) {
    for (const Array& input : inputs) op.input(input);
    CAPTURE(op.node().op_name());
    // Only running may fail, and not the lack of an operator.
    runtime::Interpreter interpreter(op.model(), {.memory_limit = 2048});
    CHECK_THROWS_AS(interpreter.run(inputs), Error);
  };
  is_refused(SingleOp(Op::GATHER), {data, one});
  is_refused(SingleOp(Op::GATHER_ND), {data, pair});
  is_refused(SingleOp(Op::EMBEDDING_LOOKUP), {one, data});
  is_refused(SingleOp(Op::SCATTER_ND), {int32s({1, 1}, {wild}), floats({1}, {1}), int32s({1}, {4})});
  is_refused(SingleOp(Op::SCATTER_ND), {int32s({1, 1}, {0}), floats({1}, {1}), one});
  is_refused(SingleOp(Op::SLICE), {data, pair, int32s({2}, {1, 1})});
  is_refused(SingleOp(Op::SLICE), {data, zeros, pair});
  is_refused(SingleOp(Op::RESHAPE), {data, int32s({3}, {wild, wild, wild})});
  is_refused(SingleOp(Op::TRANSPOSE), {data, pair});
  is_refused(SingleOp(Op::TILE), {data, int32s({2}, {wild, wild})});
  is_refused(SingleOp(Op::FILL), {int32s({3}, {wild, wild, wild}), floats({}, {1})});
  is_refused(SingleOp(Op::PAD), {data, int32s({2, 2}, {wild, wild, wild, wild})});
  is_refused(SingleOp(Op::MIRROR_PAD), {data, int32s({2, 2}, {0, 0, 0, wild})});
  is_refused(SingleOp(Op::REVERSE_V2), {data, one});
  is_refused(SingleOp(Op::SUM), {data, one});
  is_refused(SingleOp(Op::SEGMENT_SUM), {data, pair});
  is_refused(SingleOp(Op::RESIZE_BILINEAR), {floats({1, 1, 1, 1}, {1}), int32s({2}, {wild, wild})});

  const Options window("PoolStructOptions",
                       {{opt::filter_height, 2}, {opt::filter_width, 2}, {opt::stride_h, 2}, {opt::stride_w, 2}});
  for (const Array& index : {int32s({1, 1, 1, 1}, {wild}), floats({1, 1, 1, 1}, {static_cast<float>(wild)})})
    is_refused(SingleOp("MaxUnpooling2D", window), {floats({1, 1, 1, 1}, {1}), index});
}
