#include "runtime/interpreter.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("a convolution takes in the PAD before it and the RELU after it, with the same results") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const DType dtype = random.pick({DType::FLOAT32, DType::INT8, DType::UINT8});
    const bool is_float = dtype == DType::FLOAT32;
    const Type input =
        random.type(dtype, {random.between(1, 2), random.between(5, 12), random.between(5, 12), random.between(1, 9)});
    rewrite::Integers amounts(8);
    for (size_t i = 2; i < 6; ++i) amounts[i] = random.between(0, 4);
    Tensor* padded = sketch.make(Op::PAD, {sketch.input(input), sketch.int32s(amounts, {4, 2})});

    Type filter = random.type(dtype, {1, random.between(1, 3), random.between(1, 3), input.shape[3]});
    if (dtype == DType::INT8) filter.quant.zero_points = {0};
    const Settings settings{{"padding", random.pick({Padding::SAME, Padding::VALID})},
                            {"stride_h", random.between(1, 3)},
                            {"stride_w", random.between(1, 3)},
                            {"dilation_w_factor", random.between(1, 2)}};
    Tensor* y =
        sketch.make(random.pick({Op::CONV_2D, Op::DEPTHWISE_CONV_2D}), {padded, sketch.constant(random.array(filter))},
                    settings, {dtype, is_float ? Quantization() : Quantization::per_tensor(2, 60)});
    sketch.output(sketch.make(random.pick({Op::RELU, Op::RELU6}), {y}));

    const std::vector<Array> inputs{random.array(input)};
    size_t steps = 0;
    const Array fused = runtime::Interpreter(model).run(inputs, [&](const runtime::FinishedStep&) { ++steps; })[0];
    CAPTURE(seed);
    CHECK(steps == (is_float ? 1 : 2));
    CHECK(fused.reals() == runtime::Interpreter(model, {.fuses = false}).run(inputs)[0].reals());
  }
}
