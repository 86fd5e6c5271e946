#include <cmath>

#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("float SOFTMAX normalises each row") {
  const Array result =
      SingleOp(Op::SOFTMAX, {{opt::beta, 2.0}}).input(floats({2, 2}, {0, std::log(3.0F) / 2, 90, 90})).run();
  CHECK(largest_difference(result.reals(), {0.25, 0.75, 0.5, 0.5}) < 1e-6);
}

TEST_CASE("quantised SOFTMAX is the real one, rounded") {
  Random random(1);
  for (int trial = 0; trial < 50; ++trial) {
    const Array input = random.array(random.type(DType::UINT8, {random.between(1, 3000)}));
    Reals want = input.reals();
    double sum = 0;
    for (double& value : want) sum += value = std::exp(value * input.type.quant.scale());
    for (double& value : want) value = std::min(255.0, 256 * value / sum);
    const Array got = SingleOp(Op::SOFTMAX, {{opt::beta, 1.0}})
                          .input(input)
                          .output(DType::UINT8, Quantization::per_tensor(1.0 / 256, 0))
                          .run();
    CHECK(largest_difference(got.reals(), want) < 0.51);
  }
}
