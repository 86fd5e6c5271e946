#include "driver/convert.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "driver/onnx_output.hpp"
#include "driver/verification.hpp"
#include "format/c_array.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "ir/copy.hpp"
#include "targets/target_file.hpp"

namespace opfit {
namespace {

std::vector<ListedOperator> list_operators(const Model& model) {
  std::vector<ListedOperator> listed;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      listed.push_back({node.label(), node.op == Op::CUSTOM, !node.origin.rewrite.empty()});
  return listed;
}

// Circle's runtime is onert, so that is where a Circle file without a target is likely to go.
void warn_if_onert_fails(const Model& model, Transformation& done) {
  if (const targets::Finding misfit = targets::first_misfit(model, *targets::find_target("onert")))
    done.warnings.push_back(
        {"", cat("onert may refuse this model or compute it wrongly; convert with --target onert. ", *misfit)});
}

Bytes joined(const std::vector<Bytes>& parts) {
  std::vector<std::byte> all;
  for (const Bytes& part : parts) all.insert(all.end(), part.data(), part.data() + part.size());
  return Bytes::of(std::move(all));
}

Status status_of(const Transformation& done, bool strict) {
  if (!done.refusals.empty() || (strict && done.after && !done.after->fits())) return Status::does_not_fit;
  return done.quantization && !done.quantization->shortfall.empty() ? Status::results_differ : Status::done;
}

// What writing needs besides the model.
struct Job {
  const Bytes& original;
  const std::optional<std::string>& output;
  const ConvertOptions& options;
  const std::deque<Checkpoint>& checkpoints;
};

template <class Work>
auto in_input(const Conversion& conversion, const Work& work) {
  return within([&] { return shown_path(conversion.input); }, work);
}

// The input is read afresh, so that the result is judged against it untouched.
void verify_if_asked(Conversion& conversion, const Model& model, const Job& job, const std::function<Model()>& result) {
  if (job.options.verifies)
    within([&] { return cat(shown_path(conversion.input), ": cannot verify"); },
           [&] {
             verify_conversion(conversion, read_model(job.original), job.checkpoints, model, result(), job.options);
           });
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
  if (target != nullptr && !target->onnx_operators.empty())
    conversion.transformation.warnings.push_back(
        {"", cat(target->product, " reads only ONNX; give an output that ends in .onnx")});

  std::optional<OutputFile> file;
  const bool is_source = job.output && names_c_source(*job.output);
  if (is_source)
    write_c_array(file.emplace(*job.output), *job.output, parts);
  else if (job.output)
    file.emplace(*job.output).write(parts);
  verify_if_asked(conversion, model, job,
                  [&] { return read_model(file && !is_source ? file->contents() : joined(parts)); });
  finish(conversion, file, parts, job);
}

void write_onnx(Conversion& conversion, Model& model, const Job& job) {
  in_input(conversion, [&] { lay_out_for_onnx(model, conversion.transformation); });
  const Model laid_out = job.options.verifies ? clone(model) : Model();
  const onnx::Files files = in_input(
      conversion, [&] { return serialize_onnx(model, conversion.transformation, conversion.output, job.options); });
  verify_if_asked(conversion, laid_out, job, [&] { return clone(laid_out); });
  if (conversion.verification)
    conversion.verification->notes.push_back(
        cat("this checked the lowerings and the channels-first layout, on opfit's runtime. The ONNX file itself was "
            "not run, so neither the mapping of each operator",
            job.options.takes_channels_first ? ", the inputs' new layout," : "",
            " nor another runtime's rounding was checked"));
  std::optional<OnnxFiles> file;
  if (job.output && conversion.status == Status::done) file.emplace(*job.output, files);
  for (const Bytes& part : files.weights) conversion.output_bytes += part.size();
  finish(conversion, file, files.model, job);
}

}  // namespace

Conversion convert_bytes(const std::string& input, const Bytes& original, const std::optional<std::string>& output,
                         const ConvertOptions& options) {
  Conversion conversion{input, output.value_or("")};
  Model model = in_input(conversion, [&] { return read_model(original); });
  conversion.operators_before = model.operator_count();
  if (options.lists_operators) conversion.listed_before = list_operators(model);
  std::deque<Checkpoint> checkpoints;
  conversion.transformation = in_input(
      conversion, [&] { return transform(model, options.transform, options.verifies ? &checkpoints : nullptr); });
  conversion.operators_after = model.operator_count();
  if (options.lists_operators) conversion.listed_after = list_operators(model);
  conversion.status = status_of(conversion.transformation, options.strict);
  if (conversion.status != Status::done) return conversion;
  conversion.input_bytes = original.size();
  const Job job{original, output, options, checkpoints};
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
