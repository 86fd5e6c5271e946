#include "kernels/recurrent/lstm.hpp"

#include <cmath>

#include "ops/activation.hpp"
#include "ops/definition.hpp"
#include "ops/nn/lstm.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::Lstm;

constexpr std::array<std::string_view, 4> gate_names{"input", "forget", "cell", "output"};

// The sizes and options, without any tensor.
Lstm lstm_outline(const Call& call) {
  const Operand& weights = call.in(lstm_operand::from_input + Lstm::output_gate);
  const Operand* projection = call.optional_in(lstm_operand::projection);
  require_rank(call.in(), 3, "the input");
  require_rank(weights, 2, "the output gate's input matrix");
  if (projection != nullptr) require_rank(*projection, 2, "the projection");
  const Shape& input = call.in().shape();
  const bool is_time_major = call.options()[opt::time_major];
  return {.batch = static_cast<size_t>(input[is_time_major ? 1 : 0]),
          .steps = static_cast<size_t>(input[is_time_major ? 0 : 1]),
          .inputs = static_cast<size_t>(input[2]),
          .cells = static_cast<size_t>(weights.shape()[0]),
          .outputs = static_cast<size_t>((projection != nullptr ? *projection : weights).shape()[0]),
          .is_time_major = is_time_major,
          .cell_clip = call.options()[opt::cell_clip],
          .projection_clip = call.options()[opt::proj_clip],
          .quantizes_asymmetrically = call.options()[opt::asymmetric_quantize_inputs]};
}

// One weight or bias operand: whether the layer needs it, and its expected shape and type.
struct LstmPart {
  size_t operand;
  std::string role;
  bool is_expected;
  Shape shape;
  DType dtype;
};

std::vector<LstmPart> lstm_parts(const Call& call, const Lstm& lstm) {
  namespace at = lstm_operand;
  const auto has = [&](size_t operand) { return call.optional_in(operand) != nullptr; };
  const auto cells = static_cast<Dim>(lstm.cells);
  const auto outputs = static_cast<Dim>(lstm.outputs);
  const bool is_float = call.in().dtype() == FLOAT32;
  const DType weights = call.in(at::from_input + Lstm::output_gate).dtype();
  const DType biases = is_float ? FLOAT32 : INT32;
  std::vector<LstmPart> parts{{at::projection, "the projection", has(at::projection), {outputs, cells}, weights},
                              {at::projection_bias,
                               "the projection's bias",
                               has(at::projection) && has(at::projection_bias),
                               {outputs},
                               biases}};
  for (size_t gate = 0; gate < gate_names.size(); ++gate) {
    const bool exists = gate != Lstm::input_gate || has(at::from_input);
    const auto add = [&](size_t operand, std::string_view name, bool is_expected, Shape shape, DType dtype) {
      parts.push_back(
          {operand, cat("the ", gate_names[gate], " gate's ", name), exists && is_expected, std::move(shape), dtype});
    };
    add(at::from_input + gate, "input matrix", true, {cells, call.in().shape()[2]}, weights);
    if (is_float && cells == outputs && has(at::from_state + gate) && call.in(at::from_state + gate).rank() == 1)
      add(at::from_state + gate, "recurrent diagonal", true, {cells}, FLOAT32);
    else
      add(at::from_state + gate, "recurrent matrix", true, {cells, outputs}, weights);
    if (gate != Lstm::cell_gate)
      add(at::peephole[gate], "peephole", has(at::peephole[Lstm::output_gate]), {cells}, is_float ? weights : INT16);
    add(at::norm + gate, "normalisation", has(at::norm + Lstm::forget_gate), {cells}, is_float ? FLOAT32 : INT16);
    add(at::bias + gate, "bias", true, {cells}, biases);
  }
  return parts;
}

AxisMap lstm_axes(const Call& call) {
  return same_axes(call).first(2).with(call.options()[opt::time_major] ? 0 : 1, Link::mixed) + AxisMap(1);
}

double lstm_macs(const Node& node) {
  double weights = size_of_axes(node.optional_input(lstm_operand::projection));
  for (const size_t first : {lstm_operand::from_input, lstm_operand::from_state})
    for (size_t gate = 0; gate < 4; ++gate) weights += size_of_axes(node.optional_input(first + gate));
  return size_of_axes(node.input(), 0, 2) * weights;
}

Shapes infer_lstm(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Lstm lstm = lstm_outline(call);
  for (const LstmPart& part : lstm_parts(call, lstm)) {
    const Operand* operand = call.optional_in(part.operand);
    require((operand != nullptr) == part.is_expected, part.role,
            part.is_expected ? " is missing" : " is given without the other operands that it requires");
    if (operand != nullptr)
      require(operand->shape() == part.shape, part.role, " has shape ", operand->shape(), ", expected ", part.shape);
  }
  return {call.in().shape().with(2, static_cast<Dim>(lstm.outputs))};
}

// The five intermediates hold no data, only the quantisation of each gate's sum and of the hidden values.
void read_integer_scales(const Call& call, Lstm& lstm) {
  require_per_tensor(call.in().type, "the input");
  require_per_tensor(call.out().type, "the output");
  const Tensors& intermediates = call.node.intermediates;
  require(intermediates.size() == 5, "it has ", count_of(intermediates.size(), "intermediate"), ", expected 5");
  const auto quant_of = [&](size_t index, DType dtype) -> const Quantization& {
    require(intermediates[index] != nullptr, "intermediate ", index, " is missing");
    require_per_tensor({dtype, {}, intermediates[index]->quant()}, cat("intermediate ", index));
    return intermediates[index]->quant();
  };
  for (size_t gate = 0; gate < lstm.gates.size(); ++gate)
    if (call.optional_in(lstm_operand::norm + gate) != nullptr)
      lstm.gates[gate].sum_scale = quant_of(gate, INT16).scale();
  const Quantization& hidden = quant_of(4, INT8);
  lstm.hidden = {.scale = hidden.scale(), .zero_point = static_cast<int32_t>(hidden.zero_point())};

  const float scale = call.in(lstm_operand::cell).quant().scale();
  const float bits = 15 + std::log2(scale);
  lstm.cell_integer_bits = static_cast<int>(std::lround(std::clamp(bits, 0.0F, 6.0F)));
  require(std::fabs(bits - static_cast<float>(lstm.cell_integer_bits)) < 1e-3F, "the cell state has scale ", scale,
          ", expected a power of two from 2^-15 to 2^-9");
}

kernels::LstmTensor lstm_tensor(const Operand* operand) {
  if (operand == nullptr) return {};
  return {.data = operand->bytes,
          .is_float = operand->dtype() == FLOAT32,
          .is_vector = operand->rank() == 1,
          .scale = operand->quant().scale(),
          .zero_point = static_cast<int32_t>(operand->quant().zero_point())};
}

Lstm with_tensors(Lstm lstm, const Call& call) {
  const auto tensor = [&](size_t operand) { return lstm_tensor(call.optional_in(operand)); };
  lstm.input = tensor(0);
  lstm.output = lstm_tensor(&call.out());
  lstm.state = tensor(lstm_operand::state);
  lstm.cell = tensor(lstm_operand::cell);
  lstm.projection = tensor(lstm_operand::projection);
  lstm.projection_bias = tensor(lstm_operand::projection_bias);
  for (size_t gate = 0; gate < lstm.gates.size(); ++gate)
    lstm.gates[gate] = {.from_input = tensor(lstm_operand::from_input + gate),
                        .from_state = tensor(lstm_operand::from_state + gate),
                        .peephole = tensor(lstm_operand::peephole[gate]),
                        .norm = tensor(lstm_operand::norm + gate),
                        .bias = tensor(lstm_operand::bias + gate),
                        .sum_scale = lstm.gates[gate].sum_scale};
  return lstm;
}

Step prepare_lstm(const Call& call, Planner& planner) {
  Lstm lstm = lstm_outline(call);
  require(lstm.inputs > 0 && lstm.cells > 0 && lstm.outputs > 0, "its weights are empty");
  Dim macs_per_step = 0;
  for (const LstmPart& part : lstm_parts(call, lstm)) {
    if (!part.is_expected) continue;
    const Operand& operand = call.in(part.operand);
    require_dtype(operand, part.dtype, part.role);
    if (part.dtype == INT8 || part.dtype == INT16) require_per_tensor(operand.type, part.role);
    if (operand.rank() == 2) macs_per_step = checked_add(macs_per_step, part.shape.elements());
  }
  const bool is_float = call.in().dtype() == FLOAT32;
  check_state(call.in(lstm_operand::state), "the output state", call.in().dtype(), lstm.batch, lstm.outputs);
  check_state(call.in(lstm_operand::cell), "the cell state", is_float ? FLOAT32 : INT16, lstm.batch, lstm.cells);
  // As in LiteRT, the integer form uses tanh whatever its options say.
  if (is_float)
    lstm.activation = recurrent_activation(call.options().activation());
  else
    read_integer_scales(call, lstm);
  lstm.rounds_inputs = planner.settings().rounds_inputs;
  planner.describe("lstm", checked_mul(macs_per_step, call.in().shape().elements(0, 2)));
  const auto run = is_float ? kernels::run_float_lstm : kernels::run_integer_lstm;
  return [=, &call, &scratch = planner.scratch(lstm.scratch_bytes())] { run(with_tensors(lstm, call), scratch.bytes); };
}

int lstm_version(const Node& node) {
  if (node.options[opt::diagonal_recurrent_tensors]) return 4;
  if (node.input()->dtype() != FLOAT32 || node.input(In::input_to_forget)->dtype() != INT8) return 1;
  return node.options[opt::asymmetric_quantize_inputs] ? 3 : 2;
}

}  // namespace

Definition unidirectional_sequence_lstm() {
  return {.op = Op::UNIDIRECTIONAL_SEQUENCE_LSTM,
          .options_table = "UnidirectionalSequenceLSTMOptions",
          .inputs = {20, 24},
          .checks_omitted_inputs = true,
          .kind = OperatorKind::stateful,
          .types = {{FLOAT32, FLOAT32}, {FLOAT32, INT8}, {INT8, INT8}},
          .weights_operand = In::input_to_output,
          .infer = infer_lstm,
          .axes = {lstm_axes},
          .macs = lstm_macs,
          .prepare = prepare_lstm,
          .type_versions = {{INT16, 5}},
          .feature_version = lstm_version};
}

}  // namespace opfit::ops
