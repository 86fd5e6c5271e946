#include "driver/convert.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "driver/verification.hpp"
#include "format/c_array.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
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

}  // namespace

Conversion convert_bytes(const std::string& input, const Bytes& original, const std::optional<std::string>& output,
                         const ConvertOptions& options) {
  Conversion conversion{input, output.value_or("")};
  const auto in_input = [&](const auto& work) { return within([&] { return shown_path(input); }, work); };
  Model model = in_input([&] { return read_model(original); });
  conversion.operators_before = model.operator_count();
  if (options.lists_operators) conversion.listed_before = list_operators(model);
  std::deque<Checkpoint> checkpoints;
  conversion.transformation =
      in_input([&] { return transform(model, options.transform, options.verifies ? &checkpoints : nullptr); });
  conversion.operators_after = model.operator_count();
  if (options.lists_operators) conversion.listed_after = list_operators(model);
  conversion.status = status_of(conversion.transformation, options.strict);
  if (conversion.status != Status::done) return conversion;

  const std::vector<Bytes> parts = in_input([&] { return serialize_model(model, options.format); });
  conversion.input_bytes = original.size();
  for (const Bytes& part : parts) conversion.output_bytes += part.size();
  if (options.format == FileFormat::circle && options.transform.target == nullptr)
    warn_if_onert_fails(model, conversion.transformation);

  std::optional<OutputFile> file;
  const bool is_source = output && names_c_source(*output);
  if (is_source)
    write_c_array(file.emplace(*output), *output, parts);
  else if (output)
    file.emplace(*output).write(parts);
  // Both models are read afresh, so that the written bytes are judged against the untouched input.
  if (options.verifies)
    within([&] { return cat(shown_path(input), ": cannot verify"); },
           [&] {
             verify_conversion(conversion, read_model(original), checkpoints, model,
                               read_model(file && !is_source ? file->contents() : joined(parts)), options);
           });
  if (conversion.status != Status::done) return conversion;
  if (options.before_commit) options.before_commit(conversion);
  if (file)
    file->commit();
  else
    conversion.model = joined(parts);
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
