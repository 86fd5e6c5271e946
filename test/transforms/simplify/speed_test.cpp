#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/cleanup.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Tensor* fed_floats(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

// The operators after the simplifier, which must keep the results.
std::string simplified_operators(const RewriteTrial::Build& build) {
  RewriteTrial trial(1, build);
  PassContext context(trial.after, {});
  transforms::clean_up_model(context, {.whole_graph = true, .optimizes = true});
  trial.rewrites = context.log.rewrites;
  CHECK(trial.difference() < 1e-3);
  return operator_names(trial.after.main());
}

Tensor* dense(Sketch& s, Tensor* x, Tensor* weights) {
  return s.make(Op::FULLY_CONNECTED, {x, weights, nullptr}, {{opt::keep_num_dims, true}});
}

}  // namespace

TEST_CASE("grouped-query attention neither repeats, scales nor transposes its keys") {
  CHECK(simplified_operators([](Sketch& s, Random&) {
          Tensor* keys = s.make(Op::BROADCAST_TO, {fed_floats(s, {2, 1, 7, 4}), s.int32s({2, 3, 7, 4})});
          keys = s.transpose(s.mul(s.reshape(keys, {1, 6, 7, 4}), s.scalar(0.5F)), {0, 1, 3, 2});
          s.output(s.make(Op::BATCH_MATMUL, {fed_floats(s, {6, 1, 4}), s.reshape(keys, {6, 4, 7})}));
        }) == "MUL RESHAPE RESHAPE BATCH_MATMUL RESHAPE");
}

TEST_CASE("keys that are tiled whole, and not head by head, stay repeated") {
  CHECK(simplified_operators([](Sketch& s, Random&) {
          Tensor* keys = s.make(Op::TILE, {fed_floats(s, {2, 4, 7}), s.int32s({3, 1, 1})});
          s.output(s.make(Op::BATCH_MATMUL, {fed_floats(s, {6, 1, 4}), keys}));
        }) == "TILE BATCH_MATMUL");
}

TEST_CASE("a slice moves ahead of the work that it discards, but not through an axis that is mixed") {
  const auto last_token = [](int axis) {
    return simplified_operators([=](Sketch& s, Random& r) {
      Tensor* x = s.make(Op::SOFTMAX, {fed_floats(s, {1, 6, 8})}, {{opt::beta, 1.0F}});
      x = dense(s, s.add(x, fed_floats(s, {8})), s.constant(r.array({DType::FLOAT32, {6, 8}})));
      s.output(s.slice(x, axis, 5, 1));
    });
  };
  CHECK(last_token(1) == "SLICE SOFTMAX ADD FULLY_CONNECTED");
  CHECK(last_token(2) == "SOFTMAX ADD FULLY_CONNECTED SLICE");
}

TEST_CASE("an average moves ahead of a 1x1 convolution, unless that has an activation") {
  const auto pooled = [](Activation activation) {
    return simplified_operators([=](Sketch& s, Random& r) {
      Tensor* x = s.make(Op::CONV_2D,
                         {fed_floats(s, {1, 4, 4, 3}), s.constant(r.array({DType::FLOAT32, {5, 1, 1, 3}})),
                          s.constant(r.array({DType::FLOAT32, {5}}))},
                         {{opt::stride_h, 1}, {opt::stride_w, 1}, {opt::fused_activation_function, activation}});
      s.output(s.make(Op::MEAN, {x, s.int32s({1, 2})}, {{opt::keep_dims, true}}));
    });
  };
  CHECK(pooled(Activation::NONE) == "MEAN CONV_2D");
  CHECK(pooled(Activation::RELU) == "CONV_2D MEAN");
}

TEST_CASE("channels that repeat one pixel are convolved once, unless the filter is wider or the image is more") {
  const auto pooled = [](bool is_first, Dim side, Dim filter_side) {
    return simplified_operators([=](Sketch& s, Random& r) {
      Tensor* repeated = s.make(Op::RESIZE_BILINEAR, {fed_floats(s, {2, side, 1, 3}), s.int32s({4, 5})});
      Tensor* x = fed_floats(s, {2, 4, 5, 2});
      s.output(s.make(Op::CONV_2D,
                      {s.concatenate(is_first ? Tensors{repeated, x} : Tensors{x, x, repeated}, 3),
                       s.constant(r.array({DType::FLOAT32, {6, filter_side, 1, is_first ? 5 : 7}})),
                       s.constant(r.array({DType::FLOAT32, {6}}))},
                      {{opt::padding, Padding::SAME},
                       {opt::stride_h, 1},
                       {opt::stride_w, 1},
                       {opt::fused_activation_function, Activation::RELU}}));
    });
  };
  CHECK(pooled(true, 1, 1) == "CONV_2D CONV_2D ADD");
  CHECK(pooled(false, 1, 1) == "CONV_2D CONCATENATION CONV_2D ADD");
  CHECK(pooled(true, 2, 1) == "RESIZE_BILINEAR CONCATENATION CONV_2D");
  CHECK(pooled(true, 1, 3) == "RESIZE_BILINEAR CONCATENATION CONV_2D");
}

TEST_CASE("layers that share their weights become one, if they read all rows of a tensor") {
  const auto layers = [](Dim steps) {
    const std::string names = simplified_operators([=](Sketch& s, Random& r) {
      Tensor *x = fed_floats(s, {4, 1, 8}), *weights = s.constant(r.array({DType::FLOAT32, {6, 8}}));
      for (Dim i = 0; i < steps; ++i) s.output(dense(s, s.reshape(s.slice(x, 0, i, 1), {1, 8}), weights));
    });
    return std::ranges::count(names, 'F');
  };
  CHECK(layers(4) == 1);
  CHECK(layers(3) == 3);
}
