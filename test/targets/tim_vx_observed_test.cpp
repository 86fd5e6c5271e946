// Forms that the delegate takes, and that the simulator gets wrong or cannot compile.
#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void check_mended(std::string_view pattern, std::string_view rules, const RewriteTrial::Build& build,
                  double tolerance = 0, uint64_t seeds = 4) {
  check_lowering("tim-vx", pattern, rules, build, tolerance, seeds);
}

Tensor* fed_floats(Sketch& s, Shape shape) { return s.input({DType::FLOAT32, std::move(shape)}); }

Settings square_pool(Dim size, Dim stride) {
  return {{opt::padding, Padding::VALID},
          {opt::stride_h, stride},
          {opt::stride_w, stride},
          {opt::filter_height, size},
          {opt::filter_width, size}};
}

}  // namespace

TEST_CASE("tim-vx: no GATHER has more than 65,535 indices") {
  check_mended(
      "gather-in-parts", "long-gather",
      [](Sketch& s, Random& r) {
        s.output(s.gather(s.constant(r.array({DType::FLOAT32, {3}})), s.arg_max(fed_floats(s, {260, 256, 3}), 2), 0));
      },
      0, 1);
  check_mended(
      "large-argmax-pool", "operator",
      [](Sketch& s, Random&) {
        s.output(s.custom("MaxPoolWithArgmax", Options("ArgmaxPoolOptions", square_pool(2, 2)),
                          {fed_floats(s, {1, 66, 64, 64})}, {DType::FLOAT32, DType::INT32}));
      },
      0, 1);
}

TEST_CASE("tim-vx: tensors that the driver would share are copied") {
  check_mended("pack-as-concatenation", "pack-inputs", [](Sketch& s, Random&) {
    Tensor* x = fed_floats(s, {1, 4});
    s.output({s.make(Op::PACK, {fed_floats(s, {1, 4}), x}, {{opt::values_count, 2}}), s.make(Op::ABS, {x})});
  });
  check_mended("repeats-as-gather", "repeated-part", [](Sketch& s, Random& r) {
    Tensor* x = fed_floats(s, {2, r.between(1, 3)});
    s.output(s.concatenate({x, fed_floats(s, {2, 2}), x}, 1));
  });
  check_mended("copy-by-gather", "twin-outputs", [](Sketch& s, Random&) {
    Tensor* part = s.slice(fed_floats(s, {4, 5}), 1, 0, 2);
    s.output({s.reshape(part, {8}), s.reshape(part, {2, 4})});
  });
  const TargetTrial read("tim-vx", 1, [](Sketch& s, Random&) {
    Tensor* pooled = s.make(Op::MAX_POOL_2D, {fed_floats(s, {1, 4, 4, 2})}, square_pool(2, 1));
    s.output({pooled, s.make(Op::MAX_POOL_2D, {pooled}, square_pool(2, 1))});
  });
  CHECK(operator_names(read.after.main()) == "MAX_POOL_2D RESHAPE MAX_POOL_2D");
}

TEST_CASE("tim-vx: a RESHAPE stands between an ARG_MAX and a later TRANSPOSE") {
  const auto operators_after = [](const std::function<Tensor*(Sketch&, Tensor*)>& reader) {
    const TargetTrial trial("tim-vx", 1, [&](Sketch& s, Random&) {
      s.output(reader(s, s.arg_max(fed_floats(s, {2, 3, 6}), 2)));
    });
    CHECK(trial.done.after->violations.empty());
    return operator_names(trial.after.main());
  };
  const auto turn = [](Sketch& s, Tensor* x) { return s.transpose(x, {1, 0}); };
  CHECK(operators_after(turn) == "ARG_MAX RESHAPE TRANSPOSE");
  CHECK(operators_after([&](Sketch& s, Tensor* x) { return turn(s, s.mul(x, x)); }) == "ARG_MAX MUL RESHAPE TRANSPOSE");
  CHECK(operators_after([&](Sketch& s, Tensor* x) { return turn(s, s.cast(x, DType::FLOAT32)); }) ==
        "ARG_MAX CAST TRANSPOSE");
}

TEST_CASE("tim-vx: int32 is not padded above rank 2") {
  check_mended("pad-with-constants", "integer-pad", [](Sketch& s, Random& r) {
    s.output(s.make(Op::PAD, {s.input({DType::INT32, {2, 3, 4}}), s.int32s({0, r.between(0, 1), 1, 0, 1, 2}, {3, 2})}));
  });
}

TEST_CASE("tim-vx: an int32 tensor added to itself is not concatenated") {
  const TargetTrial trial("tim-vx", 1, [](Sketch& s, Random&) {
    Tensor* x = s.input({DType::INT32, {2, 3, 4}});
    s.output(s.concatenate({s.add(x, x), s.input({DType::INT32, {2, 3, 4}})}, 0));
  });
  CHECK(trial.leftovers().find("doubled-part") != std::string::npos);
}

TEST_CASE("tim-vx: TANH is not followed by a MUL and an ADD of single constants") {
  check_mended("add-as-sub", "shifted-tanh", [](Sketch& s, Random&) {
    Tensor* flat = s.reshape(s.make(Op::TANH, {fed_floats(s, {2, 5})}), {10});
    s.output(s.add(s.scalar(0.25F), s.mul(flat, s.scalar(0.5F))));
  });
  check_mended("add-as-sub", "shifted-tanh", [](Sketch& s, Random&) {
    s.output(s.mul(s.add(s.make(Op::TANH, {fed_floats(s, {2, 5})}), s.floats({1}, {1})), s.scalar(0.5F)));
  });
  const TargetTrial gelu("tim-vx", 1, [](Sketch& s, Random&) { s.output(s.make(Op::GELU, {fed_floats(s, {2, 5})})); });
  CHECK(operator_names(gelu.after.main()).ends_with("TANH MUL SUB MUL"));
}

TEST_CASE("tim-vx: data movement that the driver gets wrong") {
  check_mended("slice-as-gather", "transposed-slice", [](Sketch& s, Random& r) {
    Tensor* turned = s.transpose(fed_floats(s, {5, 3}), {1, 0});
    s.output({s.slice(turned, 1, r.between(0, 2), 3), s.make(Op::SOFTMAX, {turned}, {{opt::beta, 1.F}})});
  });
  check_mended("unpack-as-split", "unused-part", [](Sketch& s, Random&) {
    s.output(s.make_all(Op::UNPACK, {fed_floats(s, {2, 3})}, {{opt::num, 2}}, {{}, {}})[1]);
  });
  check_mended("copies-as-gather", "mirror-batch", [](Sketch& s, Random& r) {
    s.output(s.make(Op::MIRROR_PAD,
                    {fed_floats(s, {3, 2, 2, 2}), s.int32s({r.between(1, 2), 1, 0, 1, 0, 0, 0, 0}, {4, 2})}));
  });
  check_mended("one-cell-pool-as-slices", "one-cell-pool", [](Sketch& s, Random& r) {
    s.output(s.make(Op::MAX_POOL_2D, {s.input(r.type(DType::INT8, {1, 6, 6, 2}))}, square_pool(1, 3)));
  });
  check_mended("squeeze-as-reshape", "empty-squeeze", [](Sketch& s, Random&) {
    Tensor* x = fed_floats(s, {2, 3});
    s.output(s.make(Op::MAXIMUM, {x, s.make(Op::SQUEEZE, {x})}));
  });
  check_mended("merge-axes", "rank-4", [](Sketch& s, Random&) {
    s.output(s.add(fed_floats(s, {2, 1, 2, 1, 2}), fed_floats(s, {1, 3, 1, 3, 1})));
  });
}

TEST_CASE("tim-vx: arithmetic that the driver rounds differently") {
  check_mended("div-from-floor-div", "integer-division", [](Sketch& s, Random&) {
    s.output(s.make(Op::DIV, {s.input({DType::INT32, {16, 4}}), s.int32s({2, -2, 7, -1})}));
  });
  check_mended("bool-by-comparison", "cast-types",
               [](Sketch& s, Random&) { s.output(s.cast(fed_floats(s, {30}), DType::BOOL)); });
  check_mended(
      "requantize-before-clamp", "clamp-scale",
      [](Sketch& s, Random&) {
        s.output(s.make(Op::RELU6, {s.input({DType::INT8, {200}, Quantization::per_tensor(0.11F, 3)})}, {},
                        {DType::INT8, Quantization::per_tensor(0.03F, -128)}));
      },
      1);
}

TEST_CASE("tim-vx: an output that is a constant does not fit") {
  const TargetTrial trial("tim-vx", 1, [](Sketch& s, Random& r) {
    Tensor* copy = s.reshape(fed_floats(s, {4}), {2, 2});
    Graph::set_input(copy->producer(), 0, s.constant(r.array({DType::FLOAT32, {4}})));
    s.output(copy);
  });
  CHECK(trial.broken_rules() == "constant-output");
  CHECK_FALSE(trial.leftovers().empty());
}
