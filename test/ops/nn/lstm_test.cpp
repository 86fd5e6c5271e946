#include <cmath>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

constexpr std::array<int64_t, 4> sixty_fourths_of_input{32, 64, 96, -32};
constexpr std::array<int64_t, 4> sixty_fourths_of_state{16, -48, 32, 64};

// The textbook's equations for one cell, with a bias of 1/4 on every gate.
Reals textbook_lstm(const Reals& signal) {
  Reals result;
  double state = 0;
  double cell = 0;
  for (const double x : signal) {
    const auto sum = [&](int gate) {
      return (sixty_fourths_of_input[gate] * x + sixty_fourths_of_state[gate] * state) / 64 + 0.25;
    };
    const auto open = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    cell = open(1) * cell + open(0) * std::tanh(sum(2));
    state = result.emplace_back(open(3) * std::tanh(cell));
  }
  return result;
}

struct OneCell {
  DType data = DType::FLOAT32;
  DType weights = DType::FLOAT32;
  Dim state_size = 1;
  Dim bias_size = 1;
  float cell_scale = 0x1p-12F;

  bool is_integer() const { return data == DType::INT8; }
  Array signal() const {
    return is_integer() ? quantized(data, {1, 3, 1}, 1.0F / 64, 3, {67, -29, 19})
                        : Array::of_reals({data, {1, 3, 1}}, {1, -0.5, 0.25});
  }

  void build(SingleOp& op) const {
    const Quantization state = is_integer() ? Quantization::per_tensor(1.0F / 128, -5) : Quantization();
    op.input(signal());
    for (const auto& matrices : {sixty_fourths_of_input, sixty_fourths_of_state})
      for (const int64_t weight : matrices)
        op.constant(weights == DType::INT8 ? quantized(weights, {1, 1}, 1.0F / 64, 0, {weight})
                                           : floats({1, 1}, {static_cast<float>(weight) / 64}));
    op.omitted().omitted().omitted();
    for (int gate = 0; gate < 4; ++gate)
      op.constant(is_integer() ? int32s({1}, {1024}) : floats({bias_size}, std::vector(bias_size, 0.25F)));
    op.omitted().omitted().variable({data, {1, state_size}, state});
    op.variable(is_integer() ? Type{DType::INT16, {1, 1}, Quantization::per_tensor(cell_scale, 0)}
                             : Type{data, {1, 1}});
    op.output(data, state);
    for (int i = 0; i < 5 && is_integer(); ++i) {
      Tensor* intermediate = op.model().main().add_tensor(cat("intermediate", i), {data, {0}, state});
      op.node().intermediates.push_back(intermediate);
    }
  }

  // The results of two runs, one after the other.
  Reals run_twice() const {
    SingleOp op(Op::UNIDIRECTIONAL_SEQUENCE_LSTM, {{opt::fused_activation_function, Activation::TANH}});
    build(op);
    runtime::Interpreter interpreter(op.model());
    Reals result;
    for (int run = 0; run < 2; ++run)
      for (const double value : interpreter.run({signal()})[0].reals())
        result.push_back(is_integer() ? (value + 5) / 128 : value);
    return result;
  }
};

}  // namespace

TEST_CASE("each form of the LSTM follows the equations, and keeps its state from run to run") {
  const Reals expected = textbook_lstm({1, -0.5, 0.25, 1, -0.5, 0.25});
  CHECK(largest_difference(OneCell{}.run_twice(), expected) < 1e-6);
  // A single value loses nothing when it is quantised over its own range.
  CHECK(largest_difference(OneCell{.weights = DType::INT8}.run_twice(), expected) < 1e-6);
  CHECK(largest_difference(OneCell{DType::INT8, DType::INT8}.run_twice(), expected) < 1.0 / 128);
}

TEST_CASE("an LSTM whose operands disagree is refused") {
  CHECK_FAILS_WITH(OneCell{.state_size = 2}.run_twice(), "the output state has shape [1,2], expected [1,1]");
  CHECK_FAILS_WITH(OneCell{.bias_size = 2}.run_twice(), "the input gate's bias has shape [2], expected [1]");
  for (const float scale : {0.001F, 0x1p-8F, 0x1p-16F})
    CHECK_FAILS_WITH((OneCell{DType::INT8, DType::INT8, 1, 1, scale}.run_twice()), "expected a power of two");
}
