#include "driver/options.hpp"

#include <cmath>
#include <filesystem>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "evaluate/labels.hpp"
#include "evaluate/sample_files.hpp"
#include "format/bundle.hpp"
#include "format/c_array.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/onnx.hpp"
#include "targets/target_file.hpp"
#include "transforms/interface/pixels.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
#include "transforms/metadata/runtime_version.hpp"

namespace opfit {
namespace {

template <class... Parts>
void require_usage(bool holds, const Parts&... parts) {
  if (!holds) throw UsageError(cat(parts...));
}

template <class Value>
Value chosen(const std::map<std::string, Value>& choices, const std::string& word, std::string_view flag) {
  std::vector<std::string> words;
  for (const auto& choice : choices) words.push_back(choice.first);
  require_usage(choices.contains(word), flag, " is ", in_quotes(word), ", expected one of ", join(words));
  return choices.at(word);
}

std::optional<DType> port_type(const std::string& word, std::string_view flag) {
  return word.empty() ? std::nullopt : std::optional(chosen(port_types_by_name(), word, flag));
}

quantizer::Pin pin_in(const std::string& text, quantizer::Mode mode) {
  const size_t split = text.rfind('=');
  require_usage(split != std::string::npos && split > 0, "--precision is ", in_quotes(text),
                ", expected PATTERN=TYPE, such as 'head/*=int16'");
  std::map<std::string, DType> types{{"int8", DType::INT8}, {"float32", DType::FLOAT32}};
  for (const DType more : is_static(mode) ? std::vector{DType::INT16} : std::vector{DType::INT4, DType::FLOAT16})
    types[cat(more)] = more;
  return {text.substr(0, split), chosen(types, text.substr(split + 1), "the type in --precision")};
}

// `parsed` has all the other options.
std::optional<quantizer::Request> resolve_quantization(const api::ConvertOptions& given, const ConvertOptions& parsed) {
  const bool has_data = !given.calibration.empty() || !given.calibration_samples.empty();
  if (given.quantize.empty()) {
    for (const auto& [is_given, flag] : {std::pair{has_data, "--calibration"},
                                         {given.min_snr.has_value(), "--min-snr"},
                                         {given.min_agreement.has_value(), "--min-agreement"},
                                         {!given.precision.empty(), "--precision"},
                                         {given.per_tensor, "--per-tensor"},
                                         {!given.truth.empty(), "--truth"}})
      require_usage(!is_given, flag, " needs --quantize");
    return std::nullopt;
  }
  quantizer::Request request{.mode = chosen(quantizer::modes_by_name(), given.quantize, "--quantize"),
                             .min_snr = given.min_snr,
                             .input_type = parsed.transform.input_type,
                             .output_type = parsed.transform.output_type,
                             .allows_blocks = given.runtime_version.empty() ||
                                              transforms::release_numbers(given.runtime_version) >=
                                                  transforms::ReleaseNumbers{2, transforms::first_with_blocks},
                             .min_agreement = given.min_agreement,
                             .is_per_tensor = given.per_tensor,
                             .must_fit = given.strict,
                             .settings = parsed.verification.settings};
  for (const std::string& text : given.precision) request.pins.push_back(pin_in(text, request.mode));
  require_usage(
      !given.per_tensor || (request.mode != quantizer::Mode::int4 && request.mode != quantizer::Mode::float16),
      "--per-tensor is for int8 weights");
  require_usage(!given.min_agreement || (*given.min_agreement > 0 && *given.min_agreement <= 1),
                "--min-agreement must be a share, such as 0.95");
  require_usage(has_data || (!given.min_agreement && given.truth.empty()),
                given.truth.empty() ? "--min-agreement" : "--truth", " needs --calibration");
  request.settings.threads = given.run.threads.value_or(core_count());
  require_usage(!given.exact, "--quantize changes the results, so it cannot go with --exact");
  require_usage(!given.min_snr || std::isfinite(*given.min_snr), "--min-snr must be a number of dB");
  require_usage(has_data || (!is_static(request.mode) && !(given.min_snr > no_snr_floor)),
                given.min_snr > no_snr_floor ? "--min-snr" : cat("--quantize ", given.quantize),
                " needs --calibration: an .npy, an .npz, or a folder of these or of photos");
  if (has_data)
    request.open_samples = [path = given.calibration, items = arrays_of(given.calibration_samples),
                            normalization = parsed.verification.normalization, truth = given.truth,
                            cache = std::make_shared<PhotoCache>()](const EntryPoint& entry) {
      SampleSet samples =
          items.empty() ? open_samples(entry, path, normalization, cache) : samples_in(entry, items, normalization);
      add_labels(samples, entry, truth);
      return samples;
    };
  return request;
}

size_t bytes_given(const std::string& text, std::string_view flag) {
  const std::optional<size_t> bytes = parse_bytes(text);
  require_usage(bytes.has_value(), flag, " is ", in_quotes(text), ", expected ", size_example);
  return bytes.value_or(0);
}

// A flag overrides the target file.
void resolve_budgets(const api::ConvertOptions& given, TransformOptions& transform) {
  if (transform.target) transform.max_flash = transform.target->budgets.flash;
  if (!given.max_flash.empty()) transform.max_flash = bytes_given(given.max_flash, "--max-flash");
  if (given.max_arena.empty()) return;
  const std::string_view advice = transform.target ? transform.target->backend.memory_advice : "";
  require_usage(transform.target && transform.target->backend.footprint != nullptr,
                "--max-arena needs --target tflite-micro, or a target file that extends it", advice.empty() ? "" : "; ",
                advice);
  const auto target = std::make_shared<targets::Target>(*transform.target);
  target->budgets.arena =
      given.max_arena == "min" ? targets::Budgets::least : bytes_given(given.max_arena, "--max-arena");
  transform.target = target;
}

// Metadata cannot say that a model takes BGR, and MediaPipe refuses a mean or std for each channel.
void resolve_interface(const api::ConvertOptions& given, ConvertOptions& options) {
  TransformOptions& transform = options.transform;
  Normalization& scaling = options.verification.normalization;
  if (given.metadata || !given.labels.empty()) transform.metadata.emplace();
  if (!given.labels.empty())
    transform.metadata = {given.labels == "-" ? "labels.txt" : std::filesystem::path(given.labels).filename(),
                          read_file(given.labels)};
  require_usage(!transform.metadata || !given.strip, "--strip would remove what --metadata and --labels write");
  const bool takes_bytes = transform.input_type == DType::UINT8;
  transform.folds_preprocessing =
      given.fold_preprocessing || (transform.metadata && (scaling.is_bgr || !transforms::is_uniform(scaling)));
  require_usage(!transform.folds_preprocessing || !scaling.empty(),
                given.fold_preprocessing ? "--fold-preprocessing" : "--bgr with --metadata", " needs --mean or --std");
  require_usage(!transform.folds_preprocessing || !given.exact,
                "--fold-preprocessing changes the rounding, so it cannot go with --exact");
  const bool shapes_model = transform.folds_preprocessing || transform.metadata || takes_bytes;
  if (shapes_model) transform.pixels = scaling;
  if (transform.folds_preprocessing) scaling = transforms::raw_pixels(scaling.fit);

  const bool has_samples = !given.input.empty() || !given.calibration.empty() || !given.calibration_samples.empty();
  require_usage(has_samples || shapes_model || scaling.empty(),
                "--mean and --std need --calibration, --input, --metadata, --fold-preprocessing or --input-type uint8");
  require_usage(has_samples || (given.photo_fit.empty() && (!given.bgr || transform.folds_preprocessing)),
                "--photo-fit and --bgr need --calibration or --input; they do not change the model");

  transform.outputs.order = given.output_order;
  for (const std::string& text : given.rename_output) {
    const size_t split = text.rfind('=');
    require_usage(split != std::string::npos && split + 1 < text.size(), "--rename-output is ", in_quotes(text),
                  ", expected OLD=NEW");
    transform.outputs.renames.emplace_back(text.substr(0, split), text.substr(split + 1));
  }
}

std::vector<NamedArray> views_of(const std::vector<api::Tensor>& tensors) {
  std::vector<NamedArray> arrays;
  std::ranges::transform(tensors, std::back_inserter(arrays), array_of);
  return arrays;
}

InputShape input_shape(const std::string& input, const std::vector<int64_t>& sizes) {
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 1 && size <= INT32_MAX; }),
          in_quotes(cat(input, "=", join(sizes, ","))),
          " is no shape: expected positive sizes, as in NAME=1,224,224,3");
  return {input, Shape(sizes)};
}

void set_format(ConvertOptions& options, const api::ConvertOptions& given, FileFormat format) {
  const bool is_onnx = format == FileFormat::onnx;
  require_usage(is_onnx || (!given.opset && !given.channels_first), given.opset ? "--opset" : "--channels-first",
                " is for an ONNX output");
  for (const auto& [is_given, flag] : {std::pair{!given.runtime_version.empty(), "--runtime-version"},
                                       {!given.max_arena.empty(), "--max-arena"},
                                       {given.metadata, "--metadata"},
                                       {!given.labels.empty(), "--labels"}})
    require_usage(!is_onnx || !is_given, flag, " is not for an ONNX output");
  require_usage(!given.opset || (given.opset >= onnx::min_opset && given.opset <= onnx::max_opset),
                "--opset must be from ", onnx::min_opset, " to ", onnx::max_opset);
  options.format = format;
  options.transform.is_for_circle = format == FileFormat::circle;
  options.transform.takes_channels_first = given.channels_first;
  if (!is_onnx) return;
  const auto& target = options.transform.target;
  const int own = target && target->reads == FileFormat::onnx ? target->dialect.opset : onnx::default_opset;
  options.transform.onnx_opset = given.opset.value_or(own != onnx::default_opset ? own : 0);
  require_usage(!given.opset || given.opset >= own || !target || target->reads != FileFormat::onnx,
                "the target's rules are for opset ", own, ", so --opset cannot be lower");
}

}  // namespace

const std::map<std::string, FileFormat>& formats_by_name() {
  static const std::map<std::string, FileFormat> formats{
      {"circle", FileFormat::circle}, {"tflite", FileFormat::tflite}, {"onnx", FileFormat::onnx}};
  return formats;
}

const std::map<std::string, DType>& port_types_by_name() {
  static const std::map<std::string, DType> types{
      {"float32", DType::FLOAT32}, {"int8", DType::INT8}, {"uint8", DType::UINT8}, {"int16", DType::INT16}};
  return types;
}

const std::map<std::string, transforms::StateMode>& state_modes_by_name() {
  using enum transforms::StateMode;
  static const std::map<std::string, transforms::StateMode> modes{{"keep", keep}, {"ports", ports}, {"reset", reset}};
  return modes;
}

const std::map<std::string, kernels::Rounding>& roundings_by_name() {
  using kernels::Rounding;
  static const std::map<std::string, Rounding> roundings{{"away-from-zero", Rounding::away_from_zero},
                                                         {"upward", Rounding::upward},
                                                         {"single", Rounding::single},
                                                         {"xnnpack", Rounding::xnnpack},
                                                         {"float16", Rounding::float16}};
  return roundings;
}

std::map<std::string, kernels::Isa> isas_by_name() {
  std::map<std::string, kernels::Isa> isas;
  for (const kernels::Isa isa : kernels::runnable_isas()) isas.emplace(name_of(isa), isa);
  return isas;
}

kernels::Rounding resolve_rounding(const std::string& name) { return chosen(roundings_by_name(), name, "--rounding"); }

ops::RunSettings resolve(const api::RunOptions& given) {
  ops::RunSettings settings{.threads = given.threads.value_or(1), .work_limit = given.work_limit};
  require_usage(settings.threads >= 1 && settings.threads <= 256, "--threads must be from 1 to 256");
  if (!given.isa.empty()) settings.isa = chosen(isas_by_name(), given.isa, "--isa");
  if (!given.rounding.empty()) settings.rounding = resolve_rounding(given.rounding);
  settings.memory_limit = given.memory_limit.value_or(settings.memory_limit);
  settings.loop_limit = given.loop_limit.value_or(settings.loop_limit);
  return settings;
}

int samples_at_once(const api::RunOptions& given) { return given.threads ? 1 : core_count(); }

const std::map<std::string, PhotoFit>& photo_fits_by_name() {
  static const std::map<std::string, PhotoFit> fits{
      {"stretch", PhotoFit::stretch}, {"crop", PhotoFit::crop}, {"letterbox", PhotoFit::letterbox}};
  return fits;
}

Normalization resolve_normalization(const std::vector<double>& mean, const std::vector<double>& deviation,
                                    const std::string& photo_fit, bool is_bgr) {
  require_usage(std::ranges::all_of(mean, [](double value) { return std::isfinite(value); }), "--mean must be finite");
  require_usage(std::ranges::all_of(deviation, [](double value) { return std::isfinite(value) && value > 0; }),
                "--std must be positive");
  return {mean, deviation,
          photo_fit.empty() ? PhotoFit::stretch : chosen(photo_fits_by_name(), photo_fit, "--photo-fit"), is_bgr};
}

std::shared_ptr<const targets::Target> resolve_target(const std::string& name) {
  try {
    return targets::find_target(name);
  } catch (const Error& error) {
    if (targets::names_target_file(name)) throw;
    throw UsageError(error.what());
  }
}

NamedArray array_of(const api::Tensor& tensor) {
  const auto& types = fb::EnumValuesTensorType();
  const DType* dtype = std::ranges::find(types, tensor.type, [](DType type) { return cat(type); });
  require(dtype != std::end(types), "a tensor cannot have the type ", in_quotes(tensor.type));
  require(std::ranges::all_of(tensor.shape, [](Dim size) { return size >= 0; }), "a tensor cannot have the shape ",
          Shape(tensor.shape));
  const Type type{*dtype, Shape(tensor.shape)};
  require(tensor.data.size() == type.byte_size(), tensor.data.size(), " bytes cannot be ", type);
  return {tensor.name, {type, Bytes(nullptr, tensor.data)}};
}

std::vector<std::vector<NamedArray>> arrays_of(const std::vector<std::vector<api::Tensor>>& items) {
  std::vector<std::vector<NamedArray>> arrays;
  std::ranges::transform(items, std::back_inserter(arrays), views_of);
  return arrays;
}

FileFormat resolve_format(const std::string& to, const std::string& output) {
  if (!to.empty()) return chosen(formats_by_name(), to, "--to");
  if (names_c_source(output) || names_bundle(output)) return FileFormat::tflite;
  const std::optional<FileFormat> format = format_of_path(output);
  if (!format)
    throw UsageError(
        cat(in_quotes(output), " ends in neither .circle nor .tflite nor .onnx; choose a format with --to"));
  return *format;
}

ConvertOptions resolve(const api::ConvertOptions& given, ConvertOptions defaults) {
  ConvertOptions options = std::move(defaults);
  TransformOptions& transform = options.transform;
  transform.kept_custom = given.keep_custom;
  for (const auto& [input, sizes] : given.input_shapes) transform.input_shapes.push_back(input_shape(input, sizes));
  if (!given.target.empty()) transform.target = resolve_target(given.target);
  resolve_budgets(given, transform);
  transform.strips = given.strip;
  transform.exact = given.exact;
  transform.io_int32 = given.io_int32;
  transform.optimize = given.optimize;
  transform.signature = given.signature;
  transform.cut = {given.from, given.until};
  if (!given.state.empty()) transform.state = chosen(state_modes_by_name(), given.state, "--state");
  transform.feedback = given.feedback;
  for (const std::string& pair : given.feedback)
    require_usage(pair.find('=') != std::string::npos, "--feedback is ", in_quotes(pair), ", expected OUTPUT=INPUT");
  transform.input_type = port_type(given.input_type, "--input-type");
  transform.output_type = port_type(given.output_type, "--output-type");
  transform.channels_last = given.channels_last;
  require_usage(!given.channels_last || !given.channels_first, "--channels-last cannot go with --channels-first");
  transform.runtime_version = given.runtime_version;
  if (const transforms::ReleaseNumbers release = transforms::release_numbers(given.runtime_version);
      !given.runtime_version.empty())
    require_usage(release[0] > 0 && (given.runtime_version == cat(release[0], ".", release[1]) ||
                                     given.runtime_version == join(release, ".")),
                  "--runtime-version is ", in_quotes(given.runtime_version),
                  ", expected a release of TensorFlow Lite such as 2.14");

  VerifyOptions& verification = options.verification;
  verification.input_files = given.input;
  verification.normalization = resolve_normalization(given.mean, given.stddev, given.photo_fit, given.bgr);
  resolve_interface(given, options);
  options.allowances = {given.tolerance, given.steps};
  verification.settings = resolve(given.run);
  verification.samples_at_once = samples_at_once(given.run);
  transform.quantization = resolve_quantization(given, options);

  options.expected = {given.expected, views_of(given.expected_outputs), views_of(given.generated_inputs)};
  require_usage(options.expected.empty() || !given.input.empty() || !given.generated_inputs.empty(),
                "--expected needs --input");
  require_usage(!given.strict || transform.target, "--strict needs --target");
  for (const auto& [is_given, flag] : {std::pair{!given.input.empty(), "--input"},
                                       {!options.expected.empty(), "--expected"},
                                       {given.tolerance.has_value(), "--tolerance"},
                                       {given.steps.has_value(), "--steps"}})
    require_usage(!is_given || given.verify, flag, " needs --verify");
  require_usage(given.run.rounding.empty() || given.verify || transform.quantization,
                "--rounding needs --verify or --quantize");
  options.only = given.only;
  options.strict = given.strict;
  transform.prefers_speed = !given.strict;
  options.verifies = given.verify;
  return options;
}

ConvertOptions resolve_for_output(const api::ConvertOptions& given, const std::optional<std::string>& output,
                                  ConvertOptions defaults) {
  ConvertOptions options = resolve(given, std::move(defaults));
  const auto& target = options.transform.target;
  set_format(options, given,
             output || !given.to.empty() ? resolve_format(given.to, output.value_or(""))
             : target                    ? target->reads.value_or(FileFormat::circle)
                                         : FileFormat::circle);
  return options;
}

}  // namespace opfit
