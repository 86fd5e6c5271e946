// LSTM, GRU and RNN, as loops. TFLite's own layers keep their state from run to run, and ONNX's do not.

#include "import/control_flow.hpp"
#include "import/operators/layers.hpp"
#include "import/quantized.hpp"

namespace opfit::importer {
namespace {

using GateFunction = std::function<Value(const Value&)>;

// The activations take their parameters from two lists, in turn.
class ActivationReader {
 public:
  explicit ActivationReader(const OnnxNode& node)
      : lists_{node.reals("activation_alpha"), node.reals("activation_beta")} {}

  GateFunction read(std::string_view given) {
    const std::string name = lower_case(given);
    if (name == "sigmoid") return sigmoid;
    if (name == "tanh") return [](const Value& x) { return tanh(x); };
    if (name == "relu") return relu;
    if (name == "softsign") return [](const Value& x) { return x / (abs(x) + 1); };
    if (name == "softplus") return [](const Value& x) { return make_custom("Softplus", {x}); };
    if (name == "leakyrelu")
      return [a = next(0, 0.01)](const Value& x) { return fused_activation(x, "LeakyRelu", {a}); };
    if (name == "elu") return [a = next(0, 1)](const Value& x) { return relu(x) + make(Op::ELU, {minimum(x, 0)}) * a; };
    if (name == "thresholdedrelu") return [a = next(0)](const Value& x) { return select(greater(x, a), x, 0); };
    if (name == "affine") return [a = next(0), b = next(1)](const Value& x) { return x * a + b; };
    if (name == "scaledtanh") return [a = next(0), b = next(1)](const Value& x) { return tanh(x * b) * a; };
    require(name == "hardsigmoid", "its activation ", in_quotes(given), " is not supported");
    return [a = next(0, 0.2), b = next(1, 0.5)](const Value& x) { return fused_activation(x, "HardSigmoid", {a, b}); };
  }

 private:
  double next(size_t list, std::optional<double> usual = {}) {
    if (used_[list] < lists_[list].size()) return lists_[list][used_[list]++];
    require(usual.has_value(), "an activation lacks a parameter");
    return *usual;
  }

  std::array<std::vector<double>, 2> lists_;
  std::array<size_t, 2> used_{};
};

// One direction of a layer.
struct Cell {
  Value activate(size_t which, const Value& x) const { return activations[which](clip ? clamp(x, -*clip, *clip) : x); }

  size_t direction = 0;
  bool is_backwards = false;
  Value recurrence;       // [gates * hidden, hidden]
  Value recurrence_bias;  // only where it cannot be added to the input's
  std::vector<GateFunction> activations;
  std::optional<double> clip;
};

// Gives the next state, which begins with the hidden one. The input is already multiplied by its weights.
using CellStep = std::function<Values(const Cell& cell, const Value& input, const Values& state)>;

struct CellKind {
  Dim gates;
  size_t states;
  std::vector<std::string_view> activations;
  bool keeps_biases_apart = false;
};

// Inputs often give one size different names. This states that they agree, and the run fails if they do not.
Value with_sizes(const Value& x, const Sizes& sizes) {
  const auto is_same = [](const Size& a, const Size& b) { return a.name == b.name && a.stand_in == b.stand_in; };
  return std::ranges::equal(x.sizes(), sizes, is_same) ? x : make_sized(Op::RESHAPE, {x, to_value(sizes)}, {}, sizes);
}

// Both directions run in one loop.
class RecurrentLayer {
 public:
  RecurrentLayer(const OnnxNode& node, CellKind kind)
      : node_(node), kind_(std::move(kind)), is_batch_first_(node.flag("layout")), x_(time_first(node.input())) {
    const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
    cells_.resize(direction == "bidirectional" ? 2 : 1);
    cells_.back().is_backwards = direction != "forward";
    hidden_ = node.integer("hidden_size", matrix(2).dim(-1));
    const Dim rows = checked_mul(kind_.gates, hidden_);
    const Value weights = parameter(1, {rows, matrix(1).dim(-1)}), recurrence = parameter(2, {rows, hidden_}),
                biases = parameter(3, {checked_mul(rows, 2)});
    for (size_t d = 0; d < cells_.size(); ++d) {
      Cell& cell = cells_[d];
      cell.direction = d;
      cell.recurrence = pick(recurrence, 0, static_cast<Dim>(d));
      const Values bias = biases ? split_evenly(pick(biases, 0, static_cast<Dim>(d)), 0, 2) : Values(2);
      if (kind_.keeps_biases_apart) cell.recurrence_bias = bias[1];
      inputs_.push_back(dense(x_, pick(weights, 0, static_cast<Dim>(d)),
                              biases && !kind_.keeps_biases_apart ? bias[0] + bias[1] : bias[0]));
    }
    read_activations();
    read_lengths();
  }

  Dim hidden() const { return hidden_; }

  // An input with an entry of this shape for each direction. It may be omitted.
  Value parameter(size_t index, const Shape& shape) const {
    Value given = index < 3 ? matrix(index) : node_.optional_input(index);
    const Shape expected = shape.with_inserted(0, std::ssize(cells_));
    if (given && given.shape() != expected)
      fail("input ", index, " has shape ", given.shape(), ", expected ", expected);
    return given;
  }

  Values run(const CellStep& step) const {
    Loop loop{.count = x_.size(0), .state = initial_state()};
    for (const Cell& cell : cells_) loop.stacks_backwards.push_back(cell.is_backwards);
    loop.body = [&](const Value& index, const Values& state) { return advance(step, index, state); };
    const Values results = loop.count->is(1) ? unrolled(loop) : as_while(loop);

    // Exporters move the directions next to the channels, which then cancels this TRANSPOSE.
    Values outputs(1);
    if (const Values stacks(results.begin() + std::ssize(loop.state), results.end()); !stacks.empty())
      outputs[0] = transpose(stack(stacks, 2), is_batch_first_ ? Integers{1, 0, 2, 3} : Integers{0, 2, 1, 3});
    for (size_t k = 0; k < kind_.states; ++k) {
      Values last;
      for (const Cell& cell : cells_) {
        const Value& state = results[cell.direction * kind_.states + k];
        last.push_back(lengths_ ? select(greater(lengths_, 0), state, 0) : state);
      }
      outputs.push_back(stack(last, is_batch_first_ ? 1 : 0));
    }
    return outputs;
  }

 private:
  // DynamicQuantizeLSTM stores its two matrices transposed, with scales for each direction and perhaps each row.
  Value matrix(size_t index) const {
    if (node_.type() != "DynamicQuantizeLSTM") return node_.input(index);
    const auto by_row = [&](size_t at) { return reshape(node_.input(at), {node_.input(index).dim(0), -1, 1}); };
    return dequantize(transpose(node_.input(index), {0, 2, 1}), {by_row(6 + 2 * index), by_row(7 + 2 * index)});
  }

  Value time_first(const Value& x) const {
    if (x.rank() != 3) throw ShapeMismatch(cat("an input has shape ", open_shape(x.tensor()), ", expected 3 axes"));
    return is_batch_first_ ? move_axis(x, 1, 0) : x;
  }

  void read_activations() {
    const std::vector<std::string_view> names = node_.texts("activations");
    const size_t count = kind_.activations.size();
    require(names.empty() || names.size() >= count * cells_.size(), "it has too few activations");
    ActivationReader reader(node_);
    for (Cell& cell : cells_) {
      for (size_t i = 0; i < count; ++i)
        cell.activations.push_back(
            reader.read(names.empty() ? kind_.activations[i] : names[cell.direction * count + i]));
      if (node_.has("clip")) cell.clip = node_.real("clip");
    }
  }

  void read_lengths() {
    const Value given = node_.optional_input(4);
    const auto is_whole = [&](Dim length) { return x_.size(0).is(length); };
    if (!given || (given.is_constant() && std::ranges::all_of(given.integers(), is_whole))) return;
    lengths_ = with_sizes(cast(given, DType::INT32), {x_.size(1), 1});
    times_ = iota(x_.size(0));
  }

  Values initial_state() const {
    const Sizes sizes{x_.size(1), hidden_};
    Values state;
    for (const Cell& cell : cells_)
      for (size_t k = 0; k < kind_.states; ++k) {
        const Value given = node_.optional_input(5 + k);
        state.push_back(given ? with_sizes(pick(time_first(given), 0, static_cast<Dim>(cell.direction)), sizes)
                              : full(sizes, scalar(0)));
      }
    return state;
  }

  // Beyond a sample's length, its state stays and its output is zero.
  Iteration advance(const CellStep& step, const Value& index, const Values& state) const {
    Iteration iteration;
    for (auto first = state.begin(); const Cell& cell : cells_) {
      const Values before(first, first + static_cast<ptrdiff_t>(kind_.states));
      first += std::ssize(before);
      const Values after = step(cell, slice_at(inputs_[cell.direction], index, cell.is_backwards), before);
      const Value is_within = lengths_ ? less(slice_at(times_, index, cell.is_backwards), lengths_) : Value();
      for (size_t k = 0; k < after.size(); ++k)
        iteration.state.push_back(lengths_ ? select(is_within, after[k], before[k]) : after[k]);
      if (node_.is_output_used(0)) iteration.outputs.push_back(lengths_ ? select(is_within, after[0], 0) : after[0]);
    }
    return iteration;
  }

  const OnnxNode& node_;
  CellKind kind_;
  bool is_batch_first_;
  Value x_;  // [time, batch, channels]
  Dim hidden_ = 0;
  std::vector<Cell> cells_;
  Values inputs_;          // by direction: [time, batch, gates * hidden]
  Value lengths_, times_;  // omitted if every sample has the full length
};

}  // namespace

DEFINE_IMPORT(RNN) {
  return RecurrentLayer(node, {.gates = 1, .states = 1, .activations = {"Tanh"}})
      .run([](const Cell& cell, const Value& input, const Values& state) {
        return Values{cell.activate(0, input + dense(state[0], cell.recurrence))};
      });
}

// The gates are update, reset and candidate.
DEFINE_IMPORT(GRU) {
  const bool resets_last = node.flag("linear_before_reset");
  const RecurrentLayer layer(
      node, {.gates = 3, .states = 1, .activations = {"Sigmoid", "Tanh"}, .keeps_biases_apart = resets_last});
  return layer.run([&](const Cell& cell, const Value& input, const Values& state) {
    const Value& h = state[0];
    const Dim early_gates = resets_last ? 3 : 2, early_rows = early_gates * layer.hidden();
    const Values x = split_evenly(input, 1, 3),
                 r = split_evenly(dense(h, slice(cell.recurrence, 0, 0, early_rows), cell.recurrence_bias), 1,
                                  early_gates);
    const Value update = cell.activate(0, x[0] + r[0]), reset = cell.activate(0, x[1] + r[1]);
    const Value recurrent =
        resets_last ? reset * r[2] : dense(reset * h, slice(cell.recurrence, 0, early_rows, to_end));
    const Value candidate = cell.activate(1, x[2] + recurrent);
    return Values{candidate + update * (h - candidate)};
  });
}

// The gates are input, output, forget and candidate. The first three may have peepholes.
DEFINE_IMPORT(LSTM) {
  const bool couples_gates = node.flag("input_forget");
  const RecurrentLayer layer(node, {.gates = 4, .states = 2, .activations = {"Sigmoid", "Tanh", "Tanh"}});
  const Value given = layer.parameter(7, {3 * layer.hidden()});
  const Values peepholes = given ? split_evenly(given, 1, 3) : Values();
  return layer.run([&](const Cell& cell, const Value& input, const Values& state) {
    const Values sums = split_evenly(input + dense(state[0], cell.recurrence), 1, 4);
    const auto gate = [&](size_t k, const Value& c) {
      return cell.activate(0, given ? sums[k] + c * pick(peepholes[k], 0, static_cast<Dim>(cell.direction)) : sums[k]);
    };
    const Value admit = gate(0, state[1]), keep = couples_gates ? 1 - admit : gate(2, state[1]);
    const Value c = keep * state[1] + admit * cell.activate(1, sums[3]);
    return Values{gate(1, c) * cell.activations[2](c), c};
  });
}

DEFINE_IMPORT(microsoft_DynamicQuantizeLSTM) { return import_LSTM(node); }

}  // namespace opfit::importer
