#include "transforms/tiling/tiling.hpp"

#include <map>

#include "ops/inference.hpp"
#include "ops/work.hpp"
#include "runtime/interpreter.hpp"
#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// A random network of the operators that can be tiled, and a few that cannot, in float32 or int8.
class RandomNetwork {
 public:
  RandomNetwork(Sketch& s, Random& r) : s_(s), r_(r), dtype_(r.pick({DType::FLOAT32, DType::INT8})) {
    values_ = {s.input(r.type(dtype_, {r.pick({1, 1, 2}), r.between(6, 30), r.between(3, 12), r.between(1, 6)}))};
    for (int64_t left = r.between(1, 9); left > 0; --left) {
      Tensor* x = r.one_in(5) ? any() : values_.back();
      values_.push_back(x->shape().elements() > 20000 ? pooling(x) : step(x));
    }
    s.output(values_.back());
    for (Tensor* value : values_)
      if (!value->is_exposed() && !value->is_input() && (!value->is_used() || r.one_in(8))) s.output(value);
  }

 private:
  Tensor* any() { return values_[r_.between(0, std::ssize(values_) - 1)]; }
  Result rescaled() {
    return {dtype_, dtype_ == DType::INT8 ? Quantization::per_tensor(0.1F, r_.between(-9, 9)) : Quantization()};
  }

  Tensor* weights(const Shape& shape, int axis) {
    Type type{dtype_, shape};
    for (Dim i = 0; dtype_ == DType::INT8 && i < shape[axis]; ++i)
      type.quant.scales.push_back(static_cast<float>(r_.real(1e-3, 4e-3)));
    type.quant.zero_points.resize(type.quant.scales.size());
    type.quant.axis = axis;
    return s_.constant(r_.array(type));
  }

  Settings window(const Tensor* x, Dim extent) {
    const bool is_valid = r_.one_in(3) && std::min(x->shape()[1], x->shape()[2]) >= extent;
    return {{opt::padding, is_valid ? Padding::VALID : Padding::SAME},
            {opt::stride_h, r_.pick({1, 1, 2, 3})},
            {opt::stride_w, r_.pick({1, 1, 2})}};
  }

  Tensor* convolution(Tensor* x) {
    const Dim height = r_.between(1, 5), width = r_.between(1, 3), dilation = r_.pick({1, 1, 2}), depth = x->shape()[3];
    Settings settings = window(x, (std::max(height, width) - 1) * dilation + 1);
    settings.push_back({opt::dilation_h_factor, dilation});
    if (r_.coin())
      return s_.make(Op::CONV_2D, {x, weights({r_.between(1, 8), height, width, depth}, 0)}, settings, rescaled());
    settings.push_back({opt::depth_multiplier, 1});
    return s_.make(Op::DEPTHWISE_CONV_2D, {x, weights({1, height, width, depth}, 3)}, settings, rescaled());
  }

  Tensor* pooling(Tensor* x) {
    const Dim size = r_.between(1, 4);
    Settings settings = window(x, size);
    settings.insert(settings.end(), {{opt::filter_height, size}, {opt::filter_width, size}});
    return s_.make(r_.pick({Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D}), {x}, settings);
  }

  Tensor* upsampling(Tensor* x) {
    const Shape& from = x->shape();
    const Dim rows = r_.pick({2, 2, 3, 4}), columns = r_.pick({1, 2});
    if (r_.coin())
      return s_.make(r_.pick({Op::RESIZE_BILINEAR, Op::RESIZE_NEAREST_NEIGHBOR}),
                     {x, s_.int32s({rows * from[1], columns * from[2]})}, {{opt::half_pixel_centers, r_.coin()}});
    return s_.make(
        Op::TRANSPOSE_CONV,
        {s_.int32s({from[0], rows * from[1], columns * from[2], 3}), weights({3, r_.between(1, 5), 2, from[3]}, 0), x},
        {{opt::padding, Padding::SAME}, {opt::stride_h, rows}, {opt::stride_w, columns}}, rescaled());
  }

  Tensor* arithmetic(Tensor* x) {
    Tensor* other = any();
    if (other->shape() != x->shape()) {
      Shape shape = x->shape();
      for (Dim& size : shape) size = r_.coin() ? 1 : size;
      other = s_.constant(r_.array(x->type.with_shape(shape)));
    }
    return s_.make(r_.pick({Op::ADD, Op::SUB, Op::MUL}), {x, other}, {}, rescaled());
  }

  Tensor* movement(Tensor* x) {
    const int axis = static_cast<int>(r_.between(1, 3));
    const Dim length = x->shape()[axis], begin = r_.between(0, length / 2);
    Integers paddings(8);
    for (size_t i = 2; i < paddings.size(); ++i) paddings[i] = r_.pick({0, 0, 1, 4});
    switch (r_.between(0, 7)) {
      case 0:
        return s_.make(Op::SLICE, {x, s_.int32s(Shape(4, 0).with(axis, begin)),
                                   s_.int32s(x->shape().with(axis, r_.between(1, length - begin)))});
      case 1:
        return s_.make(Op::STRIDED_SLICE, {x, s_.int32s(Shape(4, 0).with(axis, begin)), s_.int32s(x->shape()),
                                           s_.int32s(Shape(4, 1).with(axis, r_.between(1, 2)))});
      case 2:
        return s_.make(Op::TRANSPOSE, {x, s_.int32s(r_.pick<Integers>({{0, 2, 1, 3}, {0, 3, 1, 2}}))});
      case 3:
        return s_.concatenate({x, x}, axis);
      case 4:
        return s_.make(Op::MEAN, {x, s_.int32s({axis})}, {{opt::keep_dims, true}});
      case 5:
        return s_.reshape(x, {x->shape()[0], x->shape()[1], x->shape()[3], x->shape()[2]}, {});
      default:
        return s_.make(Op::PAD, {x, s_.int32s(paddings, {4, 2})});
    }
  }

  Tensor* step(Tensor* x) {
    const int64_t kind = r_.between(0, 11);
    if (kind == 0 && x->shape()[3] % 2 == 0) {
      const Tensors halves = s_.make_all(Op::SPLIT, {s_.int32(3), x}, {{opt::num_splits, 2}}, {{}, {}});
      values_.push_back(halves[0]);
      return halves[1];
    }
    return kind < 4   ? convolution(x)
           : kind < 6 ? arithmetic(x)
           : kind < 7 ? pooling(x)
           : kind < 8 ? upsampling(x)
                      : movement(x);
  }

  Sketch& s_;
  Random& r_;
  DType dtype_;
  Tensors values_;
};

void build_network(Sketch& s, Random& r) { const RandomNetwork network(s, r); }

// Regions of any length along any axis, whether or not they save memory.
transforms::Tiling random_tiling(const Graph& graph, Random& r) {
  transforms::Tiling tiling;
  std::map<const Tensor*, int> computed;
  size_t position = 0;
  for (const Node& node : graph.nodes()) {
    if (r.one_in(10)) computed.clear();
    std::vector<int> all, agreeing;
    for (const auto& axis : transforms::tileable_axes(node)) {
      if (!axis) continue;
      bool agrees = !computed.empty();
      for (size_t i = 0; i < node.inputs().size(); ++i)
        agrees &= !computed.contains(node.inputs()[i]) || computed[node.inputs()[i]] == axis->input_axes[i];
      all.insert(all.end(), axis->axis == 1 ? 4 : 1, axis->axis);
      if (agrees) agreeing.push_back(axis->axis);
    }
    if (agreeing.empty()) computed.clear();
    if (const std::vector<int>& axes = agreeing.empty() ? all : agreeing; !axes.empty()) {
      if (agreeing.empty())
        tiling.push_back({position, {}, {r.pick({2, 3, 5, 14}), r.coin(), r.pick({1.0, 3.0, 0.4})}});
      const int axis = tiling.back().axes.emplace_back(axes[r.between(0, std::ssize(axes) - 1)]);
      for (const Tensor* output : node.outputs()) computed[output] = axis;
    }
    ++position;
  }
  return tiling;
}

double macs_of(const Model& model) {
  double macs = 0;
  for (const Node& node : model.main().nodes()) macs += ops::cost_of(node).macs;
  return macs;
}

}  // namespace

TEST_CASE("a graph in tiles gives the same bytes") {
  size_t tiled_nodes = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    RewriteTrial trial(seed, build_network);
    const transforms::Tiling tiling = random_tiling(trial.after.main(), trial.random);
    for (const transforms::TiledRegion& region : tiling) tiled_nodes += region.axes.size();
    Rewriter rewriter(trial.after.main(), 0, trial.rewrites);
    REQUIRE_NOTHROW(apply_tiling(rewriter, tiling, {16, 4}));
    REQUIRE_NOTHROW(ops::verify(trial.after));
    const std::vector<Array> inputs{trial.random.array(trial.before.main().inputs()[0]->type)};
    const ops::RunSettings reference{.isa = kernels::Isa::scalar};
    REQUIRE(runtime::Interpreter(trial.after, reference).run(inputs) ==
            runtime::Interpreter(trial.before, reference).run(inputs));
  }
  CHECK(tiled_nodes > 4000);
}

TEST_CASE("tiles carry rows over, so padded layers compute nothing twice") {
  RewriteTrial trial(0, [](Sketch& s, Random& r) {
    Tensor* x = s.input({DType::FLOAT32, {1, 24, 8, 2}});
    for (const int stride : {1, 2, 1})
      x = s.make(Op::CONV_2D, {x, s.constant(r.array({DType::FLOAT32, {2, 3, 3, 2}}))},
                 {{opt::padding, Padding::SAME}, {opt::stride_h, stride}, {opt::stride_w, 1}});
    s.output(x);
  });
  Rewriter rewriter(trial.after.main(), 0, trial.rewrites);
  transforms::apply_tiling(rewriter, {{0, {1, 1, 1}, {4}}}, {16, 10});
  CHECK(trial.after.operator_count() > 30);
  CHECK(macs_of(trial.after) == macs_of(trial.before));
}
