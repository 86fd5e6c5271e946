#include "driver/convert.hpp"

#include "base/files.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"

namespace opfit {
namespace {

size_t operator_count(const Model& model) {
  size_t count = 0;
  for (const Graph& graph : model.subgraphs) count += graph.nodes().size();
  return count;
}

std::vector<ListedOperator> list_operators(const Model& model) {
  std::vector<ListedOperator> listed;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      listed.push_back({node.label(), node.op == Op::CUSTOM, !node.origin.rewrite.empty()});
  return listed;
}

void name_the_rewrite(FirstDifference& first_difference, const Model& converted) {
  for (const Tensor& tensor : converted.subgraphs[first_difference.subgraph].tensors())
    if (tensor.name == first_difference.tensor && tensor.producer() != nullptr)
      first_difference.rewrite = tensor.producer()->origin.rewrite;
}

// Circle's runtime is onert, so that is where a Circle file without a target is likely to go.
void warn_if_onert_fails(const Model& model, std::vector<std::string>& warnings) {
  if (const targets::Finding misfit = targets::first_misfit(model, targets::target_named("onert")))
    warnings.push_back(
        cat("onert may refuse this model or compute it wrongly; convert with --target onert. ", *misfit));
}

}  // namespace

Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  Conversion conversion{input, output};
  const auto in_input = [&](const auto& work) { return within([&] { return shown_path(input); }, work); };
  const Bytes original = read_file(input);
  Model model = in_input([&] { return read_model(original); });
  conversion.operators_before = operator_count(model);
  if (options.lists_operators) conversion.listed_before = list_operators(model);
  conversion.transformation = in_input([&] { return transform(model, options.transform); });
  conversion.operators_after = operator_count(model);
  if (options.lists_operators) conversion.listed_after = list_operators(model);
  if (const auto& after = conversion.transformation.after; options.strict && after && !after->fits()) {
    conversion.status = Status::does_not_fit;
    return conversion;
  }
  const std::vector<Bytes> parts = in_input([&] { return serialize_model(model, options.format); });
  conversion.input_bytes = original.size();
  for (const Bytes& part : parts) conversion.output_bytes += part.size();
  if (options.format == FileFormat::circle && options.transform.target == nullptr)
    warn_if_onert_fails(model, conversion.transformation.warnings);

  OutputFile file(output);
  file.write(parts);
  if (options.verifies) {
    VerifyOptions settled = options.verification;
    settled.narrowed_io = options.transform.io_int32;
    if (conversion.transformation.exactness() == rewrite::Exactness::within_rounding)
      settled.tolerance.steps = std::max<int64_t>(settled.tolerance.steps, 1);
    if (!conversion.transformation.rewrites_with(&rewrite::Effects::drops_input_rounding).empty())
      settled.settings.rounds_inputs = false;
    settled.keeps_state = conversion.transformation.rewrites_with(&rewrite::Effects::drops_state).empty();
    // Both are read afresh, so that it is the written bytes that are judged, and against the untouched input.
    Verification& verification = conversion.verification.emplace(
        within([&] { return cat(shown_path(input), ": cannot verify"); },
               [&] { return verify(read_model(original), read_model(file.contents()), settled); }));
    if (verification.first_difference) name_the_rewrite(*verification.first_difference, model);
    if (!verification.agrees()) conversion.status = Status::results_differ;
  }
  if (conversion.status != Status::done) return conversion;
  if (options.before_commit) options.before_commit(conversion);
  file.commit();
  return conversion;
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
