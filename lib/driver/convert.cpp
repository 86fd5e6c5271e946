#include "driver/convert.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "driver/measurement.hpp"
#include "driver/model_input.hpp"
#include "driver/onnx_output.hpp"
#include "format/c_array.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "ir/copy.hpp"
#include "targets/target_file.hpp"

namespace opfit {
namespace {

// Circle's runtime is onert, so that is where a Circle file without a target is likely to go.
void warn_if_onert_fails(const Model& model, Transformation& done) {
  if (const targets::Finding problem = targets::first_violation(model, *targets::find_target("onert")))
    done.warnings.push_back({"", cat("onert may not run this model; convert with --target onert. ", *problem)});
}

Bytes joined(const std::vector<Bytes>& parts) {
  std::vector<std::byte> all;
  for (const Bytes& part : parts) all.insert(all.end(), part.data(), part.data() + part.size());
  return Bytes::of(std::move(all));
}

// --exact forbids the rewrites that would avoid a wrong result on the target, so with it such a model is still written.
Status status_of(const Transformation& done, const ConvertOptions& options) {
  const bool is_unfit = done.after && (options.strict ? !done.after->fits()
                                                      : !options.transform.exact && done.after->is_silently_wrong());
  return !done.refusals.empty() || is_unfit ? Status::does_not_fit : Status::done;
}

// What writing needs besides the model.
struct Job {
  const Bytes& original;
  const std::optional<std::string>& output;
  const ConvertOptions& options;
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

// Every figure comes from the written model as it is read back, against the input as it is read afresh.
void check_written(Conversion& conversion, const Model& converted, const Job& job,
                   const std::function<Model()>& read_back) {
  Transformation& done = conversion.transformation;
  if (!job.options.verifies && !done.changes_results()) return;
  const Model original = read_any_model({job.original, conversion.input, job.options.transform.input_shapes}),
              written = read_back();
  in_input(conversion, [&] {
    measure_accuracy(original, written, job.options.transform, job.options.verification.settings, done);
  });
  if (!done.shortfall.empty())
    conversion.status = Status::results_differ;
  else if (job.options.verifies)
    within([&] { return cat(shown_path(conversion.input), ": cannot verify"); },
           [&] { verify_written(conversion, original, converted, written, job.options); });
}

template <class File>
void finish(Conversion& conversion, std::optional<File>& file, const std::vector<Bytes>& parts, const Job& job) {
  for (const Bytes& part : parts) conversion.output_bytes += part.size();
  if (conversion.status != Status::done) return;
  if (job.options.before_commit) job.options.before_commit(conversion);
  if (file)
    file->commit();
  else
    conversion.model = joined(parts);
}

void write_flatbuffer(Conversion& conversion, Model& model, const Job& job) {
  const auto& target = job.options.transform.target;
  const std::vector<Bytes> parts = in_input(conversion, [&] { return serialize_model(model, job.options.format); });
  if (job.options.format == FileFormat::circle && target == nullptr)
    warn_if_onert_fails(model, conversion.transformation);

  std::optional<OutputFile> file;
  const bool is_source = job.output && names_c_source(*job.output);
  if (is_source)
    write_c_array(file.emplace(*job.output), *job.output, parts);
  else if (job.output)
    file.emplace(*job.output).write(parts);
  check_written(conversion, model, job,
                [&] { return read_model(file && !is_source ? file->contents() : joined(parts)); });
  finish(conversion, file, parts, job);
}

void write_onnx(Conversion& conversion, Model& model, const Job& job) {
  Transformation& done = conversion.transformation;
  const Model checked = clone(done.before_channels_first ? *done.before_channels_first : model);
  const onnx::Files files =
      in_input(conversion, [&] { return serialize_onnx(model, done, conversion.output, job.options.transform); });
  check_written(conversion, checked, job, [&] { return clone(checked); });
  if (conversion.verification)
    conversion.verification->notes.push_back(cat(
        "this checked the lowerings and the channels-first layout, on opfit's runtime. The ONNX file itself was "
        "not run, so neither the mapping of each operator",
        done.before_channels_first ? ", the inputs' new layout," : "", " nor another runtime's rounding was checked"));
  std::optional<OnnxFiles> file;
  if (job.output && conversion.status == Status::done) file.emplace(*job.output, files);
  for (const Bytes& part : files.weights) conversion.output_bytes += part.size();
  finish(conversion, file, files.model, job);
}

}  // namespace

Conversion convert_bytes(const std::string& input, const Bytes& original, const std::optional<std::string>& output,
                         const ConvertOptions& options) {
  Conversion conversion{input, output.value_or("")};
  Model model = in_input(conversion, [&] { return read_any_model({original, input, options.transform.input_shapes}); });
  conversion.transformation = in_input(conversion, [&] { return transform(model, options.transform); });
  conversion.status = status_of(conversion.transformation, options);
  if (conversion.status != Status::done) return conversion;
  conversion.input_bytes = original.size();
  if (const auto& target = options.transform.target; target && target->reads && target->reads != options.format)
    conversion.transformation.warnings.push_back({"", cat(target->product, " reads only ", extension_of(*target->reads),
                                                          " files; give an output that ends so")});
  const Job job{original, output, options};
  (options.format == FileFormat::onnx ? write_onnx : write_flatbuffer)(conversion, model, job);
  return conversion;
}

Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  return convert_bytes(input, read_file(input), output, options);
}

Conversion try_convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  try {
    return convert_file(input, output, options);
  } catch (const Error& error) {
    return {input, output, Status::bad_input, error.what()};
  } catch (const std::bad_alloc&) {
    return {input, output, Status::bad_input, cat(shown_path(input), ": out of memory")};
  } catch (const std::exception& error) {
    return {input, output, Status::bad_input, cat(shown_path(input), ": ", error.what())};
  }
}

}  // namespace opfit
