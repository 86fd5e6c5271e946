#include "targets/tflite_micro/custom_kernels.hpp"

#include <algorithm>

#include "format/custom/attributes.hpp"
#include "targets/rules.hpp"

namespace opfit::targets::micro {
namespace {

struct KernelOperand {
  DType dtype;
  std::optional<int> rank;
};

using KernelOperands = std::vector<KernelOperand>;

struct CustomKernel {
  std::string_view name;
  std::string_view registration;
  KernelOperands inputs;  // these two are empty if their number varies
  KernelOperands outputs;
  std::vector<std::string_view> options;
  size_t state = 0;
  // Adds what depends on the operands and options. Those that the kernel would fail on are an Error.
  void (*add_memory)(const Node&, KernelMemory&) = nullptr;
};

constexpr size_t pointer_bytes = 8;

Dim size_option(const Node& node, std::string_view name, Dim min = 0) {
  const double size = format::flexbuffer_attributes(node.custom->options).number(name);
  require(size >= static_cast<double>(min) && size <= INT32_MAX, name, " is ", size);
  return static_cast<Dim>(size);
}

// A header, and each int16 value twice.
size_t ring_bytes(Dim capacity) { return 40 + checked_mul(capacity, 4); }

// One buffer for each row of the input, and tables of pointers to them.
void add_row_buffers(const Node& node, int row_rank, size_t tables, size_t bytes, KernelMemory& memory) {
  const Shape& shape = node.input()->shape();
  require(shape.rank() >= row_rank, "the input has rank ", shape.rank());
  const Dim rows = shape.elements(0, shape.rank() - row_rank);
  memory.persistent.assign(tables, checked_mul(rows, pointer_bytes));
  memory.persistent.push_back(checked_mul(rows, static_cast<Dim>(aligned(bytes))));
}

void require_rank_change(const Node& node, int change) {
  require(node.output()->rank() == node.input()->rank() + change, "it maps ", node.input()->shape(), " to ",
          node.output()->shape());
}

void require_type_option(const Node& node) {
  const DType stated = format::flexbuffer_attributes(node.custom->options).dtype("T");
  require(stated == node.input()->dtype(), "T is ", stated, ", and the input is ", node.input()->dtype());
}

void add_delay(const Node& node, KernelMemory& memory) {
  add_row_buffers(node, 1, 2, ring_bytes(node.input()->shape().back() + size_option(node, "delay_length")), memory);
}

void add_framer(const Node& node, KernelMemory& memory) {
  require_rank_change(node, 1);
  const Dim step = size_option(node, "frame_step", 1);
  require(node.input()->shape().back() % step == 0, "frame_step does not divide the input's last axis");
  add_row_buffers(node, 1, 2, ring_bytes(ceil_div(size_option(node, "frame_size"), step) * step), memory);
}

void add_overlap_add(const Node& node, KernelMemory& memory) {
  require_rank_change(node, -1);
  require_type_option(node);
  add_row_buffers(node, 2, 1, node.input()->shape().back() * element_size(node.input()->dtype()), memory);
}

void add_stacker(const Node& node, KernelMemory& memory) {
  const Dim frames = size_option(node, "stacker_left_context") + size_option(node, "stacker_right_context") + 1;
  memory.persistent = {ring_bytes(checked_mul(size_option(node, "num_channels"), frames))};
}

// KISS FFT's header, and its complex twiddles and buffer.
void add_fft(const Node& node, KernelMemory& memory) {
  require_rank_change(node, 0);
  require_type_option(node);
  const size_t length = size_option(node, "fft_length", 2), element = element_size(node.input()->dtype());
  require(length % 2 == 0, "fft_length is odd");
  memory.persistent = {288 + 2 * element * (length / 2 + length / 2 * 3 / 2)};
  if (node.custom->name == "SignalRfft")
    memory.scratch = {length * element};
  else if (node.input()->dtype() == DType::FLOAT32)
    memory.persistent[0] += 16;  // the length, to divide by
}

void add_filter_bank(const Node& node, KernelMemory& memory) {
  memory.persistent = {(size_option(node, "num_channels") + 1) * sizeof(uint64_t)};
}

void add_noise_estimate(const Node& node, KernelMemory& memory) {
  memory.persistent = {size_option(node, "num_channels") * sizeof(uint32_t)};
}

void add_circular_buffer(const Node& node, KernelMemory& /*memory*/) {
  require(node.input()->shape() == node.output()->shape().with(1, 1), "it maps ", node.input()->shape(), " to ",
          node.output()->shape());
}

void add_detection(const Node& node, KernelMemory& memory) {
  const Dim boxes = node.input(0)->shape()[1], kept = node.options[opt::max_detections];
  const Dim classes = node.options[opt::num_classes];
  memory.scratch = {static_cast<size_t>(boxes)};
  for (const Dim words_per_box : {Dim{4}, node.input(1)->shape()[2], Dim{1}, Dim{1}, kept, kept, Dim{1}, kept,
                                  std::max(classes, kept), std::min(boxes, kept)})
    memory.scratch.push_back(checked_mul(4 * boxes, words_per_box));
  memory.inspected = node.inputs();
}

// Each output is decoded from a pair of constants. The decoders' states differ a little, and this is the largest.
void add_decode(const Node& node, KernelMemory& memory) {
  constexpr size_t decoder_bytes = 80;
  require(!node.outputs().empty() && node.inputs().size() == 2 * node.outputs().size() &&
              std::ranges::all_of(node.inputs(), [](const Tensor* x) { return x != nullptr && x->is_constant(); }),
          "it needs two constants for each output");
  memory.persistent = {node.outputs().size() * pointer_bytes};
  for (const Tensor* output : node.outputs()) {
    const Quantization& quant = output->quant();
    memory.persistent.push_back(decoder_bytes);
    if (quant.is_per_channel() && std::ranges::any_of(quant.zero_points, [](int64_t zero) { return zero != 0; }))
      memory.persistent.push_back(quant.scales.size());
  }
}

// The address and the size of each operand. These sizes come from the kernel's source, since it needs the NPU.
void add_ethos_u(const Node& node, KernelMemory& memory) {
  require(node.input()->is_constant() && !node.custom->options.empty(), "it lacks its command stream or its options");
  memory.scratch.assign(2, (node.inputs().size() + node.outputs().size()) * pointer_bytes);
  memory.inspected = {node.input()};
}

// A kernel that takes several types has a row for each.
std::vector<CustomKernel> list_custom_kernels() {
  using enum fb::TensorType;
  const KernelOperand real{FLOAT32}, samples{INT16}, image{INT8, 4}, flag{BOOL, 0}, shift{INT32, 0};
  const KernelOperand shorts{INT16, 1}, energies{UINT32, 1}, sums{UINT64, 1};
  std::vector<CustomKernel> kernels{
      {"CIRCULAR_BUFFER", "AddCircularBuffer", {image}, {image}, {}, 8, add_circular_buffer},
      {"SignalDelay", "AddDelay", {samples}, {samples}, {}, 32, add_delay},
      {"SignalEnergy", "AddEnergy", {shorts}, {energies}, {"end_index", "start_index"}, 8},
      {"SignalFftAutoScale", "AddFftAutoScale", {shorts}, {shorts, shift}},
      {"SignalFilterBank",
       "AddFilterBank",
       {energies, shorts, shorts, shorts, shorts, shorts},
       {sums},
       {},
       64,
       add_filter_bank},
      {"SignalFilterBankLog", "AddFilterBankLog", {energies}, {shorts}, {"input_correction_bits", "output_scale"}, 8},
      {"SignalFilterBankSpectralSubtraction",
       "AddFilterBankSpectralSubtraction",
       {energies},
       {energies, energies},
       {},
       56,
       add_noise_estimate},
      {"SignalFilterBankSquareRoot", "AddFilterBankSquareRoot", {sums, shift}, {energies}},
      {"SignalFramer", "AddFramer", {samples}, {samples, flag}, {"prefill"}, 40, add_framer},
      {"SignalPCAN", "AddPCAN", {energies, energies, shorts}, {energies}, {"snr_shift"}, 4},
      {"SignalStacker", "AddStacker", {shorts}, {shorts, flag}, {"stacker_step"}, 56, add_stacker},
      {"SignalWindow", "AddWindow", {samples, shorts}, {samples}, {"shift"}, 8},
      {"TFLM_DECODE", "AddDecode", {}, {}, {}, 0, add_decode},
      {"TFLite_Detection_PostProcess",
       "AddDetectionPostprocess",
       {real, real, real},
       {real, real, real, real},
       {},
       112,
       add_detection},
      {"ethos-u", "AddEthosU", {}, {}, {}, 12, add_ethos_u}};
  for (const DType dtype : {FLOAT32, INT16, INT32}) {
    const KernelOperands one{KernelOperand{dtype}};
    kernels.push_back({"SignalRfft", "AddRfft", one, one, {}, 48, add_fft});
    kernels.push_back({"SignalIrfft", "AddIrfft", one, one, {}, 32, add_fft});
    if (dtype != INT32)
      kernels.push_back({"SignalOverlapAdd", "AddOverlapAdd", one, one, {"frame_step"}, 32, add_overlap_add});
  }
  return kernels;
}

// The row for the node's input type, or else any of that name.
const CustomKernel* custom_kernel_for(const Node& node) {
  static const std::vector<CustomKernel> kernels = list_custom_kernels();
  const Tensor* x = node.optional_input(0);
  const CustomKernel* found = nullptr;
  for (const CustomKernel& kernel : kernels)
    if (kernel.name == node.custom->name &&
        (found == nullptr || (x != nullptr && kernel.inputs[0].dtype == x->dtype())))
      found = &kernel;
  return found;
}

Finding operand_mismatch(const Tensors& given, const KernelOperands& expected, std::string_view noun) {
  if (expected.empty()) return std::nullopt;
  if (given.size() != expected.size())
    return cat("it has ", count_of(given.size(), noun), ", expected ", expected.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const auto [dtype, rank] = expected[i];
    if (given[i] == nullptr) return cat("it lacks ", noun, " ", i);
    if (given[i]->dtype() != dtype || (rank && given[i]->rank() != *rank))
      return cat(in_quotes(given[i]->name), " is ", given[i]->type, ", expected ", dtype,
                 rank ? cat(" of rank ", *rank) : "");
  }
  return std::nullopt;
}

}  // namespace

Finding custom_kernel_mismatch(const Node& node) {
  const CustomKernel* kernel = custom_kernel_for(node);
  if (kernel == nullptr) return std::nullopt;
  if (Finding found = operand_mismatch(node.inputs(), kernel->inputs, "input")) return found;
  if (Finding found = operand_mismatch(node.outputs(), kernel->outputs, "output")) return found;
  try {
    for (const std::string_view option : kernel->options)
      format::flexbuffer_attributes(node.custom->options).number(option);
    KernelMemory unused;
    add_custom_kernel_memory(node, unused);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

std::string custom_registration(const Node& node) {
  const CustomKernel* kernel = custom_kernel_for(node);
  return kernel != nullptr ? std::string(kernel->registration) : cat("AddCustom(\"", node.op_name(), "\")");
}

void add_custom_kernel_memory(const Node& node, KernelMemory& memory) {
  const CustomKernel* kernel = custom_kernel_for(node);
  if (kernel == nullptr) return;
  memory.state = kernel->state;
  if (kernel->add_memory != nullptr) kernel->add_memory(node, memory);
}

}  // namespace opfit::targets::micro
