#include <numbers>
#include <numeric>

#include "driver/transform.hpp"
#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using OneOutput = std::function<Tensor*(Sketch&, Random&)>;

// The operators that --optimize leaves. They must be the same for several seeds, and compute the same.
std::string optimized(const OneOutput& build, double tolerance = 0, bool exact = false) {
  std::string names;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    RewriteTrial trial(seed, [&](Sketch& s, Random& r) { s.output(build(s, r)); });
    trial.rewrites = transform(trial.after, {.exact = exact, .optimize = true}).rewrites;
    CHECK(trial.difference() <= tolerance);
    CHECK((seed == 0 || names == operator_names(trial.after.main())));
    names = operator_names(trial.after.main());
  }
  return names;
}

Tensor* fed(Sketch& s, Shape shape) { return s.input({DType::FLOAT32, std::move(shape)}); }
Tensor* stored(Sketch& s, Random& r, Shape shape) { return s.constant(r.array({DType::FLOAT32, std::move(shape)})); }

Tensor* convolved(Sketch& s, Random& r, Tensor* x, Padding padding, Op op = Op::CONV_2D) {
  const Shape filter = op == Op::CONV_2D ? Shape{6, 3, 3, x->shape()[3]} : Shape{1, 3, 3, 6};
  return s.make(op, {x, stored(s, r, filter), stored(s, r, {6})},
                {{opt::padding, padding}, {opt::stride_h, 1}, {opt::stride_w, 1}});
}

Tensor* planar_convolution(Sketch& s, Random& r, Tensor* x) {
  return s.transpose(convolved(s, r, s.transpose(x, {0, 2, 3, 1}), Padding::SAME), {0, 3, 1, 2});
}

}  // namespace

TEST_CASE("no TRANSPOSE is left between channels-first convolutions") {
  const std::string names = optimized(
      [](Sketch& s, Random& r) {
        Tensor* x = planar_convolution(s, r, fed(s, {1, 2, 5, 4}));
        Tensor* gated =
            s.mul(x, s.make(Op::LOGISTIC, {s.make(Op::MEAN, {x, s.int32s({2, -1})}, {{opt::keep_dims, true}})}));
        Tensor* joined = s.concatenate({s.slice(gated, 1, 1, 3), s.make(Op::MAXIMUM, {x, stored(s, r, {6, 1, 1})})}, 1);
        return planar_convolution(s, r, s.make(Op::PAD, {joined, s.int32s({0, 0, 0, 1, 1, 0, 2, 2}, {4, 2})}));
      },
      1e-3);
  CHECK(names ==
        "TRANSPOSE CONV_2D SLICE MEAN RESHAPE LOGISTIC RESHAPE MUL MAXIMUM CONCATENATION PAD CONV_2D TRANSPOSE");
}

TEST_CASE("a TRANSPOSE sinks through any RESHAPE that it can, and the values stay") {
  size_t sunk = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, [](Sketch& s, Random& r) {
      const auto shuffled = [&](Tensor* x) {
        Integers order(x->rank());
        std::iota(order.begin(), order.end(), 0);
        for (int i = 1; i < x->rank(); ++i) std::swap(order[i], order[r.between(0, i)]);
        return s.transpose(x, order);
      };
      Tensor* x = shuffled(fed(s, {r.pick<Dim>({1, 2}), 4, r.pick<Dim>({1, 6}), 3}));
      Shape shape;
      for (Dim left = x->shape().elements(); left > 1; left /= shape.back())
        shape.push_back(shape.size() < 4 ? std::gcd(left, r.pick<Dim>({1, 2, 3, 4, 6, 12})) : left);
      s.output(shuffled(s.make(Op::ABS, {s.reshape(x, shape)})));
    });
    trial.rewrites = transform(trial.after, {.optimize = true}).rewrites;
    sunk += std::ranges::count_if(trial.rewrites,
                                  [](const auto& rewrite) { return rewrite.pattern->name == "sink-transpose"; }) > 2;
    CAPTURE(seed);
    CHECK(trial.difference() == 0);
  }
  CHECK(sunk > 20);
}

TEST_CASE("scales and offsets fold into the layers beside them") {
  for (const Op op : {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
    const auto normalized = [op](Padding padding) -> OneOutput {
      return [=](Sketch& s, Random& r) {
        Tensor* x = s.make(Op::SUB, {fed(s, {1, 5, 5, 3}), stored(s, r, {3})});
        Tensor* y = convolved(s, r, s.mul(x, stored(s, r, {1, 1, 3})), padding, op);
        y = s.make(Op::DIV, {y, s.scalar(4)});
        return s.make(Op::RELU, {s.add(stored(s, r, {6}), y)});
      };
    };
    CHECK(optimized(normalized(Padding::VALID), 1e-3) == cat(op));
    CHECK(optimized(normalized(Padding::SAME), 1e-3) == cat("SUB ", op));
    CHECK(optimized(normalized(Padding::VALID), 0, true) == cat("SUB MUL ", op, " DIV ADD"));
  }
  CHECK(optimized([](Sketch& s, Random& r) {
          Tensor* y = convolved(s, r, fed(s, {1, 8, 8, 3}), Padding::VALID);
          return s.mul(y, stored(s, r, {6, 1}));
        }) == "CONV_2D MUL");
}

TEST_CASE("functions that are written out are recognised") {
  CHECK(optimized(
            [](Sketch& s, Random&) {
              Tensor* x = fed(s, {40});
              Tensor* curve =
                  s.custom("Erf", {}, {s.make(Op::DIV, {x, s.scalar(std::numbers::sqrt2_v<float>)})}, {{}})[0];
              Tensor* half = s.mul(x, s.scalar(0.5));
              return s.mul(half, s.add(s.scalar(1), curve));
            },
            1e-5) == "GELU");
  const auto with_tanh = [](float cubic) -> OneOutput {
    return [=](Sketch& s, Random&) {
      Tensor* x = fed(s, {40});
      Tensor* inner = s.add(x, s.mul(s.make(Op::POW, {x, s.scalar(3)}), s.scalar(cubic)));
      Tensor* gate = s.add(s.make(Op::TANH, {s.mul(inner, s.scalar(0.7978846F))}), s.scalar(1));
      return s.mul(s.mul(gate, x), s.scalar(0.5));
    };
  };
  CHECK(optimized(with_tanh(0.044715F), 1e-5) == "GELU");
  CHECK(optimized(with_tanh(0.045F)).starts_with("POW"));
  CHECK(optimized(
            [](Sketch& s, Random&) {
              Tensor* x = fed(s, {40});
              Tensor* gated = s.mul(x, s.make(Op::RELU6, {s.add(x, s.scalar(3))}));
              return s.make(Op::DIV, {gated, s.scalar(6)});
            },
            1e-5) == "HARD_SWISH");
  CHECK(optimized([](Sketch& s, Random& r) {
          Tensor* x = fed(s, {5, 8});
          Tensor* negative = s.make(Op::RELU, {s.make(Op::NEG, {x})});
          Tensor* scaled = s.mul(negative, stored(s, r, {8}));
          return s.add(s.make(Op::RELU, {x}), scaled);
        }) == "PRELU");
  CHECK(optimized(
            [](Sketch& s, Random&) {
              Tensor* root = s.make(Op::SQRT, {s.make(Op::EXP, {fed(s, {9})})});
              return s.make(Op::DIV, {s.scalar(1), root});
            },
            1e-4) == "EXP RSQRT");
}

TEST_CASE("dilation and padding go into the window") {
  CHECK(optimized(
            [](Sketch& s, Random& r) {
              Tensor* block = s.int32s({2, 2});
              Tensor* x = s.make(Op::SPACE_TO_BATCH_ND, {fed(s, {1, 7, 8, 2}), block, s.int32s({2, 3, 2, 2}, {2, 2})});
              return s.make(Op::BATCH_TO_SPACE_ND,
                            {convolved(s, r, x, Padding::VALID), block, s.int32s({0, 1, 0, 0}, {2, 2})});
            },
            1e-4) == "CONV_2D");
  const auto pooled = [](Op before, Dim side) -> OneOutput {
    return [=](Sketch& s, Random&) {
      Tensor* x = s.make(before, {fed(s, {1, side, side, 2})});
      x = s.make(Op::PADV2, {x, s.int32s({0, 0, 1, 1, 1, 1, 0, 0}, {4, 2}), s.scalar(-INFINITY)});
      return s.make(Op::MAX_POOL_2D, {x},
                    {{opt::padding, Padding::VALID},
                     {opt::stride_h, 2},
                     {opt::stride_w, 2},
                     {opt::filter_height, 3},
                     {opt::filter_width, 3}});
    };
  };
  CHECK(optimized(pooled(Op::NEG, 7)) == "NEG MAX_POOL_2D");
  CHECK(optimized(pooled(Op::RELU, 8)) == "RELU PAD MAX_POOL_2D");
  CHECK(optimized(pooled(Op::NEG, 8)) == "NEG PADV2 MAX_POOL_2D");
}

TEST_CASE("copies that a simpler operator makes") {
  const auto gathered = [](const Integers& pairs) -> OneOutput {
    return [=](Sketch& s, Random&) {
      return s.make(Op::GATHER_ND, {fed(s, {2, 2, 3}), s.int32s(pairs, {std::ssize(pairs) / 2, 2})});
    };
  };
  CHECK(optimized(gathered({0, 0, 0, 1, 1, 0, 1, 1})) == "RESHAPE");
  CHECK(optimized(gathered({0, 1, 1, 0})) == "RESHAPE SLICE");
  CHECK(optimized(gathered({0, 1, 1, 1})) == "GATHER_ND");
  CHECK(optimized([](Sketch& s, Random&) {
          Tensor* mask = s.constant(Array::of_integers({DType::BOOL, {4, 1}}, {0, 1, 0, 0}));
          Tensor* list = s.make(Op::SELECT_V2, {mask, fed(s, {1, 3}), fed(s, {4, 3})}, {}, DType::FLOAT32);
          return s.make(Op::ABS, {s.slice(list, 0, 1, 1)});
        }) == "ABS");
  CHECK(optimized([](Sketch& s, Random& r) {
          Tensor* x = s.input(r.type(DType::INT8, {300}));
          Tensor* again = s.make(Op::QUANTIZE, {s.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32)}, {}, Result::like(x));
          return s.make(Op::RELU, {again});
        }) == "RELU");
}

TEST_CASE("equal constants of any size are stored once") {
  RewriteTrial trial(1, [](Sketch& s, Random&) {
    const auto twos = [&](float middle) {
      std::vector<float> values(9000, 2);
      values[4500] = middle;
      return s.floats(values, {9000});
    };
    Tensor* x = fed(s, {9000});
    for (const float middle : {2.F, 2.F, 3.F}) x = s.make(Op::MAXIMUM, {s.make(Op::NEG, {x}), twos(middle)});
    s.output(x);
  });
  transform(trial.after, {.optimize = true});
  CHECK(std::ranges::count_if(trial.after.main().tensors(),
                              [](const Tensor& t) { return t.is_constant() && !t.is_retired(); }) == 2);
  CHECK(trial.difference() == 0);
}

TEST_CASE("a composite is inlined, and one that calls itself comes to an end") {
  for (const bool recurses : {false, true}) {
    Model model;
    Sketch caller(model), callee(model);
    const auto call = [](Sketch& s, Tensor* x) {
      return s.make(Op::STABLEHLO_COMPOSITE, {x}, {{opt::decomposition_subgraph_index, 1}}, Result().shaped({3}));
    };
    Tensor* inner = callee.make(Op::ABS, {fed(callee, {3})});
    callee.output(recurses ? call(callee, inner) : inner);
    caller.output(call(caller, fed(caller, {3})));
    transform(model, {.optimize = true});
    CHECK(model.subgraphs.size() == (recurses ? 2 : 1));
    CHECK(operator_names(model.main()).ends_with(recurses ? "STABLEHLO_COMPOSITE" : "ABS"));
  }
}
