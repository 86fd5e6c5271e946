#include "driver/convert.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "driver/bundles.hpp"
#include "driver/measurement.hpp"
#include "driver/onnx_output.hpp"
#include "format/c_array.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/summary.hpp"
#include "format/same_file.hpp"
#include "ir/copy.hpp"
#include "targets/target_file.hpp"

namespace opfit {
namespace {

// Circle's runtime is onert, so that is where a Circle file without a target is likely to go.
void warn_if_onert_fails(const Model& model, Transformation& done) {
  if (const targets::Finding problem = targets::first_violation(model, *targets::find_target("onert")))
    done.warnings.push_back({"", cat("onert may not run this model; convert with --target onert. ", *problem)});
}

// --exact forbids the rewrites that would avoid a wrong result on the target, so with it such a model is still written.
Status status_of(const Transformation& done, const ConvertOptions& options) {
  const bool is_unfit = done.after && (options.strict ? !done.after->fits()
                                                      : !options.transform.exact && done.after->is_silently_wrong());
  return !done.refusals.empty() || is_unfit ? Status::does_not_fit : Status::done;
}

// What writing needs besides the model.
struct Job {
  const ModelFile& input;
  const std::optional<std::string>& output;
  const ConvertOptions& options;
  std::optional<Model> imported;  // an ONNX input as it was before the passes

  Model original() const { return imported ? clone(*imported) : read_input(input).model; }
};

template <class Work>
auto in_input(const Conversion& conversion, const Work& work) {
  return within([&] { return shown_path(conversion.input); }, work);
}

void name_the_rewrite(FirstDifference& first_difference, const Model& converted) {
  for (const Tensor& tensor : converted.subgraphs[first_difference.subgraph].tensors())
    if (tensor.name == first_difference.tensor && tensor.producer() != nullptr)
      first_difference.rewrite = tensor.producer()->origin.rewrite;
}

// The expected results owe nothing to opfit, so their verdict is the one that is reported, unless the other fails.
void verify_expected_results(Conversion& conversion, const Model& original, const Model& written,
                             const ConvertOptions& options) {
  const auto& import = conversion.transformation.import;
  Verification result = verify_against_expected(original, written, options.expected, options.verification,
                                                options.allowances, import && import->has_float16);
  result.float16 = conversion.verification->float16;
  result.notes.push_back(cat("the written file was compared with the expected results. It ",
                             result.agrees() ? "also " : "", "agrees with the input model on opfit's runtime",
                             result.agrees() ? ""
                             : import        ? ", so check the arrays, and then suspect the import"
                                             : ", so check the arrays"));
  if (!result.agrees()) conversion.status = Status::results_differ;
  conversion.verification = std::move(result);
}

void verify_written(Conversion& conversion, const Model& original, const Model& converted, const Model& written,
                    const ConvertOptions& options) {
  VerifyOptions checks = options.verification;
  checks.checks_float16 = options.transform.policy().float_format.is_narrow();
  Verification& result = conversion.verification.emplace(verify_models(original, written, checks, options.allowances));
  if (result.agrees() && (!result.float16 || result.float16->holds())) return;
  conversion.status = Status::results_differ;
  if (result.agrees()) return;
  if (result.first_difference) name_the_rewrite(*result.first_difference, converted);
  if (!conversion.transformation.changes_results())
    conversion.failed_pass = first_failing_pass(original, options.transform, options.verification, options.allowances);
}

// ONNX has no counterpart of LiteRT's integer rounding. So a quantised model is verified as it was before it was
// written, and its file then needs only a signal-to-noise ratio.
void verify_onnx(Conversion& conversion, const Model& original, const Model& converted, const Model& written,
                 ConvertOptions options) {
  std::optional<Verification> before;
  if (has_quantized_values(converted)) {
    verify_written(conversion, original, converted, converted, options);
    if (conversion.status != Status::done) return;
    before = conversion.verification;
    options.allowances = {};
  }
  options.verification.interface.by_position = true;  // the writer makes names printable and distinct
  verify_written(conversion, original, converted, written, options);
  conversion.verification->notes.push_back(cat(
      "the ONNX file was read back and run on opfit's runtime",
      before && !before->is_approximate ? ". Before it was written, in LiteRT's rounding, the outputs matched" : ""));
}

// Every figure comes from `measured`, against the input as it was. That is the written file, unless it is ONNX, which
// only `read_onnx` gives.
void check_written(Conversion& conversion, const Model& converted, const Job& job,
                   const std::function<Model()>& read_measured, const std::function<Model()>& read_onnx = {}) {
  Transformation& done = conversion.transformation;
  if (!job.options.verifies && !done.changes_results()) return;
  const Model original = job.original(), measured = read_measured();
  in_input(conversion, [&] {
    measure_accuracy(original, measured, job.options.transform, job.options.verification.settings, done);
  });
  if (!done.shortfall.empty()) conversion.status = Status::results_differ;
  if (conversion.status != Status::done || !job.options.verifies) return;
  within([&] { return cat(shown_path(conversion.input), ": cannot verify"); },
         [&] {
           const std::optional<Model> onnx = read_onnx ? std::optional(read_onnx()) : std::nullopt;
           if (onnx)
             verify_onnx(conversion, original, measured, *onnx, job.options);
           else
             verify_written(conversion, original, converted, measured, job.options);
           if (conversion.status == Status::done && !job.options.expected.empty())
             verify_expected_results(conversion, original, onnx ? *onnx : measured, job.options);
         });
}

void require_data_survives(const ModelFile& input, const std::string& output) {
  for (const std::string& data : onnx::data_files_of(input.path))
    require(!would_overwrite(output, data), "the output ", in_quotes(output), " would overwrite the weights of ",
            shown_path(input.name), "; give another path");
}

std::optional<Provenance> provenance_of(const ModelFile& input, const ConvertOptions& options) {
  std::optional<Provenance> provenance = options.provenance;
  if (provenance) provenance->input_xxh128 = content_hash({input.bytes});
  return provenance;
}

// Counts the output's bytes. False if they are over the budget.
bool fits_flash(Conversion& conversion, const std::vector<Bytes>& parts, const TransformOptions& options) {
  for (const Bytes& part : parts) conversion.output_bytes += part.size();
  if (conversion.output_bytes <= options.max_flash.value_or(SIZE_MAX)) return true;
  conversion.status = Status::does_not_fit;
  conversion.transformation.refusals.push_back(
      {cat("the file would be ", conversion.output_bytes, " bytes, and the flash budget is ",
           options.max_flash.value_or(0), options.strips ? "" : "; --strip removes names and metadata",
           options.quantization ? "" : "; --quantize makes float weights smaller")});
  return false;
}

template <class File>
void finish(Conversion& conversion, std::optional<File>& file, const std::vector<Bytes>& parts, const Job& job) {
  if (conversion.status != Status::done) return;
  if (conversion.provenance) conversion.provenance->output_xxh128 = content_hash(parts);
  if (job.options.before_commit) job.options.before_commit(conversion);
  if (file)
    file->commit();
  else
    conversion.model = joined(parts);
}

std::optional<FirmwareFacts> firmware_facts(const Transformation& done) {
  if (!done.after || !done.after->footprint) return std::nullopt;
  const targets::Footprint& footprint = *done.after->footprint;
  return FirmwareFacts{footprint.arena_bytes, footprint.arena_bytes_32, footprint.registrations};
}

void write_flatbuffer(Conversion& conversion, Model& model, const Job& job) {
  const auto& target = job.options.transform.target;
  const std::vector<Bytes> parts = in_input(conversion, [&] { return serialize_model(model, job.options.format); });
  if (job.options.format == FileFormat::circle && target == nullptr)
    warn_if_onert_fails(model, conversion.transformation);

  if (!fits_flash(conversion, parts, job.options.transform)) return;
  if (job.output && names_c_source(*job.output)) {
    std::optional<CSourceFiles> files(std::in_place, *job.output, parts, firmware_facts(conversion.transformation));
    if (!files->kept_header().empty())
      conversion.transformation.warnings.push_back(
          {"", cat(in_quotes(files->kept_header()), " was left as it is, since opfit did not write it")});
    check_written(conversion, model, job, [&] { return read_model(joined(parts)); });
    return finish(conversion, files, parts, job);
  }
  std::optional<OutputFile> file;
  if (job.output) file.emplace(*job.output).write(parts);
  check_written(conversion, model, job, [&] { return read_model(file ? file->contents() : joined(parts)); });
  finish(conversion, file, parts, job);
}

void write_onnx(Conversion& conversion, Model& model, const Job& job) {
  Transformation& done = conversion.transformation;
  const Model measured = clone(done.before_channels_first ? *done.before_channels_first : model);
  declare_onnx_changes(model, job.original(), job.options.transform);
  const onnx::Files files =
      in_input(conversion, [&] { return serialize_onnx(model, done, conversion.output, job.options.transform); });
  for (const Bytes& part : files.weights) conversion.output_bytes += part.size();
  if (!fits_flash(conversion, files.model, job.options.transform)) return;
  if (!files.weights.empty()) require_data_survives(job.input, weights_path_for(conversion.output));
  check_written(
      conversion, measured, job, [&] { return clone(measured); }, [&] { return read_back(files, conversion.output); });

  std::optional<OnnxFiles> file;
  if (job.output && conversion.status == Status::done) file.emplace(*job.output, files);
  finish(conversion, file, files.model, job);
}

}  // namespace

void write_whole(Conversion& conversion, const ModelFile& input, const std::vector<Bytes>& parts,
                 const std::optional<std::string>& output, const ConvertOptions& options) {
  conversion.provenance = provenance_of(input, options);
  if (!fits_flash(conversion, parts, options.transform)) return;
  std::optional<OutputFile> file;
  if (output) file.emplace(*output).write(parts);
  finish(conversion, file, parts, {input, output, options});
}

Conversion convert_model(const ModelFile& input, const std::optional<std::string>& output,
                         const ConvertOptions& options) {
  // A bundle stays one, unless the output's name or format says otherwise.
  std::optional<Bundle> bundle =
      within([&] { return shown_path(input.name); }, [&] { return Bundle::read(input.bytes); });
  const std::string path = output.value_or("");
  if (names_bundle(path) &&
      !(bundle && lower_case(path).ends_with(bundle->extension()) && options.format == FileFormat::tflite))
    throw UsageError(cat(in_quotes(path), " can be made only from a bundle of its kind, and holds only TFLite"));
  if (bundle && options.format == FileFormat::tflite && !format_of_path(path) && !names_c_source(path))
    return convert_bundle(input, std::move(*bundle), output, options);
  if (!options.only.empty()) throw UsageError("--only is for converting a bundle to a bundle");

  Conversion conversion{input.name, path};
  conversion.provenance = provenance_of(input, options);
  InputModel read = read_input(input, options.transform.input_shapes, options.transform.policy());
  Model& model = read.model;
  if (read.import && output) require_data_survives(input, *output);
  const Job job{input, output, options, read.import ? std::optional(clone(model)) : std::nullopt};
  conversion.transformation = in_input(conversion, [&] { return transform(model, options.transform, read.import); });
  conversion.status = status_of(conversion.transformation, options);
  if (conversion.status != Status::done) return conversion;
  conversion.input_bytes = input.bytes.size();
  for (const std::string& data : onnx::data_files_of(read.import ? input.path : ""))
    conversion.input_bytes += read_file(data).size();
  if (const auto& target = options.transform.target; target && target->reads && target->reads != options.format)
    conversion.transformation.warnings.push_back({"", cat(target->product, " reads only ", extension_of(*target->reads),
                                                          " files; give an output that ends so")});
  (options.format == FileFormat::onnx ? write_onnx : write_flatbuffer)(conversion, model, job);
  return conversion;
}

Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  return convert_model(ModelFile::read(input), output, options);
}

Conversion try_convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  try {
    return convert_file(input, output, options);
  } catch (const Error& error) {
    return {input, output, Status::bad_input, error.what()};
  } catch (const UsageError& error) {
    return {input, output, Status::usage, error.what()};
  } catch (const std::bad_alloc&) {
    return {input, output, Status::bad_input, cat(shown_path(input), ": out of memory")};
  } catch (const std::exception& error) {
    return {input, output, Status::bad_input, cat(shown_path(input), ": ", error.what())};
  }
}

}  // namespace opfit
