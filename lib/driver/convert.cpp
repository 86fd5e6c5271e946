#include "driver/convert.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "format/c_array.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "ir/copy.hpp"
#include "targets/target_file.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_sizes.hpp"

namespace opfit {
namespace {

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
void warn_if_onert_fails(const Model& model, Transformation& done) {
  if (const targets::Finding misfit = targets::first_misfit(model, *targets::find_target("onert")))
    done.warnings.push_back(
        {"", cat("onert may refuse this model or compute it wrongly; convert with --target onert. ", *misfit)});
}

// Allows the differences that the rewrites have declared.
VerifyOptions verify_options_for(const Transformation& done, const ConvertOptions& options) {
  VerifyOptions settled = options.verification;
  settled.interface = {.narrowed_io = options.transform.io_int32, .resized = !options.transform.input_shapes.empty()};
  settled.runs_samples_apart = done.changed_batch;
  settled.follows_suspicion = false;  // rewrites may reorder sums
  if (done.exactness() == rewrite::Exactness::within_rounding)
    settled.tolerance.steps = std::max<int64_t>(settled.tolerance.steps, 1);
  if (!done.rewrites_with(&rewrite::Effects::drops_input_rounding).empty()) settled.settings.rounds_inputs = false;
  settled.keeps_state = done.rewrites_with(&rewrite::Effects::drops_state).empty();
  return settled;
}

// The original cannot run at a size that its stored sizes contradict. A new batch is run one sample at a time; for
// other sizes, the reference has to be the original with those sizes updated.
std::optional<Model> resized_reference(const Model& original, const Transformation& done,
                                       const TransformOptions& options) {
  if (std::ranges::count(done.rewrites, &transforms::update_stored_size(), &rewrite::Rewrite::pattern) == 0)
    return std::nullopt;
  Model model = clone(original);
  rewrite::PassContext context(model, options.policy());
  run_pass(
      transforms::propagate_shapes(done.changed_batch ? transforms::with_original_batch(original, options.input_shapes)
                                                      : options.input_shapes),
      context);
  const bool is_updated =
      std::ranges::count(context.log.rewrites, &transforms::update_stored_size(), &rewrite::Rewrite::pattern) > 0;
  return is_updated ? std::optional(std::move(model)) : std::nullopt;
}

// Repeats the conversion, and verifies after each pass.
std::string first_failing_pass(const Model& original, const Model& reference, const TransformOptions& options,
                               const VerifyOptions& checks) {
  Model model = clone(original);
  rewrite::PassContext context(model, options.policy());
  for (const rewrite::Pass& pass : passes_for(options)) {
    run_pass(pass, context);
    const bool is_untouched = context.log.passes.back().rewrites == 0 && options.input_shapes.empty();
    if (!is_untouched && context.was_edited_at_all() && !verify(reference, model, checks).agrees())
      return std::string(pass.name);
  }
  return "write";
}

// Both models are read afresh, so that the written bytes are judged against the untouched input.
void verify_conversion(Conversion& conversion, const Bytes& input, const Bytes& output, const Model& converted,
                       const ConvertOptions& options) {
  const Model original = read_model(input);
  const VerifyOptions checks = verify_options_for(conversion.transformation, options);
  const std::optional<Model> resized = resized_reference(original, conversion.transformation, options.transform);
  const Model& reference = resized ? *resized : original;
  Verification& verification = conversion.verification.emplace(verify(reference, read_model(output), checks));
  if (resized)
    verification.notes.emplace_back(
        "the original cannot run at the new size, so the updates to its stored sizes were not checked");
  if (checks.runs_samples_apart)
    verification.notes.emplace_back("the original ran the batch in pieces of its own batch size");
  if (verification.agrees()) return;
  conversion.status = Status::results_differ;
  conversion.failed_pass = first_failing_pass(original, reference, options.transform, checks);
  if (verification.first_difference) name_the_rewrite(*verification.first_difference, converted);
}

Bytes joined(const std::vector<Bytes>& parts) {
  std::vector<std::byte> all;
  for (const Bytes& part : parts) all.insert(all.end(), part.data(), part.data() + part.size());
  return Bytes::of(std::move(all));
}

}  // namespace

Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  Conversion conversion{input, output};
  const auto in_input = [&](const auto& work) { return within([&] { return shown_path(input); }, work); };
  const Bytes original = read_file(input);
  Model model = in_input([&] { return read_model(original); });
  conversion.operators_before = model.operator_count();
  if (options.lists_operators) conversion.listed_before = list_operators(model);
  conversion.transformation = in_input([&] { return transform(model, options.transform); });
  conversion.operators_after = model.operator_count();
  if (options.lists_operators) conversion.listed_after = list_operators(model);
  if (const auto& after = conversion.transformation.after; options.strict && after && !after->fits()) {
    conversion.status = Status::does_not_fit;
    return conversion;
  }
  const std::vector<Bytes> parts = in_input([&] { return serialize_model(model, options.format); });
  conversion.input_bytes = original.size();
  for (const Bytes& part : parts) conversion.output_bytes += part.size();
  if (options.format == FileFormat::circle && options.transform.target == nullptr)
    warn_if_onert_fails(model, conversion.transformation);

  OutputFile file(output);
  const bool is_source = names_c_source(output);
  if (is_source)
    write_c_array(file, output, parts);
  else
    file.write(parts);
  if (options.verifies)
    within(
        [&] { return cat(shown_path(input), ": cannot verify"); },
        [&] { verify_conversion(conversion, original, is_source ? joined(parts) : file.contents(), model, options); });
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
