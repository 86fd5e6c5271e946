#include "transforms/state/lstm.hpp"

#include "ops/inference.hpp"
#include "ops/nn/lstm.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"

namespace opfit::transforms {
namespace {

namespace at = ops::lstm_operand;

// The gates' matrices are stacked, so each step has one product. For an int8 LSTM, values saturate where its kernel's
// do, and the output is rounded to 8 bits at each step.
class LstmUnroller {
 public:
  LstmUnroller(const Node& node, Builder& b, LstmState& state)
      : node_(node), b_(b), state_(state), is_integer_(node.input()->dtype() == DType::INT8) {
    for (Tensor* input : std::span(node.inputs()).subspan(1))
      operands_.push_back(input == nullptr || input->is_variable ? nullptr : dequantized(b, input));
    operands_.resize(at::norm + 4);
    first_gate_ = operands_[at::from_input] != nullptr ? input_gate : forget_gate;
    if (is_integer_) use_kernel_scales();
  }

  // `x` and the result are [steps * batch, size].
  Tensor* unroll(Tensor* x, Dim steps) {
    Tensor* recurrent = stacked(at::from_state);
    Tensor* from_input =
        product(dequantized(b_, x), stacked(at::from_input), normalizes() ? nullptr : stacked(at::bias));
    Tensors results = split(saturated_sum(from_input), 0, steps);
    for (Tensor*& result : results) {
      result = step(saturated_sum(b_.add(result, product(state_.output, recurrent, nullptr))));
      state_.output = is_integer_ ? dequantized(b_, relabelled(result, node_.input(at::state))) : result;
    }
    return relabelled(b_.concatenate(results, 0), node_.output());
  }

 private:
  enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };

  // The kernel adds a bias to the integer products, whatever scale the bias is stored with.
  void use_kernel_scales() {
    require(!normalizes(), "it is an int8 LSTM with layer normalisation");
    require(node_.intermediates.size() == 5 && node_.intermediates[4] != nullptr, "it lacks its intermediates");
    const auto rescale = [&](size_t bias, size_t weights, const Tensor* x) {
      if (operands_[bias] == nullptr) return;
      require(node_.input(bias)->is_plain_constant(), "a bias is computed");
      std::vector<double> values = node_.input(bias)->value().reals();
      for (double& value : values) value *= double{node_.input(weights)->quant().scale()} * x->quant().scale();
      operands_[bias] = b_.constant(Array::of_reals({DType::FLOAT32, node_.input(bias)->shape()}, values));
    };
    for (size_t gate = 0; gate < 4; ++gate) rescale(at::bias + gate, at::from_input + gate, node_.input());
    rescale(at::projection_bias, at::projection, node_.intermediates[4]);
  }

  Tensor* step(Tensor* all_sums) {
    const Tensors sums = split(all_sums, 1, 4 - first_gate_);
    const auto gate = [&](Gate which) { return open(which, sums[which - first_gate_]); };
    Tensor* keep = gate(forget_gate);
    Tensor* admit = first_gate_ == input_gate ? gate(input_gate) : b_.make(Op::SUB, {b_.scalar(1), keep});
    Tensor* added = b_.mul(admit, gate(cell_gate));
    const float max_cell = is_integer_ ? node_.input(at::cell)->quant().scale() * INT16_MAX : INFINITY;
    state_.cell = clipped(b_.add(b_.mul(keep, state_.cell), added), std::min(limit_in(opt::cell_clip), max_cell));
    Tensor* show = gate(output_gate);
    Tensor* hidden = b_.mul(show, activated(state_.cell));
    if (is_integer_) hidden = b_.make(Op::QUANTIZE, {hidden}, {}, {DType::INT8, hidden_quantization()});
    if (operands_[at::projection] == nullptr) return hidden;
    Tensor* projected = product(dequantized(b_, hidden), operands_[at::projection], operands_[at::projection_bias]);
    if (!is_integer_) return clipped(projected, limit_in(opt::proj_clip));
    // The kernel clips the stored values, whatever their zero point.
    const Quantization& quant = node_.input(at::state)->quant();
    if (const float steps = std::trunc(limit_in(opt::proj_clip) / node_.output()->quant().scale());
        steps >= 1 && !std::isinf(steps))
      for (const auto& [op, stored] : {std::pair{Op::MAXIMUM, -std::min(steps, 127.0F)}, {Op::MINIMUM, steps}})
        projected =
            b_.make(op, {projected, b_.scalar((stored - static_cast<float>(quant.zero_point())) * quant.scale())});
    return b_.make(Op::QUANTIZE, {projected}, {}, {DType::INT8, quant});
  }

  Tensor* open(Gate which, Tensor* sum) {
    if (which != cell_gate && operands_[at::peephole[which]] != nullptr)
      sum = saturated_sum(b_.add(sum, b_.mul(state_.cell, operands_[at::peephole[which]])));
    if (normalizes()) {
      const auto mean = [&](Tensor* x) { return b_.make(Op::MEAN, {x, b_.int32s({1})}, {{opt::keep_dims, true}}); };
      Tensor* centred = b_.make(Op::SUB, {sum, mean(sum)});
      Tensor* epsilon = nullptr;
      if (b_.float_format().is_narrow()) {  // dividing by the peak keeps the squares and epsilon in range
        Tensor* peak = b_.make(Op::REDUCE_MAX, {b_.make(Op::ABS, {centred}), b_.int32s({1})}, {{opt::keep_dims, true}});
        peak = b_.make(Op::MAXIMUM, {peak, b_.scalar(1e-4F)});
        centred = b_.make(Op::DIV, {centred, peak});
        epsilon = b_.make(Op::SQUARE, {b_.make(Op::DIV, {b_.scalar(1e-4F), peak})});
      } else {
        epsilon = b_.scalar(1e-8F);
      }
      sum = b_.mul(centred, b_.make(Op::RSQRT, {b_.add(mean(b_.mul(centred, centred)), epsilon)}));
      sum = b_.add(b_.mul(sum, operands_[at::norm + which]), operands_[at::bias + which]);
    }
    return which == cell_gate ? activated(sum) : b_.make(Op::LOGISTIC, {sum});
  }

  Tensor* activated(Tensor* x) {
    switch (is_integer_ ? Activation::TANH : node_.options.activation()) {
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

  float limit_in(opt::Field<float> option) const {
    const float limit = node_.options[option];
    return limit > 0 ? limit : INFINITY;
  }

  Tensor* clipped(Tensor* x, float limit) {
    if (std::isinf(limit)) return x;
    return b_.make(Op::MINIMUM, {b_.make(Op::MAXIMUM, {x, b_.scalar(-limit)}), b_.scalar(limit)});
  }

  // The int8 kernel holds the gates' sums in Q3.12.
  Tensor* saturated_sum(Tensor* x) { return is_integer_ ? clipped(x, 8) : x; }

  // Before a projection the kernel subtracts the zero point, which decides where values saturate.
  Quantization hidden_quantization() const {
    const Quantization& stored = node_.intermediates[4]->quant();
    if (operands_[at::projection] == nullptr) return stored;
    return Quantization::per_tensor(stored.scale(), std::min<int64_t>(-stored.zero_point(), INT8_MAX));
  }

  Tensor* relabelled(Tensor* x, const Tensor* like) {
    return !is_integer_ || x->quant() == like->quant() ? x : with_quantization(b_, x, like->quant());
  }

  Tensor* stacked(size_t first) {
    const auto begin = operands_.begin() + static_cast<Dim>(first);
    return b_.concatenate(Tensors(begin + first_gate_, begin + 4), 0);
  }

  Tensor* product(Tensor* x, Tensor* weights, Tensor* bias) { return b_.make(Op::FULLY_CONNECTED, {x, weights, bias}); }

  Tensors split(Tensor* x, int axis, Dim count) {
    if (count == 1) return {x};
    return b_.make_all(Op::SPLIT, {b_.int32(axis), x}, {{opt::num_splits, count}}, std::vector<Result>(count));
  }

  bool normalizes() const { return operands_[at::norm + forget_gate] != nullptr; }

  const Node& node_;
  Builder& b_;
  LstmState& state_;
  bool is_integer_;
  Tensors operands_{nullptr};  // the weights, in float32
  Gate first_gate_;
};

}  // namespace

Tensor* unrolled_lstm(const Node& node, Builder& b, LstmState& state) {
  constexpr Dim max_steps = 1024;
  ops::check_node(node);
  const bool is_time_major = node.options[opt::time_major];
  const auto with_other_major = [&](Tensor* x) { return is_time_major ? x : b.transpose(x, {1, 0, 2}); };
  Tensor* x = with_other_major(node.input());
  const Shape shape = x->shape();
  require(shape[0] > 0 && shape[0] <= max_steps, "it has ", shape[0], " steps, and the limit is ", max_steps);
  require(node.input(at::from_state + 1)->rank() == 2, "its recurrent weights are diagonal");
  require(node.output()->shape().elements() <= largest_new_constant, "its state is too large");
  Tensor* y = LstmUnroller(node, b, state).unroll(b.reshape(x, {shape.elements(0, 2), shape[2]}), shape[0]);
  return with_other_major(b.reshape(y, shape.with(2, y->shape()[1])));
}

}  // namespace opfit::transforms
