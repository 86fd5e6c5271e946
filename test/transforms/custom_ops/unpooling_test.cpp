#include <cfloat>
#include <cmath>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"
#include "transforms/patterns.hpp"
#include "transforms/pool_sketches.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Settings random_pool_window(Random& random) {
  const Shape sizes = random.shape(4, 3);
  return pool_window(sizes[0], sizes[1], sizes[2], sizes[3], random.pick({Padding::SAME, Padding::VALID}));
}

Options pool_struct(const Settings& window) { return {"PoolStructOptions", window}; }

Tensors cell_pooling(Sketch& sketch, Random& random, Tensor* x, const Settings& window) {
  const Options options =
      pool_struct(window).with({{opt::fused_activation_function, static_cast<Activation>(random.between(0, 3))}});
  return sketch.custom("MaxPoolingWithArgmax2D", options, {x}, {{}, {}});
}

Tensor* unpooling(Sketch& sketch, Tensor* values, Tensor* indices, const Settings& window) {
  return sketch.custom("MaxUnpooling2D", pool_struct(window), {values, indices}, {{}})[0];
}

// MediaPipe's pair or TensorFlow's. Other values are unpooled than were pooled, so that a wrong tie shows.
void pool_and_unpool(Sketch& sketch, Random& random, const Shape& shape, const Settings& window, bool by_cell) {
  Tensor* x = sketch.input({DType::FLOAT32, shape});
  const Tensors pooled = by_cell ? cell_pooling(sketch, random, x, window)
                                 : sketch.custom("MaxPoolWithArgmax", Options("ArgmaxPoolOptions", window), {x},
                                                 {{}, random.pick({DType::INT32, DType::INT64})});
  Tensor* indices = by_cell ? pooled[1] : sketch.cast(pooled[1], DType::INT32);
  sketch.output(unpooling(sketch, sketch.input({DType::FLOAT32, open_shape(indices)}), indices, window));
  if (random.coin()) sketch.output(pooled[0]);
}

bool makes(const RewriteTrial& trial, std::string_view name) {
  return operator_names(trial.after.main()).find(name) != std::string::npos;
}

}  // namespace

TEST_CASE("MaxPoolingWithArgmax2D becomes builtins with the same results, for infinities and NaN too") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, [](Sketch& sketch, Random& random) {
      const Shape shape{random.pick<Dim>({1, 2, dynamic_dim}), random.between(3, 8), random.between(3, 8), 3};
      Tensor* x = sketch.input({DType::FLOAT32, shape});
      const Tensors outputs = cell_pooling(sketch, random, x, random_pool_window(random));
      sketch.output(random.pick({outputs, outputs, {outputs[0]}, {outputs[1]}}));
    });
    const size_t rewrites = trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason);
    REQUIRE(rewrites == 1);
    CHECK(trial.difference() == 0);
    const Shape& shape = trial.before.main().inputs()[0]->shape();
    std::vector<float> rare(shape.elements());
    for (float& value : rare) value = trial.random.pick({-INFINITY, -INFINITY, -FLT_MAX, NAN, FLT_MAX, INFINITY});
    CHECK(trial.difference({floats(shape, rare)}) == 0);
  }
}

TEST_CASE("MaxUnpooling2D becomes builtins with the same results, also where targets repeat") {
  const bool by_cell = GENERATE(false, true);
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RewriteTrial trial(seed, [&](Sketch& sketch, Random& random) {
      Tensor* values = sketch.input({DType::FLOAT32, random.shape(4, 4)});
      Tensor* indices = sketch.input({by_cell ? DType::FLOAT32 : DType::INT32, values->shape()});
      sketch.output(unpooling(sketch, values, indices, random_pool_window(random)));
    });
    const size_t rewrites = trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, by_cell, trial.reason);
    REQUIRE(rewrites == 1);
    const Node& node = trial.before.main().nodes().front();
    const Dim count = by_cell ? node.options[opt::filter_height] * node.options[opt::filter_width]
                              : node.output()->shape().elements(1, 4);
    const Shape& shape = node.input()->shape();
    std::vector<int32_t> whole(shape.elements());
    for (int32_t& index : whole) index = static_cast<int32_t>(trial.random.between(0, count - 1));
    std::vector<float> fractional(whole.begin(), whole.end());
    for (float& index : fractional) index += trial.random.pick({0.0F, 0.1F, 0.9F});
    CHECK(trial.difference({trial.random.array(node.input()->type),
                            by_cell ? floats(shape, fractional) : int32s(shape, whole)}) == 0);
  }
}

TEST_CASE("A pooling that tiles the image and its unpooling become float operators") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, [](Sketch& sketch, Random& random) {
      const Shape sizes = random.shape(5, 3);
      const Shape shape{random.pick<Dim>({1, 2, dynamic_dim}), sizes[0] * sizes[2], sizes[1] * sizes[3], sizes[4]};
      pool_and_unpool(sketch, random, shape, pool_window(sizes[0], sizes[1], sizes[0], sizes[1]), random.coin());
    });
    trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason, operator_names(trial.after.main()));
    REQUIRE(makes(trial, "CEIL"));
    for (const Node& node : trial.after.main().nodes())
      CHECK((node.op != Op::CUSTOM && node.output()->dtype() == DType::FLOAT32));
    CHECK(trial.difference() == 0);
    const Tensors& inputs = trial.before.main().inputs();
    std::vector<float> extremes(inputs[0]->shape().elements());
    for (float& value : extremes)
      value = trial.random.pick({-FLT_MAX, -FLT_MAX, 0.0F, FLT_MIN, 1.0F, 1 + FLT_EPSILON, FLT_MAX});
    CHECK(trial.difference({floats(inputs[0]->shape(), extremes), trial.random.array(inputs[1]->type)}) == 0);
  }
}

TEST_CASE("Any other pooling and its unpooling become builtins with the same results") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, [](Sketch& sketch, Random& random) {
      const Settings window = random_pool_window(random);
      const bool by_cell = random.coin();
      Shape shape{random.between(1, 2), random.between(3, 8), random.between(3, 8), random.between(1, 3)};
      // TensorFlow's indices must fit the unpooled image, which is smaller if VALID leaves a remainder.
      if (const Options options = pool_struct(window); !by_cell && options[opt::padding] == Padding::VALID) {
        shape[1] -= (shape[1] - options[opt::filter_height]) % options[opt::stride_h];
        shape[2] -= (shape[2] - options[opt::filter_width]) % options[opt::stride_w];
      }
      pool_and_unpool(sketch, random, shape, window, by_cell);
    });
    trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason, operator_names(trial.after.main()));
    REQUIRE(!makes(trial, "Max"));
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("MediaPipe's pooling numbers the padding, and its unpooling keeps the last value") {
  const auto pooled = SingleOp("MaxPoolingWithArgmax2D", pool_struct(pool_window(1, 3, 1, 1)))
                          .input(floats({1, 1, 3, 1}, {5, 5, 7}))
                          .output(DType::FLOAT32)
                          .output(DType::FLOAT32)
                          .run_all();
  CHECK(pooled[0].reals() == Reals{5, 7, 7});
  CHECK(pooled[1].reals() == Reals{1.1F, 2.1F, 1.1F});

  const auto unpool = [](const Array& indices) {
    return SingleOp("MaxUnpooling2D", pool_struct(pool_window(1, 2, 1, 1, Padding::VALID)))
        .input(floats({1, 1, 2, 1}, {3, 4}))
        .input(indices)
        .run()
        .reals();
  };
  CHECK(unpool(floats({1, 1, 2, 1}, {1.1F, 0.1F})) == Reals{0, 4, 0, 0});
  CHECK(unpool(int32s({1, 1, 2, 1}, {2, 2})) == Reals{0, 0, 4});
  for (const float index : {-1.0F, 2.0F, 1e30F, NAN}) CHECK_THROWS_AS(unpool(floats({1, 1, 2, 1}, {0, index})), Error);
  for (const int32_t index : {-1, 3}) CHECK_THROWS_AS(unpool(int32s({1, 1, 2, 1}, {0, index})), Error);
  CHECK_THROWS_AS(unpool(int32s({1, 1, 1, 1}, {0})), Error);
}
