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

void sketch_search(Sketch& sketch, Op op, const Type& type, int64_t axis, DType indices = DType::INT64) {
  sketch.output(sketch.make(op, {sketch.input(type), sketch.int32(axis)}, {{opt::output_type, indices}}, indices));
}

void sketch_random_search(Sketch& sketch, Random& random, Op op, DType dtype) {
  const int rank = static_cast<int>(random.between(1, 5));
  Shape shape = random.shape(rank);
  const int64_t axis = random.between(-rank, rank - 1);
  shape[shape.axis(axis)] = random.pick<Dim>({1, 2, 7, 21, 128, 129});
  sketch_search(sketch, op, random.type(dtype, shape), axis);
}

void sketch_scatter_back(Sketch& sketch, const Shape& image, const Settings& settings) {
  Tensor* indices = argmax_pool(sketch, {DType::FLOAT32, image}, settings)[1];
  const Dim count = indices->shape().elements();
  indices = sketch.cast(sketch.reshape(indices, {count, 1}), DType::INT32);
  sketch.output(sketch.make(Op::SCATTER_ND,
                            {indices, sketch.input({DType::FLOAT32, {count}}), sketch.int32s({image.elements()})}, {},
                            DType::FLOAT32));
}

Array drawn_from(Random& random, const Shape& shape, std::initializer_list<float> choices) {
  std::vector<float> values(shape.elements());
  for (float& value : values) value = random.pick(choices);
  return floats(shape, values);
}

}  // namespace

TEST_CASE("ARG_MAX and ARG_MIN by pooling find the first extreme") {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    RewriteTrial trial(seed, [](Sketch& sketch, Random& random) {
      const Op op = random.pick({Op::ARG_MAX, Op::ARG_MAX, Op::ARG_MIN});
      sketch_random_search(sketch, random, op, random.pick({DType::FLOAT32, DType::INT8, DType::UINT8}));
    });
    CAPTURE(seed);
    REQUIRE(trial.apply({&transforms::arg_max_by_pooling()}) == 1);
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("ARG_MAX of a vector by pooling becomes a scalar only after the CAST") {
  RewriteTrial trial(1, [](Sketch& sketch, Random&) { sketch_search(sketch, Op::ARG_MAX, {DType::FLOAT32, {9}}, 0); });
  REQUIRE(trial.apply({&transforms::arg_max_by_pooling()}) == 1);
  CHECK(operator_names(trial.after.main()).ends_with("CAST RESHAPE"));
  CHECK(trial.difference() == 0);
}

TEST_CASE("ARG_MIN and ARG_MAX become a plain ARG_MAX") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    RewriteTrial trial(seed, [](Sketch& sketch, Random& random) {
      sketch_random_search(sketch, random, random.pick({Op::ARG_MAX, Op::ARG_MIN}), DType::FLOAT32);
    });
    CAPTURE(seed);
    REQUIRE(trial.apply({&transforms::arg_min_as_arg_max(), &transforms::plain_arg_max()}) == 1);
    trial.apply({&transforms::plain_arg_max()});
    CHECK(trial.apply({&transforms::plain_arg_max()}) == 0);
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("MaxPoolWithArgmax by arithmetic keeps values and positions") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const bool scales = seed % 3 == 0;
    RewriteTrial trial(seed, [&](Sketch& sketch, Random& random) {
      const Shape shape{random.between(1, 3), random.between(1, 9), random.between(1, 9), random.between(1, 4)};
      const bool same = random.coin();
      const Shape sizes{random.between(1, same ? 11 : shape[1]), random.between(1, same ? 5 : shape[2]),
                        random.between(1, 4), random.between(1, 4)};
      Settings settings = pool_window(sizes[0], sizes[1], sizes[2], sizes[3], same ? Padding::SAME : Padding::VALID);
      settings.emplace_back(opt::include_batch_in_index, random.coin());
      const DType dtype = scales ? DType::FLOAT32 : random.pick({DType::FLOAT32, DType::INT8, DType::UINT8});
      const Tensors outputs = argmax_pool(sketch, random.type(dtype, shape), settings);
      sketch.output(random.pick({outputs, {outputs[1]}}));
    });
    const size_t rewrites =
        trial.apply({scales ? &transforms::pool_positions_by_scaling() : &transforms::pool_positions_by_floor()});
    CAPTURE(seed, trial.reason);
    REQUIRE(rewrites == 1);
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("Maxima by arithmetic tell close, huge and infinite values apart, and not the two zeros") {
  const Shape shape{2, 7, 7, 3};
  const auto* pattern = GENERATE(&transforms::arg_max_by_pooling(), &transforms::pool_positions_by_floor(),
                                 &transforms::pool_positions_by_scaling());
  RewriteTrial trial(1, [&](Sketch& sketch, Random&) {
    if (pattern->custom_kind.empty())
      sketch_search(sketch, Op::ARG_MAX, {DType::FLOAT32, shape}, 3);
    else
      sketch.output(argmax_pool(sketch, {DType::FLOAT32, shape}, pool_window(3, 2, 2, 1))[1]);
  });
  REQUIRE(trial.apply({pattern}) == 1);
  const auto agrees_on = [&](std::initializer_list<float> choices) {
    return trial.difference({drawn_from(trial.random, shape, choices)}) == 0;
  };
  CHECK(agrees_on({1, 1 + FLT_EPSILON, 1 - FLT_EPSILON}));
  CHECK(agrees_on({0.0F, -0.0F, -FLT_MIN}));
  CHECK(agrees_on({FLT_MAX, -FLT_MAX, std::nextafter(FLT_MAX, 0.0F)}));
  CHECK(agrees_on({-FLT_MAX}));
  CHECK(agrees_on({-INFINITY}));
  CHECK(agrees_on({-INFINITY, -INFINITY, 3, INFINITY}));
}

TEST_CASE("MaxPoolWithArgmax by arithmetic declines positions that float32 cannot count") {
  RewriteTrial trial(1, [](Sketch& sketch, Random&) {
    sketch.output(argmax_pool(sketch, {DType::FLOAT32, {1, 512, 512, 65}}, pool_window(2, 2, 2, 2)));
  });
  CHECK(trial.apply({&transforms::pool_positions_by_floor()}) == 0);
  CHECK(trial.reason.find("too many for exact float32 indices") != std::string::npos);
}

TEST_CASE("SCATTER_ND through a pooling's indices becomes a mask, if each image has positions of its own") {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    bool is_unpooling = false;
    RewriteTrial trial(seed, [&](Sketch& sketch, Random& random) {
      const Shape window = random.shape(2, 3);
      const Shape pooled = random.shape(4, 3);
      const bool counts_batch = random.coin();
      Settings settings = pool_window(window[0], window[1], window[0], window[1]);
      settings.emplace_back(opt::include_batch_in_index, counts_batch);
      sketch_scatter_back(sketch, {pooled[0], pooled[1] * window[0], pooled[2] * window[1], pooled[3]}, settings);
      is_unpooling = counts_batch || pooled[0] == 1;
    });
    CAPTURE(seed);
    CHECK((trial.apply({seed % 2 == 0 ? &transforms::unpooling_by_floor() : &transforms::unpooling_by_scaling()}) ==
           1) == is_unpooling);
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("SCATTER_ND through overlapping windows stays") {
  RewriteTrial trial(1, [](Sketch& sketch, Random&) {
    sketch_scatter_back(sketch, {1, 6, 6, 2}, pool_window(3, 3, 2, 2));
  });
  CHECK(trial.apply({&transforms::unpooling_by_floor()}) == 0);
}

TEST_CASE("MediaPipe's pooling, and both kinds of MaxUnpooling2D, become arithmetic") {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    const bool by_cell = seed % 4 < 2;
    RewriteTrial trial(seed, [&](Sketch& sketch, Random& random) {
      const Shape window = random.shape(2, 3);
      const Shape pooled = random.shape(4, 3);
      const Type image{DType::FLOAT32, {pooled[0], pooled[1] * window[0], pooled[2] * window[1], pooled[3]}};
      const Settings settings = pool_window(window[0], window[1], window[0], window[1]);
      const Options options("PoolStructOptions", settings);
      const Tensors results =
          by_cell ? sketch.custom(
                        "MaxPoolingWithArgmax2D",
                        options.with({{opt::fused_activation_function, static_cast<Activation>(random.between(0, 3))}}),
                        {sketch.input(image)}, {{}, {}})
                  : argmax_pool(sketch, image, settings);
      Tensor* indices = by_cell ? results[1] : sketch.cast(results[1], DType::INT32);
      sketch.output(sketch.custom("MaxUnpooling2D", options, {sketch.input({DType::FLOAT32, pooled}), indices}, {{}}));
      sketch.output(results);
    });
    const Patterns floors{&transforms::unpooling_by_floor(), &transforms::pool_cells_by_floor()};
    const Patterns scalings{&transforms::unpooling_by_scaling(), &transforms::pool_cells_by_scaling()};
    CAPTURE(seed);
    REQUIRE(trial.apply(seed % 2 == 0 ? floors : scalings) == (by_cell ? 2 : 1));
    CHECK(trial.difference() == 0);
  }
}
