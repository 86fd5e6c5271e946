#include "ops/nn/lstm.hpp"

#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

namespace at = ops::lstm_operand;

// Builds the steps of a float LSTM. The gates' matrices are stacked, so each step has one product.
class LstmUnroller {
 public:
  LstmUnroller(const Node& node, Builder& b) : node_(node), b_(b) {
    for (Tensor* input : node.inputs())
      operands_.push_back(input == nullptr || input->is_variable ? nullptr : dequantized(b, input));
    operands_.resize(at::norm + 4);
    first_gate_ = operands_[at::from_input] != nullptr ? input_gate : forget_gate;
  }

  // `x` and the result are [steps * batch, size].
  Tensor* unroll(Tensor* x, Dim steps) {
    const Dim batch = x->shape()[0] / steps;
    const auto zeros = [&](Dim size) { return b_.floats(std::vector<float>(batch * size), {batch, size}); };
    Tensor* state = zeros(node_.output()->shape()[2]);
    cell_ = zeros(operands_[at::bias + output_gate]->shape()[0]);
    Tensor* recurrent = stacked(at::from_state);
    Tensors results = split(product(x, stacked(at::from_input), normalizes() ? nullptr : stacked(at::bias)), 0, steps);
    for (Tensor*& result : results) result = state = step(b_.add(result, product(state, recurrent, nullptr)));
    return b_.concatenate(results, 0);
  }

 private:
  enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };

  Tensor* step(Tensor* all_sums) {
    const Tensors sums = split(all_sums, 1, 4 - first_gate_);
    const auto gate = [&](Gate which) { return open(which, sums[which - first_gate_]); };
    Tensor* keep = gate(forget_gate);
    Tensor* admit = first_gate_ == input_gate ? gate(input_gate) : b_.make(Op::SUB, {b_.scalar(1), keep});
    Tensor* added = b_.mul(admit, gate(cell_gate));
    cell_ = clipped(b_.add(b_.mul(keep, cell_), added), "cell_clip");
    Tensor* show = gate(output_gate);
    Tensor* hidden = b_.mul(show, activated(cell_));
    if (operands_[at::projection] == nullptr) return hidden;
    return clipped(product(hidden, operands_[at::projection], operands_[at::projection_bias]), "proj_clip");
  }

  Tensor* open(Gate which, Tensor* sum) {
    if (which != cell_gate && operands_[at::peephole[which]] != nullptr)
      sum = b_.add(sum, b_.mul(cell_, operands_[at::peephole[which]]));
    if (normalizes()) {
      const auto mean = [&](Tensor* x) { return b_.make(Op::MEAN, {x, b_.int32s({1})}, {{"keep_dims", true}}); };
      Tensor* centred = b_.make(Op::SUB, {sum, mean(sum)});
      sum = b_.mul(centred, b_.make(Op::RSQRT, {plus(b_, mean(b_.mul(centred, centred)), 1e-8)}));
      sum = b_.add(b_.mul(sum, operands_[at::norm + which]), operands_[at::bias + which]);
    }
    return which == cell_gate ? activated(sum) : b_.make(Op::LOGISTIC, {sum});
  }

  Tensor* activated(Tensor* x) {
    switch (node_.options.activation()) {
      case Activation::NONE:
        return x;
      case Activation::RELU:
        return b_.make(Op::RELU, {x});
      case Activation::RELU6:
        return b_.make(Op::RELU6, {x});
      case Activation::RELU_N1_TO_1:
        return b_.make(Op::RELU_N1_TO_1, {x});
      case Activation::TANH:
        return b_.make(Op::TANH, {x});
      default:
        fail("its activation is not supported");
    }
  }

  Tensor* clipped(Tensor* x, std::string_view option) {
    const float limit = node_.options.real(option);
    if (!(limit > 0)) return x;
    return b_.make(Op::MINIMUM, {b_.make(Op::MAXIMUM, {x, b_.scalar(-limit)}), b_.scalar(limit)});
  }

  Tensor* stacked(size_t first) {
    const auto begin = operands_.begin() + static_cast<Dim>(first);
    return b_.concatenate(Tensors(begin + first_gate_, begin + 4), 0);
  }

  Tensor* product(Tensor* x, Tensor* weights, Tensor* bias) { return b_.make(Op::FULLY_CONNECTED, {x, weights, bias}); }

  Tensors split(Tensor* x, int axis, Dim count) {
    return b_.make_all(Op::SPLIT, {b_.int32(axis), x}, {{"num_splits", count}}, std::vector<Result>(count));
  }

  bool normalizes() const { return operands_[at::norm + forget_gate] != nullptr; }

  const Node& node_;
  Builder& b_;
  Tensors operands_;  // in float32
  Gate first_gate_;
  Tensor* cell_ = nullptr;
};

Outcome rewrite_unrolled_lstm(const Node& node, Builder& b) {
  constexpr Dim most_steps = 1024;
  require_static_floats(node);
  const bool is_time_major = node.options.flag("time_major");
  const auto with_other_major = [&](Tensor* x) { return is_time_major ? x : b.transpose(x, {1, 0, 2}); };
  Tensor* x = with_other_major(node.input());
  const Shape shape = x->shape();
  if (shape[0] == 1) return decline("it has one time step, so it needs the state of the previous run");
  if (shape[0] > most_steps) return decline("it has ", shape[0], " steps, and the limit is ", most_steps);
  if (node.input(at::from_state + 1)->rank() != 2) return decline("its recurrent weights are diagonal");
  if (node.output()->shape().elements() > largest_new_constant) return decline("its state is too large");
  for (const Tensor* state : {node.input(at::state), node.input(at::cell)})
    if (!state->is_variable || state->uses().size() > 1 || state->is_exposed() || state->is_input())
      return decline("its state ", in_quotes(state->name), " is used elsewhere");
  Tensor* y = LstmUnroller(node, b).unroll(b.reshape(x, {shape.elements(0, 2), shape[2]}), shape[0]);
  return b.replace(with_other_major(b.reshape(y, shape.with(2, y->shape()[1]))));
}

}  // namespace

const Pattern& unroll_lstm() {
  static const Pattern pattern{
      .name = "unroll-lstm",
      .summary = "Unrolls a float or dynamic-range LSTM of 2 to 1,024 steps; each run then starts from a zero state",
      .exactness = Exactness::within_rounding,
      .effects = {.drops_input_rounding = true, .drops_state = true},
      .ops = {Op::UNIDIRECTIONAL_SEQUENCE_LSTM},
      .apply = rewrite_unrolled_lstm};
  return pattern;
}

}  // namespace opfit::transforms
