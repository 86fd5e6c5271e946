// A small graph for each pattern that no other suite compares with its original.
#include <algorithm>

#include "support/catch.hpp"
#include "support/layers.hpp"
#include "support/target_trial.hpp"
#include "targets/all_patterns.hpp"

using namespace opfit;
using namespace opfit::test;

namespace examples {
namespace {

using enum fb::TensorType;
using Build = std::function<Tensor*(Sketch&, Random&)>;
using Rewriting = std::function<void(RewriteTrial&)>;

// The pattern must apply, and the result must be within `tolerance` of the original's, which must not be uniform.
void check_rewriting(std::string_view pattern, double tolerance, const Build& build, const Rewriting& rewrite) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(pattern, seed);
    RewriteTrial trial(seed, [&](Sketch& s, Random& r) { s.output(build(s, r)); });
    rewrite(trial);
    CAPTURE(trial.reason, operator_names(trial.after.main()));
    REQUIRE(trial.used(pattern));
    CHECK(trial.difference() <= tolerance);
    std::vector<Array> inputs;
    for (const Tensor* input : trial.before.main().inputs()) inputs.push_back(trial.random.array(input->type));
    const auto [least, most] = std::ranges::minmax(trial.run_both(inputs).first[0].reals());
    CHECK(most - least > 10 * tolerance);
  }
}

// Offers the graph to this pattern alone. Two lists may each have one of the name.
void check_alone(std::string_view name, double tolerance, const Build& build) {
  Patterns named = all_patterns();
  std::erase_if(named, [&](const Pattern* pattern) { return pattern->name != name; });
  REQUIRE(!named.empty());
  for (const Pattern* pattern : named)
    check_rewriting(name, tolerance, build, [&](RewriteTrial& trial) { trial.apply({pattern}); });
}

// For the patterns that need the whole model.
void check_in_conversion(std::string_view name, double tolerance, const TransformOptions& options, const Build& build) {
  check_rewriting(name, tolerance, build,
                  [&](RewriteTrial& trial) { trial.rewrites = transform(trial.after, options).rewrites; });
}

Tensor* fed(Sketch& s, Shape shape, DType dtype = FLOAT32) { return s.input({dtype, std::move(shape)}); }
Type scaled(DType dtype, Shape shape, float scale, int64_t zero_point = 0) {
  return {dtype, std::move(shape), Quantization::per_tensor(scale, zero_point)};
}
Tensor* stored(Sketch& s, Random& r, const Type& type) { return s.constant(r.array(type)); }

// Indices below `count` that are computed during the run.
Tensor* indices_below(Sketch& s, Dim count, const Shape& shape) {
  return s.arg_max(fed(s, shape.with_inserted(shape.rank(), count)), shape.rank());
}

Tensor* variable(Sketch& s, const Type& type) {
  Tensor* tensor = s.constant({type});
  tensor->is_variable = true;
  return tensor;
}

Settings any_strides(Random& r, Padding padding) {
  return {{opt::padding, padding}, {opt::stride_h, r.between(1, 2)}, {opt::stride_w, r.between(1, 3)}};
}

// Floats that int8 holds exactly, so that a dynamic-range operator's rounding of them loses nothing.
Tensor* whole_steps(Sketch& s, Dim rows, Dim depth) {
  Tensor* steps = s.cast(s.cast(s.mul(fed(s, {rows, depth - 1}), s.scalar(30)), INT32), FLOAT32);
  return s.concatenate({steps, s.floats(std::vector<float>(rows, 127), {rows, 1})}, 1);
}

// A TensorFlow operator with a random window over `axes` spatial axes. Without a filter it is a pooling.
Build windowed(std::string_view kind, int axes, const Shape& filter = {}) {
  return [=](Sketch& s, Random& r) {
    const Shape image = Shape(Integers(axes, 6)).with_inserted(0, 2).with_inserted(axes + 1, 3);
    Tensors inputs{fed(s, image)};
    if (!filter.empty()) inputs.push_back(random_weights(s, r, filter));
    const Options window("TensorFlowWindowOptions", {{opt::padding, r.pick({Padding::SAME, Padding::VALID})},
                                                     {opt::sizes, Integers(r.shape(axes, 3))},
                                                     {opt::strides, Integers(r.shape(axes, 2))},
                                                     {opt::dilations, Integers(axes, 1)}});
    return s.custom(kind, window, inputs, {{}})[0];
  };
}

// A TensorFlow operator of two inputs that computes what a builtin does.
Build equivalent_to(Op op, const std::string& name, DType dtype) {
  return [=](Sketch& s, Random&) {
    const CustomOperator custom{
        .name = name, .kind = std::string(equivalent_kind), .equivalent = op, .equivalent_inputs = 2};
    return s.make_all({.op = Op::CUSTOM, .custom = std::make_shared<CustomOperator>(custom)},
                      {fed(s, {2, 1, 2, 3, 4}, dtype), fed(s, {3, 1}, dtype)}, {{}})[0];
  };
}

// Adds a subgraph of one operator, on a vector of 6.
void add_branch(Sketch& s, Op op) {
  Sketch branch = s.subgraph();
  branch.output(branch.make(op, {fed(branch, {6})}));
}

Tensor* abs_or_neg(Sketch& s, Tensor* condition, Tensor* x) {
  add_branch(s, Op::ABS);
  add_branch(s, Op::NEG);
  return s.make(Op::IF, {condition, x}, {{opt::then_subgraph_index, 1}, {opt::else_subgraph_index, 2}},
                Result(FLOAT32).shaped({6}));
}

Tensor* svdf(Sketch& s, Random& r, const Type& features, const Type& time) {
  return s.make(
      Op::SVDF,
      {whole_steps(s, 2, 5), stored(s, r, features), stored(s, r, time), nullptr, variable(s, {FLOAT32, {2, 18}})},
      {{opt::rank, 2}});
}

}  // namespace

TEST_CASE("a branch and a suppression become operators of fixed size") {
  check_alone("branches-by-select", 0,
              [](Sketch& s, Random&) { return abs_or_neg(s, fed(s, {1}, BOOL), fed(s, {6})); });
  check_alone("average-as-depthwise", 1e-5, [](Sketch& s, Random& r) {
    return s.make(Op::AVERAGE_POOL_2D, {fed(s, {2, r.between(4, 7), 6, 3})},
                  {{opt::padding, r.pick({Padding::SAME, Padding::VALID})},
                   {opt::filter_height, r.between(1, 4)},
                   {opt::filter_width, r.between(1, 4)},
                   {opt::stride_h, r.between(1, 3)},
                   {opt::stride_w, r.between(1, 3)}});
  });
  check_alone("suppression-by-arg-max", 0, [](Sketch& s, Random&) {
    Tensor* distinct = s.floats({.01F, .02F, .03F, .04F, .05F, .06F, .07F, .08F, .09F, .10F, .11F, .12F}, {12});
    const Tensors inputs{fed(s, {12, 4}), s.add(fed(s, {12}), distinct), s.int32(10), s.scalar(0.2F), s.scalar(-0.3F)};
    return s.make_all(Op::NON_MAX_SUPPRESSION_V4, inputs, {}, {INT32, INT32}).front();
  });
}

TEST_CASE("TensorFlow's windows, resizing and functions become builtins with the same results") {
  check_alone("max-pool", 0, windowed("MaxPool", 2));
  check_alone("max-pool-3d", 0, windowed("MaxPool3D", 3));
  check_alone("avg-pool", 1e-5, windowed("AvgPool", 2));
  check_alone("avg-pool-3d", 1e-5, windowed("AvgPool3D", 3));
  check_alone("conv-2d", 1e-5, windowed("Conv2D", 2, {2, 3, 3, 4}));
  check_alone("conv-3d", 1e-5, windowed("Conv3D", 3, {2, 3, 1, 3, 4}));
  check_alone("depthwise-conv-2d", 1e-5, windowed("DepthwiseConv2dNative", 2, {2, 3, 3, 2}));
  check_alone("image-patches", 0, windowed("ExtractImagePatches", 2));
  check_alone("dilation-2d", 0, windowed("Dilation2D", 2, {2, 3, 3}));
  check_alone("builtin-twin", 0, equivalent_to(Op::SUB, "Sub", INT32));
  check_alone("clamping-twin", 0, equivalent_to(Op::SUB, "Sub", FLOAT32));
  check_alone("resize-bicubic", 1e-5, [](Sketch& s, Random& r) {
    const Options options("ResizeBilinearOptions", {{opt::half_pixel_centers, r.coin()}});
    return s.custom("ResizeBicubic", options, {fed(s, {2, 4, 5, 3}), s.int32s(r.shape(2, 9))}, {{}})[0];
  });
  check_alone("crop-and-resize", 1e-5, [](Sketch& s, Random& r) {
    const Options options("CropOptions", {{opt::nearest, r.coin()}, {opt::extrapolation_value, 7.F}});
    Tensor* boxes = s.add(s.mul(fed(s, {6, 4}), s.scalar(0.15F)), s.scalar(0.5F));  // some reach past the image
    return s.custom("CropAndResize", options, {fed(s, {2, 4, 5, 3}), boxes, indices_below(s, 2, {6}), s.int32s({3, 4})},
                    {{}})[0];
  });
  check_alone("cumprod-by-doubling", 1e-3, [](Sketch& s, Random& r) {
    const Options options("CumsumOptions", {{opt::exclusive, r.coin()}, {opt::reverse, r.coin()}});
    return s.custom("Cumprod", options, {fed(s, {3, 5}), s.int32(r.between(-2, 1))}, {{}})[0];
  });
  check_alone("unpooling-by-comparison", 0, [](Sketch& s, Random&) {
    const Options window("PoolStructOptions",
                         {{opt::filter_height, 2}, {opt::filter_width, 3}, {opt::stride_h, 2}, {opt::stride_w, 3}});
    const Shape shape{2, 3, 2, 4};
    return s.custom("MaxUnpooling2D", window, {fed(s, shape), s.cast(indices_below(s, 6, shape), FLOAT32)}, {{}})[0];
  });
}

TEST_CASE("spelling out an operator's parameters keeps its results") {
  check_alone("explicit-options", 0, [](Sketch& s, Random&) {
    Tensor* y = s.add(fed(s, {6}), fed(s, {6}));
    y->producer()->options = {};
    return y;
  });
  check_alone("lowest-version", 0, [](Sketch& s, Random&) {
    Tensor* y = s.add(fed(s, {6}), fed(s, {6}));
    y->producer()->version = 4;
    return y;
  });
  check_alone("widen-indices", 0, [](Sketch& s, Random&) {
    return s.gather(fed(s, {5, 3}), s.cast(indices_below(s, 5, {4}), INT16), 0);
  });
  check_alone("read-scalar-as-vector", 0, [](Sketch& s, Random&) {
    return s.gather(fed(s, {3, 5, 2}), indices_below(s, 5, {}), 1);
  });
  check_alone("reshape-search-result", 0, [](Sketch& s, Random&) {
    return s.transpose(indices_below(s, 5, {2, 3, 4}), {2, 0, 1});
  });
  check_alone("copy-control-flow-inputs", 0, [](Sketch& s, Random&) {
    Tensor* shared = s.make(Op::SIN, {fed(s, {6})});
    return s.mul(abs_or_neg(s, fed(s, {}, BOOL), shared), shared);
  });
  check_alone("explicit-svdf-bias", 0, [](Sketch& s, Random& r) {
    return svdf(s, r, {FLOAT32, {6, 5}}, {FLOAT32, {6, 3}});
  });
}

TEST_CASE("other ways to move data keep the results") {
  check_alone("broadcast-as-tile", 0, [](Sketch& s, Random&) {
    return s.make(Op::BROADCAST_TO, {fed(s, {3, 1, 2}), s.int32s({2, 3, 4, 2})});
  });
  check_alone("drop-broadcast", 0, [](Sketch& s, Random& r) {
    Tensors inputs{s.make(Op::BROADCAST_TO, {fed(s, {3, 1}), s.int32s({3, 4})}), fed(s, {2, 1, 4})};
    if (r.coin()) std::ranges::reverse(inputs);
    return s.make(Op::SUB, inputs);
  });
  check_alone("expand-constant", 0, [](Sketch& s, Random& r) {
    return s.add(fed(s, {90}), s.make(Op::TILE, {random_weights(s, r, {2, 3}), s.int32s({200, 30})}));
  });
  check_alone("flatten-indices", 0, [](Sketch& s, Random& r) {
    return s.gather(fed(s, r.pick<Shape>({{2, 5, 3}, {2, 5, 3, 1, 2}})), indices_below(s, 5, {2, 3}), 1);
  });
  check_alone("pad-with-zeros", 0, [](Sketch& s, Random& r) {
    Tensor* x = s.input(r.type(r.pick({FLOAT32, INT8}), {3, 4}));
    Tensor* zero = s.constant(Array::of_integers({x->dtype(), {}, x->quant()}, {x->quant().zero_point()}));
    return s.make(Op::PADV2, {x, s.int32s(r.shape(4, 3), {2, 2}), zero});
  });
  check_alone("stablehlo-pad-as-pad", 0, [](Sketch& s, Random& r) {
    return s.make(Op::STABLEHLO_PAD, {fed(s, {3, 4}), s.scalar(7)},
                  {{opt::edge_padding_low, Integers(r.shape(2, 3))},
                   {opt::edge_padding_high, Integers(r.shape(2, 3))},
                   {opt::interior_padding, Integers(2)}});
  });
  check_alone("select-as-select-v2", 0, [](Sketch& s, Random&) {
    return s.make(Op::SELECT, {fed(s, {3, 4}, BOOL), fed(s, {3, 4}), fed(s, {3, 4})}, {}, FLOAT32);
  });
  check_in_conversion(
      "scatter-as-gather", 0, {.target = targets::find_target("tflite-micro")}, [](Sketch& s, Random& r) {
        Sketch overwrite = s.subgraph();
        fed(overwrite, {});
        overwrite.output(fed(overwrite, {}));
        return s.make(Op::STABLEHLO_SCATTER, {fed(s, {5, 3}), s.int32s({4, r.between(0, 3)}, {2, 1}), fed(s, {2, 3})},
                      {{opt::update_window_dims, Integers{1}},
                       {opt::inserted_window_dims, Integers{0}},
                       {opt::scatter_dims_to_operand_dims, Integers{0}},
                       {opt::index_vector_dim, 1},
                       {opt::update_computation_subgraph_index, 1}});
      });
}

TEST_CASE("other forms of a float layer or reduction keep the results") {
  check_alone("adjoint-as-transpose", 1e-5, [](Sketch& s, Random&) {
    return s.make(Op::BATCH_MATMUL, {fed(s, {2, 3, 3}), fed(s, {2, 3, 5})}, {{opt::adj_x, true}});
  });
  check_alone("equalize-batches", 1e-5, [](Sketch& s, Random&) {
    return s.make(Op::BATCH_MATMUL, {fed(s, {2, 1, 3, 4}), fed(s, {3, 4, 5})});
  });
  check_alone("same-padding-as-pad", 1e-5, [](Sketch& s, Random& r) {
    return s.make(Op::CONV_2D, {fed(s, {1, 5, 6, 2}), random_weights(s, r, {3, 2, 4, 2}), random_weights(s, r, {3})},
                  any_strides(r, Padding::SAME));
  });
  check_alone("repeat-channels", 0, [](Sketch& s, Random& r) {
    return s.make(Op::DEPTHWISE_CONV_2D,
                  {fed(s, {1, 5, 6, 2}), random_weights(s, r, {1, 2, 3, 6}), random_weights(s, r, {6})},
                  any_strides(r, Padding::SAME));
  });
  check_alone("crop-transpose-conv", 1e-5, [](Sketch& s, Random& r) {
    Tensor* filter = random_weights(s, r, {3, r.between(2, 5), r.between(3, 6), 2});
    return s.make(Op::TRANSPOSE_CONV, {s.int32s({1, 6, 12, 3}), filter, fed(s, {1, 3, 4, 2})},
                  {{opt::padding, Padding::SAME}, {opt::stride_h, 2}, {opt::stride_w, 3}});
  });
  check_alone("scale-as-depthwise", 0, [](Sketch& s, Random& r) {
    return s.make(Op::MUL, {random_weights(s, r, {6}), fed(s, {1, 2, 3, 6})},
                  {{opt::fused_activation_function, r.pick({Activation::NONE, Activation::RELU})}});
  });
  check_alone("global-pool-as-mean", 1e-6, [](Sketch& s, Random&) {
    return s.make(Op::AVERAGE_POOL_2D, {fed(s, {2, 3, 4, 5})},
                  {{opt::padding, Padding::VALID},
                   {opt::filter_height, 3},
                   {opt::filter_width, 4},
                   {opt::stride_h, 1},
                   {opt::stride_w, 1}});
  });
  check_alone("mean-over-image", 1e-6, [](Sketch& s, Random& r) {
    return s.make(Op::MEAN, {fed(s, {2, 3, 4, 5}), s.int32s({r.between(0, 3), -2})}, {{opt::keep_dims, r.coin()}});
  });
  check_alone("any-from-all", 0, [](Sketch& s, Random& r) {
    return s.make(Op::REDUCE_ANY, {fed(s, {9, 2, 9}, BOOL), s.int32s({1})}, {{opt::keep_dims, r.coin()}});
  });
  check_alone("drop-repeated-clamp", 0, [](Sketch& s, Random& r) {
    const Op clamp = r.pick({Op::RELU6, Op::RELU_N1_TO_1});
    return s.make(clamp, {s.make(clamp, {s.mul(fed(s, {40}), s.scalar(3))})});
  });
}

TEST_CASE("running in another type keeps the results") {
  check_alone("integers-as-float", 0, [](Sketch& s, Random& r) {
    return s.make(r.pick({Op::MINIMUM, Op::MAXIMUM}), {indices_below(s, 9, {20}), indices_below(s, 7, {20})});
  });
  check_alone("clamp-and-quantize-in-two-steps", 0, [](Sketch& s, Random& r) {
    const Type type = r.type(r.pick({INT8, UINT8}), {});
    return s.make(Op::QUANTIZE, {s.mul(fed(s, {200}), s.scalar(10))}, {}, {type.dtype, type.quant});
  });
  check_alone("move-before-dequantize", 0, [](Sketch& s, Random& r) {
    Tensor* x = s.make(Op::DEQUANTIZE, {s.input(r.type(INT8, {9, 4}))}, {}, FLOAT32);
    return r.coin() ? s.transpose(x, {1, 0}) : s.arg_max(x, 1);
  });
  check_alone("gather-as-product", 0, [](Sketch& s, Random& r) {
    Tensor* x = s.input(r.type(r.pick({INT8, INT16}), {4, 5, 6}));
    return s.gather(x, s.int32s({3, 0, 3, 1}, {2, 2}), static_cast<int>(r.between(0, 2)));
  });
  check_alone("gather-on-first-axis", 0, [](Sketch& s, Random& r) {
    Tensor* x = s.input(r.type(INT8, {r.between(1, 2), 5, 6}));
    return s.gather(x, s.int32s({3, 0, 3, 1}, {2, 2}), static_cast<int>(r.between(1, 2)));
  });
  check_alone("product-by-sum", 1, [](Sketch& s, Random& r) {
    const bool is_swapped = r.coin();
    const Tensors inputs{s.input(scaled(INT8, {2, 3, 8}, 0.02F, 5)),
                         s.input(scaled(INT8, is_swapped ? Shape{2, 4, 8} : Shape{2, 8, 4}, 0.03F, -9))};
    return s.make(Op::BATCH_MATMUL, inputs, {{opt::adj_y, is_swapped}}, {INT8, Quantization::per_tensor(0.2F, 3)});
  });
  const auto index_below_40 = [](Sketch& s) { return s.arg_max(fed(s, {30, 3, 40}), 2); };
  check_alone("floor-div-as-div", 0, [&](Sketch& s, Random&) {
    return s.make(Op::FLOOR_DIV, {index_below_40(s), s.int32(7)});
  });
  check_alone("short-sum-as-adds", 0, [&](Sketch& s, Random&) {
    return s.make(Op::SUM, {index_below_40(s), s.int32s({1})});
  });
  check_alone("quantize-integers", 1, [&](Sketch& s, Random& r) {
    Tensor* x = r.coin() ? index_below_40(s) : fed(s, {4, 9}, UINT8);
    return s.make(Op::QUANTIZE, {s.cast(x, FLOAT32)}, {}, {INT8, Quantization::per_tensor(0.9F, -128)});
  });
  check_alone("island-as-table", 0, [](Sketch& s, Random& r) {
    const auto real = [&](DType dtype, Shape shape, int64_t zero) {
      return s.make(Op::DEQUANTIZE, {s.input(scaled(dtype, std::move(shape), 0.02F, zero))}, {}, FLOAT32);
    };
    Tensor* x = real(INT8, {5, 9}, 3);
    Tensor* y = r.coin() ? s.make(Op::SIN, {x}) : s.make(Op::ATAN2, {x, real(UINT8, {9}, 100)});
    return s.make(Op::QUANTIZE, {y}, {}, {INT8, Quantization::per_tensor(0.025F, 0)});
  });
  check_alone("reduce-long-axes", 1, [](Sketch& s, Random& r) {
    return s.make(r.pick({Op::MEAN, Op::REDUCE_MAX}), {s.input(scaled(INT8, {1, 20, 3}, 0.1F)), s.int32s({0, 2})});
  });
  check_alone("coarsen-weight-scales", 1, [](Sketch& s, Random& r) {
    const Tensors inputs{
        s.input(scaled(INT16, {1, 5, 6, 4}, 1e-4F)), stored(s, r, {INT8, {2, 1, 1, 4}, {{1e-8F, 0.01F}, {0, 0}}}),
        s.constant(Array::of_integers({INT64, {2}, {{1e-12F, 1e-6F}, {0, 0}}}, {int64_t{1} << 37, 1000}))};
    return s.make(Op::CONV_2D, inputs, any_strides(r, Padding::SAME), {INT16, Quantization::per_tensor(4e-4F, 0)});
  });
  check_alone("uint8-layer-as-int8", 1, [](Sketch& s, Random& r) {
    const Tensors inputs{s.input(scaled(UINT8, {1, 5, 6, 2}, 0.02F, 120)),
                         stored(s, r, scaled(UINT8, {3, 2, 2, 2}, 0.01F, 110)),
                         stored(s, r, scaled(INT32, {3}, 0.0002F))};
    return s.make(Op::CONV_2D, inputs, any_strides(r, Padding::SAME), {UINT8, Quantization::per_tensor(0.1F, 130)});
  });
  check_alone("int16-product-as-conv", 1, [](Sketch& s, Random& r) {
    return s.make(Op::FULLY_CONNECTED,
                  {s.input(scaled(INT16, {3, 5}, 1e-4F)), stored(s, r, scaled(INT8, {4, 5}, 0.01F)), nullptr}, {},
                  {INT16, Quantization::per_tensor(4e-4F, 0)});
  });
  check_alone("widen-matrix", 0, [](Sketch& s, Random& r) {
    return s.make(Op::BATCH_MATMUL, {s.input(scaled(INT16, {3, 5}, 1e-4F)), stored(s, r, scaled(INT8, {5, 4}, 0.01F))},
                  {}, {INT16, Quantization::per_tensor(4e-4F, 0)});
  });
}

TEST_CASE("storing weights in another way keeps the results") {
  check_alone("expand-operands", 0, [](Sketch& s, Random& r) {
    Tensor* weights = s.make(Op::DEQUANTIZE, {fed(s, {6}, FLOAT16)}, {}, FLOAT32);
    Graph::set_input(weights->producer(), 0, stored(s, r, {FLOAT16, {6}}));  // the builder would have folded it
    return s.mul(fed(s, {6}), weights);
  });
  check_alone("widen-weights", 0, [](Sketch& s, Random& r) {
    Tensor* weights = s.constant({scaled(INT4, {4, 6}, 0.1F), r.array({INT8, {12}}).data});
    return s.make(Op::FULLY_CONNECTED, {s.input(scaled(INT8, {3, 6}, 0.02F, 5)), weights, nullptr}, {},
                  {INT8, Quantization::per_tensor(0.05F, -3)});
  });
  check_alone("channel-scales-as-mul", 1e-3, [](Sketch& s, Random& r) {
    Tensor* weights = stored(s, r, {INT8, {3, 5}, {{0.01F, 0.002F, 0.005F}, Integers(3), 0}});
    return s.make(Op::FULLY_CONNECTED, {whole_steps(s, 8, 5), weights, random_weights(s, r, {3})},
                  {{opt::fused_activation_function, r.pick({Activation::NONE, Activation::RELU})}});
  });
  check_alone("dequantize-svdf-weights", 1e-3, [](Sketch& s, Random& r) {
    return svdf(s, r, scaled(INT8, {6, 5}, 0.004F), scaled(INT8, {6, 3}, 0.01F));
  });
}

TEST_CASE("inlined calls and tensor lists keep the results") {
  check_in_conversion("inline-composite", 0, {.optimize = true}, [](Sketch& s, Random&) {
    add_branch(s, Op::ABS);
    return s.make(Op::STABLEHLO_COMPOSITE, {fed(s, {6})}, {{opt::decomposition_subgraph_index, 1}},
                  Result().shaped({6}));
  });
  check_in_conversion("inline-branch", 0, {.optimize = true},
                      [](Sketch& s, Random& r) { return abs_or_neg(s, stored(s, r, {BOOL}), fed(s, {6})); });
  check_in_conversion("unroll-loop", 0, {.target = targets::find_target("xnnpack")}, [](Sketch& s, Random& r) {
    Sketch condition = s.subgraph(), body = s.subgraph();
    condition.output(condition.make(Op::LESS, {fed(condition, {}, INT32), condition.int32(r.between(1, 5))}, {}, BOOL));
    fed(condition, {6});
    body.output(body.add(fed(body, {}, INT32), body.int32(1)));
    body.output(body.make(Op::SIN, {fed(body, {6})}));
    return s.make_all(Op::WHILE, {s.int32(0), fed(s, {6})},
                      {{opt::cond_subgraph_index, 1}, {opt::body_subgraph_index, 2}},
                      {Result(INT32).shaped({}), Result(FLOAT32).shaped({6})})[1];
  });
  check_in_conversion("tensor-list-as-tensor", 0, {}, [](Sketch& s, Random&) {
    const Result list = Result(VARIANT).shaped({});
    Tensor* element = s.int32s({4});
    Tensor* first = s.custom("TensorListFromTensor", {}, {fed(s, {3, 4}), element}, {list})[0];
    Tensor* second = s.custom("TensorListSetItem", {}, {first, indices_below(s, 3, {}), fed(s, {4})}, {list})[0];
    return s.custom("TensorListStack", {}, {second, element}, {Result(FLOAT32).shaped({3, 4})})[0];
  });
}

TEST_CASE("the copy that guards a tensor against LiteRT's overwriting keeps the results") {
  check_in_conversion("overwrite-guard", 0, {.optimize = true}, [](Sketch& s, Random& r) {
    Tensor* shared = s.add(s.make(Op::SIN, {fed(s, {2, 3})}), random_weights(s, r, {2, 3}));
    s.output(s.make(Op::COS, {s.mul(s.reshape(shared, {6}), fed(s, {6}))}));
    return s.make(Op::ABS, {shared});
  });
}

TEST_CASE("a model without its state gives the results of the original's first run") {
  const TransformOptions reset{.state = transforms::StateMode::reset};
  check_in_conversion("separate-variable", 0, reset,
                      [](Sketch& s, Random&) { return running_sum(s.model(), s, fed(s, {6}), 8); });
  check_in_conversion("unroll-lstm", 1e-5, reset, [](Sketch& s, Random& r) {
    return lstm_layer(s, r, fed(s, {2, 3, 4}), 5);
  });
  check_in_conversion("unroll-int8-lstm", 2, reset, [](Sketch& s, Random& r) {
    const Type output = scaled(INT8, {2, 5}, 1.F / 128);
    Tensors inputs{s.input(scaled(INT8, {2, 3, 4}, 0.02F))};
    for (const Dim depth : {4, 5})
      for (int gate = 0; gate < 4; ++gate) inputs.push_back(stored(s, r, scaled(INT8, {5, depth}, 0.004F)));
    inputs.resize(12);
    for (int gate = 0; gate < 4; ++gate) inputs.push_back(stored(s, r, scaled(INT32, {5}, 0.02F * 0.004F)));
    inputs.resize(18);
    inputs.insert(inputs.end(), {variable(s, output), variable(s, scaled(INT16, {2, 5}, 1.F / 4096))});
    Tensor* y = s.make(Op::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {{opt::fused_activation_function, Activation::TANH}},
                       {INT8, output.quant});
    for (int gate = 0; gate < 4; ++gate)
      y->producer()->intermediates.push_back(s.graph().add_tensor("gate", scaled(INT16, {0}, 1.F / 4096)));
    y->producer()->intermediates.push_back(s.graph().add_tensor("hidden", {INT8, {0}, output.quant}));
    return y;
  });
}

}  // namespace examples
