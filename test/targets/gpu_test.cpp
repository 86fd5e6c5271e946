// The rules that phones add to the gpu target: those of the OpenCL delegate, and float16.
#include <cmath>

#include "runtime/interpreter.hpp"
#include "support/catch.hpp"
#include "support/target_trial.hpp"
#include "transforms/pool_sketches.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using GpuGraph = std::function<Tensor*(Sketch&, Random&)>;

Tensor* gpu_input(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }
Tensor* gpu_constant(Sketch& s, Random& r, const Shape& shape) { return s.constant(r.array({DType::FLOAT32, shape})); }

RewriteTrial::Build with_gpu_output(const GpuGraph& graph) {
  return [graph](Sketch& s, Random& r) { s.output(graph(s, r)); };
}

void check_gpu_lowering(std::string_view pattern, std::string_view rules, const GpuGraph& graph, double tolerance = 0) {
  check_lowering("gpu", pattern, rules, with_gpu_output(graph), tolerance, 3);
}

bool needs_more_than_float16(const Model& model) {
  return std::ranges::any_of(model.main().tensors(),
                             [](const Tensor& x) { return x.is_used() && FloatFormat::float16().loses(x); });
}

TargetTrial trial_with(std::string_view target_file, const GpuGraph& graph) {
  return {"",
          0,
          with_gpu_output(graph),
          {.target = std::make_shared<targets::Target>(targets::parse_target(target_file, "half.toml"))}};
}

}  // namespace

TEST_CASE("gpu: BATCH_MATMUL gets no adjoint flag, and a constant only as a matrix on the right") {
  check_gpu_lowering(
      "adjoints-as-transposes", "adjoint",
      [](Sketch& s, Random&) {
        Tensor* left = gpu_input(s, {1, 2, 4, 4});
        return s.make(Op::BATCH_MATMUL, {left, gpu_input(s, {1, 2, 4, 4})}, {{opt::adj_x, true}, {opt::adj_y, true}});
      },
      1e-5);
  check_gpu_lowering(
      "adjoints-as-transposes", "computed-input computed-operands constant-matrix matrix-batches",
      [](Sketch& s, Random& r) {
        Tensor* left = gpu_constant(s, r, {5, 4});
        return s.make(Op::BATCH_MATMUL, {left, gpu_input(s, {1, 4, 4})});
      },
      1e-5);
  for (const Dim heads : {1, 3, 20})
    check_gpu_lowering(
        heads > 16 ? "compute-constant-matrices" : "multiply-by-each-matrix", "constant-matrix",
        [=](Sketch& s, Random& r) {
          Tensor* left = gpu_input(s, {1, heads, 2, 4});
          return s.make(Op::BATCH_MATMUL, {left, gpu_constant(s, r, {1, heads, 4, 5})});
        },
        1e-5);
}

TEST_CASE("gpu: what the OpenCL delegate would compute wrongly is replaced") {
  check_gpu_lowering(
      "plain-reduction", "mean-axes",
      [](Sketch& s, Random&) {
        return s.make(Op::MEAN, {gpu_input(s, {1, 5, 8}), s.int32s({2})});
      },
      1e-6);
  check_gpu_lowering("swap-operands", "first-summand", [](Sketch& s, Random&) {
    Tensor* narrow = gpu_input(s, {1, 3, 3, 1});
    return s.add(narrow, gpu_input(s, {1, 3, 3, 8}));
  });
  check_gpu_lowering("tile-summands", "first-summand", [](Sketch& s, Random&) {
    const Type bytes{DType::INT8, {1, 3, 3, 8}, Quantization::per_tensor(0.1F, 0)};
    Tensor* narrow = s.input(bytes.with_shape({1, 3, 3, 1}));
    return s.add(narrow, s.input(bytes));
  });
  check_gpu_lowering(
      "keep-padding-apart", "padded-input",
      [](Sketch& s, Random& r) {
        Tensor* padded =
            s.make(Op::PADV2, {gpu_input(s, {1, 4, 4, 2}), s.int32s({0, 0, 1, 1, 1, 1, 0, 0}, {4, 2}), s.scalar(2)});
        Tensor* filter = gpu_constant(s, r, {3, 3, 3, 2});
        return s.make(Op::CONV_2D, {padded, filter, gpu_constant(s, r, {3})},
                      {{opt::padding, Padding::VALID}, {opt::stride_h, 1}, {opt::stride_w, 1}});
      },
      1e-5);
  check_gpu_lowering("explicit-permutation", "permutation", [](Sketch& s, Random&) {
    return s.make(Op::TRANSPOSE, {gpu_input(s, {2, 3, 4}), s.int32s({0, -1, 1})});
  });
}

TEST_CASE("gpu: what the OpenCL delegate would claim and then fail on is replaced") {
  check_gpu_lowering("concatenate-at-rank-4", "constant-part", [](Sketch& s, Random& r) {
    Tensor* token = gpu_constant(s, r, {1, 1, 8});
    return s.concatenate({token, gpu_input(s, {1, 4, 8})}, 1);
  });
  for (const int axis : {0, 1})
    check_gpu_lowering("gather-as-embedding", "computed-first-input", [=](Sketch& s, Random& r) {
      Tensor* ids = s.arg_max(gpu_input(s, {3, 4}), 1);
      return s.gather(gpu_constant(s, r, {4, 5, 2}), ids, axis);
    });
  check_gpu_lowering("select-by-extremes", "choice-shapes computed-first-input", [](Sketch& s, Random& r) {
    Tensor* mask = s.constant(r.array({DType::BOOL, {1, 1, 4, 4}}));
    return s.make(Op::SELECT_V2, {mask, gpu_input(s, {1, 2, 4, 4}), s.scalar(-100)}, {}, DType::FLOAT32);
  });
  check_gpu_lowering("floor-from-ceil", "float-floor", [](Sketch& s, Random&) {
    return s.make(Op::FLOOR, {gpu_input(s, {1, 9})});
  });
  check_gpu_lowering(
      "floor-of-quotient", "float-floor",
      [](Sketch& s, Random&) {
        return s.make(Op::FLOOR_MOD, {gpu_input(s, {1, 9}), s.scalar(-0.25F)});
      },
      1e-6);
  check_gpu_lowering("slice-at-rank-4", "slice-batch", [](Sketch& s, Random&) {
    return s.make(Op::STRIDED_SLICE,
                  {gpu_input(s, {2, 6, 4}), s.int32s({0, 1, 0}), s.int32s({2, 6, 4}), s.int32s({1, 2, 1})});
  });
  check_gpu_lowering("scalars-as-vectors", "computed-scalar operand-shapes", [](Sketch& s, Random&) {
    Tensor* x = gpu_input(s, {3, 4});
    return s.mul(x, s.make(Op::EXP, {s.make(Op::REDUCE_MAX, {x, s.int32s({0, 1})})}));
  });
  check_gpu_lowering("plain-bytes-as-float", "unscaled-bytes", [](Sketch& s, Random&) {
    return s.transpose(s.input({DType::UINT8, {2, 3, 4}}), {0, 2, 1});
  });
}

TEST_CASE("gpu: a scalar input or output is reshaped on the CPU, where it does no harm") {
  TargetTrial trial("gpu", 0, with_gpu_output([](Sketch& s, Random&) { return s.make(Op::EXP, {gpu_input(s, {})}); }));
  CHECK(operator_names(trial.after.main()) == "EXPAND_DIMS EXP SQUEEZE");
  CHECK(trial.done.after->worst_failure() == nullptr);
  CHECK(trial.difference() == 0);
}

TEST_CASE("gpu: dynamic-range weights stay int8, in a version that OpenCL takes") {
  TargetTrial trial(
      "gpu", 0, with_gpu_output([](Sketch& s, Random& r) {
        Quantization scales{.scales = {0.01F, 0.02F, 0.005F}, .zero_points = {0, 0, 0}};
        Tensor* x = gpu_input(s, {2, 16});
        return s.make(Op::FULLY_CONNECTED, {x, s.constant(r.array({DType::INT8, {3, 16}, scales})), nullptr});
      }));
  CHECK(trial.broken_rules() == "opencl-version");
  CHECK(operator_names(trial.after.main()) == "RESHAPE CONV_2D RESHAPE");
  CHECK(trial.done.after->fits());
  CHECK(trial.done.after->remarks().empty());
  CHECK(trial.difference() <= 0.25);  // the two round their inputs to 8 bits in different ways
}

TEST_CASE("gpu: a note says why OpenCL leaves an operator on the CPU") {
  const TargetTrial trial("gpu", 0, with_gpu_output([](Sketch& s, Random&) {
                            return s.add(s.input({DType::INT32, {1, 4}}), s.int32(1));
                          }));
  CHECK(trial.done.after->fits());
  CHECK(trial.done.after->nodes.at(0).remark.ends_with("leaves it on the CPU, since it takes no int32 here"));
}

TEST_CASE("a float16 target gets no new constant outside its range") {
  const GpuGraph scaled_layer = [](Sketch& s, Random&) {
    Tensor* y =
        s.make(Op::FULLY_CONNECTED, {gpu_input(s, {1, 2}), s.floats({300, 1, 1, 300}, {2, 2}), s.floats({0, 0}, {2})});
    return s.mul(y, s.scalar(300));
  };
  CHECK(operator_names(TargetTrial("xnnpack", 0, with_gpu_output(scaled_layer)).after.main()) == "FULLY_CONNECTED");
  CHECK(operator_names(TargetTrial("gpu", 0, with_gpu_output(scaled_layer)).after.main()) == "FULLY_CONNECTED MUL");

  // The model's own constant is no reason to leave an operator that does not fit.
  check_gpu_lowering("elementwise-as-image", "operand-shapes", [](Sketch& s, Random&) {
    return s.add(gpu_input(s, {2, 2}), s.floats({0, -1e9, 0, 0}, {2, 2}));
  });
}

TEST_CASE("a float16 target normalises rows whose squares would overflow") {
  TargetTrial trial("gpu", 0, with_gpu_output([](Sketch& s, Random&) {
                      return s.make(Op::L2_NORMALIZATION, {gpu_input(s, {3, 2})});
                    }));
  REQUIRE(trial.done.after->fits());
  CHECK(!needs_more_than_float16(trial.after));
  const std::vector<Array> rows{Array::of(Shape{3, 2}, std::vector<float>{3000, -4000, 0, 0, 3e-7F, 4e-7F})};
  CHECK(trial.difference(rows) <= 1e-6);
  const std::vector<double> halves =
      runtime::Interpreter(trial.after, {.rounding = kernels::Rounding::float16}).run(rows)[0].reals();
  CHECK(std::abs(halves[1] + 0.8) < 1e-3);
  CHECK(halves[2] == 0);
}

TEST_CASE("a float16 target holds no index above 2,048 in a float") {
  const auto search = [](Dim length) -> GpuGraph {
    return [=](Sketch& s, Random&) { return s.arg_max(gpu_input(s, {1, length}), 1); };
  };
  constexpr std::string_view half = "format = 1\nextends = 'xnnpack'\nfloats = 'float16'\n";
  const TargetTrial longest = trial_with(half, search(2048));
  REQUIRE(longest.used("arg-max-by-pooling"));
  CHECK(!needs_more_than_float16(longest.after));
  runtime::Interpreter in_halves(longest.after, {.rounding = kernels::Rounding::float16});
  for (const int place : {0, 1025, 2047}) {
    std::vector<float> row(2048, 1);
    row[place] = 1.001F;
    CHECK(in_halves.run({Array::of(Shape{1, 2048}, row)})[0].integers() == Integers{place});
  }
  CHECK(!trial_with(half, search(2049)).used("arg-max-by-pooling"));
  CHECK(trial_with("format = 1\nextends = 'xnnpack'\n", search(2049)).used("arg-max-by-pooling"));

  const auto largest_index = [](Dim length) -> GpuGraph {
    return [=](Sketch& s, Random&) {
      return s.make(Op::REDUCE_MAX, {s.arg_max(gpu_input(s, {1, length, 2, 2}), 1), s.int32s({1})});
    };
  };
  constexpr std::string_view float_maxima =
      "format = 1\nextends = 'gpu'\n[operators]\nREDUCE_MAX = { types = ['float32'] }\n";
  CHECK(trial_with(float_maxima, largest_index(1000)).used("integers-as-float"));
  CHECK(!trial_with(float_maxima, largest_index(3000)).used("integers-as-float"));
}

TEST_CASE("a float16 target gets TensorFlow's functions in forms that work in float16") {
  const std::vector<float> points{-60000, -300, -3, -1, -0.3F, 0, 0.01F, 0.7F, 1.5F, 2.5F, 4, 1000};
  const std::vector<Array> x{Array::of(Shape{1, std::ssize(points)}, points)};
  for (const char* kind : {"Erf", "Atan", "Asinh"}) {
    const TargetTrial trial("gpu", 0,
                            [&](Sketch& s, Random&) { s.output(s.custom(kind, {}, {s.input(x[0].type)}, {{}})); });
    CAPTURE(kind, trial.leftovers());
    REQUIRE(trial.done.after->fits());
    CHECK(!needs_more_than_float16(trial.after));
    CHECK(trial.difference(x) <= 2e-6);
    const std::vector<double> exact = runtime::Interpreter(trial.before).run(x)[0].reals();
    const std::vector<double> halves =
        runtime::Interpreter(trial.after, {.rounding = kernels::Rounding::float16}).run(x)[0].reals();
    for (size_t i = 0; i < exact.size(); ++i)
      CHECK(std::abs(halves[i] - exact[i]) <= 5e-3 * std::max(1.0, std::abs(exact[i])));
  }
}

TEST_CASE("gpu: pooling with indices, and its unpooling, need no FLOOR and no more than float16") {
  TargetTrial trial("gpu", 0, [](Sketch& s, Random&) {
    const Options window("PoolStructOptions", pool_window(2, 2, 2, 2, Padding::SAME));
    const Tensors pooled = s.custom("MaxPoolingWithArgmax2D", window, {gpu_input(s, {1, 64, 64, 4})}, {{}, {}});
    s.output({s.custom("MaxUnpooling2D", window, pooled, {{}})[0], pooled[1]});
  });
  CHECK(trial.used("unpooling-by-sign"));
  CHECK(trial.done.after->fits());
  CHECK(!needs_more_than_float16(trial.after));
  CHECK(trial.difference() == 0);
}
