#include "fuzz/subjects.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "driver/model_input.hpp"
#include "driver/transform.hpp"
#include "evaluate/sample_inputs.hpp"
#include "evaluate/verify.hpp"
#include "format/custom/decoders.hpp"
#include "format/model/appended_zip.hpp"
#include "format/model_file.hpp"
#include "format/onnx/reader.hpp"
#include "format/tensor_files.hpp"
#include "format/zip_archive.hpp"
#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "report/inspection.hpp"
#include "rewrite/stale_shapes.hpp"
#include "runtime/interpreter.hpp"
#include "support/message.hpp"
#include "support/model_bytes.hpp"
#include "targets/target_file.hpp"

namespace opfit::test {
namespace {

const ops::RunSettings tight_limits{.fuses = false, .memory_limit = 16 << 20, .loop_limit = 32, .work_limit = 5e7};

void promise(bool holds, const std::string& broken) {
  if (!holds) throw std::logic_error(broken);
}

// For work on what opfit itself made, where even an Error is a finding.
template <class Work>
auto surely(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw std::logic_error(cat("opfit refuses its own output: ", error.what()));
  }
}

void read_and_write_model(const Bytes& file) {
  const Model model = read_model(file);
  for (const FileFormat format : {model.source_format, FileFormat::circle, FileFormat::tflite}) {
    const Bytes written = model_bytes(model, format);
    promise(surely([&] { return model_bytes(read_model(written), format); }) == written,
            "a second round changes the file");
    if (format == model.source_format) inspection_dot(model);
  }
  inspection_text(model);
}

// Every decoder gets every input, as the options of a pooling and of an unpooling.
void decode_custom_options(const Bytes& options) {
  Graph graph;
  const auto tensor = [&](DType dtype) { return graph.add_tensor("", {dtype, {1, 2, 2, 1}}); };
  Node& node = *graph.add_node({.op = Op::CUSTOM}, {tensor(DType::FLOAT32), tensor(DType::INT32)},
                               {tensor(DType::FLOAT32), tensor(DType::INT64)});
  bool is_decoded = false;
  for (const std::string_view name : format::known_custom_names()) {
    CustomOperator custom{.name = std::string(name), .options = options};
    node.options = {};
    format::decode_custom_operator(custom, node);
    promise(printable(custom.fault) == custom.fault, "a message is not safe to show");
    is_decoded = is_decoded || custom.fault.empty();
  }
  require(is_decoded, "no decoder takes these options");
}

void read_and_write_tensors(const Bytes& file) {
  const std::vector<NamedArray> arrays =
      tensor_file_kind(file) == TensorFileKind::npz ? read_npz(file) : std::vector<NamedArray>{{"", read_npy(file)}};
  for (const NamedArray& named : arrays)
    promise(surely([&] { return read_npy(write_npy(named.array)); }) == named.array, "an array changes when written");
}

void move_appended_zip(const Bytes& file) {
  const Bytes archive = format::detach_zip(file, 0).archive;
  require(!archive.empty(), "there is no archive");
  constexpr size_t model_size = 48;
  std::vector<std::byte> moved(model_size);
  const Bytes placed = surely([&] { return format::place_zip(archive, model_size); });
  moved.insert(moved.end(), placed.span().begin(), placed.span().end());
  promise(surely([&] { return format::detach_zip(Bytes::of(moved), model_size).archive; }) == archive,
          "moving changes the archive");
  read_zip(archive);
}

// Sizes in between are valid and merely slow. Those beyond must be refused at once.
bool is_quick_to_judge(const Model& model) {
  const auto is_quick = [](const Tensor& tensor) {
    const Shape shape = stretched_shape(tensor);
    const double elements = std::accumulate(shape.begin(), shape.end(), 1.0, [](double product, Dim size) {
      return product * static_cast<double>(std::max<Dim>(size, 1));
    });
    return elements <= (tensor.is_input() ? 0x1p15 : 0x1p18) || elements >= 0x1p31;
  };
  return std::ranges::all_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::all_of(graph.tensors(), is_quick); });
}

bool is_far_from_overflow(const ops::Operand* operand) {
  return operand == nullptr || !is_float(operand->dtype()) || operand->tensor->annotations ||
         std::ranges::all_of(runtime::snapshot(*operand).reals(), [](double value) { return std::fabs(value) < 1e37; });
}

// Rewrites take the file's word for a shape that cannot be inferred, and many promise nothing about infinities.
bool breaks_an_assumption(const Bytes& file, const std::vector<Array>& fed) {
  Model model = read_model(file);
  correct_shapes(model);
  bool breaks = false;
  const runtime::Observer examine = [&](const runtime::FinishedStep& step) {
    const auto& [node, inputs, outputs, margins, may_break_ties] = step.call;
    breaks |= !std::ranges::all_of(inputs, is_far_from_overflow) || !std::ranges::all_of(outputs, is_far_from_overflow);
    for (const ops::Operand* output : outputs)
      if (has_known_shape(*output->tensor) && output->shape() != output->tensor->shape())
        breaks |= !has_known_input_shapes(node) || !ops::infer_shapes(node);
  };
  message_of([&] { runtime::Interpreter(model, tight_limits).run(fed, examine); });
  return breaks;
}

void convert_and_run(const Bytes& file, const TransformOptions& options) {
  Model model = read_model(file);
  require(is_quick_to_judge(model), "the model would take long");
  const Exactness exactness = transform(model, options).exactness();
  const Bytes written = model_bytes(model, model.source_format);
  const Model original = read_model(file);
  const Verification verdict =
      verify(original, surely([&] { return read_model(written); }), {.settings = tight_limits});
  if (verdict.agrees() || verdict.failure.find("limit") != std::string::npos) return;
  promise(verdict.interface_change.empty(), "the interface changes: " + verdict.interface_change);
  if (breaks_an_assumption(file, verdict.last_inputs)) return;
  promise(verdict.failure.empty(), "the converted model fails: " + verdict.failure);
  promise(exactness == Exactness::within_rounding,
          cat("exact rewrites for ", options.target != nullptr ? options.target->name : "no target", " change ",
              verdict.first_difference ? cat(*verdict.first_difference) : "an output"));
}

// The bytes choose the flags too, so that a file alone repeats a finding.
void convert_and_run_as_chosen(const Bytes& file) {
  const size_t choice = std::accumulate(file.text().begin(), file.text().end(), size_t{0},
                                        [](size_t sum, char byte) { return sum + static_cast<uint8_t>(byte); });
  const std::vector<std::string> names = targets::builtin_target_names();
  const size_t target = choice / 2 % (names.size() + 1);
  convert_and_run(file, {.target = target < names.size() ? targets::find_target(names[target]) : nullptr,
                         .exact = choice % 2 == 0,
                         .checks_invariants = true});
}

// What is imported must be a valid model that can be written, read back and, unless its values forbid it, run.
void import_and_run(const Bytes& file) {
  require(onnx::is_onnx(file), "it is not ONNX");
  const Model model = open_model({"fuzzed", file});
  surely([&] { ops::verify(model); });
  const Bytes bytes = model_bytes(model, FileFormat::tflite);
  const Model written = surely([&] { return read_model(bytes); });
  require(is_quick_to_judge(written), "the model would take long");
  runtime::Interpreter(written, tight_limits).run(sample_inputs(written, written.main()));
}

template <void (*Work)(const Bytes&)>
bool takes(const Bytes& bytes) {
  try {
    Work(bytes);
    return true;
  } catch (const Error& error) {
    std::string message = error.what();
    if (Work == import_and_run) std::erase(message, '\n');  // a refusal has a line for each operator
    promise(printable(message) == message, cat("a message is not safe to show: ", printable(message)));
    return false;
  }
}

}  // namespace

const std::map<std::string, Subject>& fuzz_subjects() {
  static const std::map<std::string, Subject> subjects{{"model", takes<read_and_write_model>},
                                                       {"options", takes<decode_custom_options>},
                                                       {"tensors", takes<read_and_write_tensors>},
                                                       {"zip", takes<move_appended_zip>},
                                                       {"onnx", takes<import_and_run>},
                                                       {"convert", takes<convert_and_run_as_chosen>}};
  return subjects;
}

}  // namespace opfit::test
