#include <cmath>

#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using FromInput = std::function<Tensor*(Sketch&, Tensor*)>;

// Whether NEG is lowered after this computation. Its lowering to MUL holds only for finite values.
bool lowers_negation_after(const FromInput& compute) {
  TargetTrial trial("mlu", 1, [&](Sketch& s, Random&) {
    s.output(s.make(Op::NEG, {compute(s, s.input({DType::FLOAT32, {4}}))}));
  });
  const bool is_lowered = trial.used("neg-as-mul");
  CHECK(is_lowered == (trial.leftovers().find("the model can make") == std::string::npos));
  return is_lowered;
}

Tensor* log_of_magnitude(Sketch& s, Tensor* x) { return s.make(Op::LOG, {s.make(Op::ABS, {x})}); }

}  // namespace

TEST_CASE("a rewrite for finite values is declined where the model can make an infinity") {
  CHECK(!lowers_negation_after(log_of_magnitude));
  CHECK(!lowers_negation_after([](Sketch& s, Tensor* x) { return s.concatenate({x, s.floats({-INFINITY}, {1})}, 0); }));
  CHECK(!lowers_negation_after([](Sketch& s, Tensor* x) { return s.make(Op::DIV, {s.scalar(1), x}); }));
  CHECK(!lowers_negation_after([](Sketch& s, Tensor* x) { return s.make(Op::RSQRT, {s.mul(x, x)}); }));
  CHECK(!lowers_negation_after([](Sketch& s, Tensor* x) { return s.reshape(s.make(Op::EXP, {x}), {2, 2}); }));
}

TEST_CASE("it is applied where the values are provably finite") {
  CHECK(lowers_negation_after([](Sketch& s, Tensor* x) { return s.make(Op::RELU, {log_of_magnitude(s, x)}); }));
  CHECK(lowers_negation_after([](Sketch& s, Tensor* x) { return s.make(Op::LOGISTIC, {s.make(Op::EXP, {x})}); }));
  CHECK(lowers_negation_after([](Sketch& s, Tensor* x) {
    Tensor* variance = s.make(Op::MEAN, {s.mul(x, x), s.int32s({0})});
    return s.mul(x, s.make(Op::RSQRT, {s.add(variance, s.scalar(1e-5))}));
  }));
}
