#include "driver/verification.hpp"

#include "driver/native_models.hpp"
#include "driver/passes.hpp"
#include "evaluate/expected_results.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/tensor_io.hpp"
#include "evaluate/tracing.hpp"
#include "import/expansions/expand.hpp"
#include "ir/copy.hpp"
#include "transforms/interface/pixels.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_sizes.hpp"
#include "transforms/state/ports.hpp"

namespace opfit {
namespace {

using Values = DeclaredChanges::Values;

std::vector<std::string> notes_on(const DeclaredChanges& changes, const ComparablePair& pair) {
  std::vector<std::string> flags, notes;
  for (const auto& [is_used, flag] :
       {std::pair{changes.signature.has_value(), "one signature"},
        {pair.part != nullptr, "a cut"},
        {!changes.input_shapes.empty(), "new input sizes"},
        {changes.narrowed_io || changes.retyped_ports, "new input or output types"},
        {!changes.channels_last.empty() || !changes.channels_first.empty(), "a new layout"},
        {changes.folds_preprocessing, "raw pixels"},
        {!changes.earlier_outputs.empty(), "renamed or reordered outputs"},
        {changes.resets_state, "state that is reset for each run"},
        {!changes.state_ports.empty(), "state ports"},
        {changes.values == Values::one_step, "rounding by one step"},
        {changes.values > Values::one_step, "another precision"}})
    if (is_used) flags.emplace_back(flag);
  if (!flags.empty()) notes.push_back(cat("this allows for what the second model was converted with: ", join(flags)));
  if (pair.has_updated_sizes)
    notes.emplace_back("the original cannot run at the new size, so the updates to its stored sizes were not checked");
  if (changes.changed_batch) notes.emplace_back("the original ran the batch in pieces of its own batch size");
  return notes;
}

Verification verify_values(const ComparablePair& pair, Values values, VerifyOptions options, const Allowances& allowed,
                           double declared_floor) {
  options.tolerance.of_peak = allowed.tolerance.value_or(options.tolerance.of_peak);
  options.tolerance.steps = allowed.steps.value_or(values == Values::same ? 0 : 1);
  const bool compares_values = allowed.tolerance || allowed.steps;
  options.min_snr = allowed.min_snr;
  if (!allowed.min_snr) options.max_floor_on_generated = 0;
  if (!options.min_snr && !compares_values && values == Values::approximate) options.min_snr = declared_floor;
  if (options.min_snr || values != Values::unrounded_inputs) return verify(pair.first(), pair.second(), options);

  // Without the rounding the models must match. With it, they show how far apart the two files really are.
  options.settings.rounds_inputs = false;
  if (Verification unrounded = verify(pair.first(), pair.second(), options); !unrounded.agrees()) return unrounded;
  options.settings.rounds_inputs = true;
  options.min_snr = declared_floor;
  options.max_floor_on_generated = no_snr_floor;
  Verification distance = verify(pair.first(), pair.second(), options);
  distance.notes.emplace_back("the outputs match if dynamic-range operators do not round their inputs");
  return distance;
}

Verification verify_with(const Model& first, const Model& second, const DeclaredChanges& changes,
                         const VerifyOptions& options, const Allowances& allowed) {
  const ComparablePair pair(first, second, changes, allowed.signature, false);
  std::vector<std::string> notes = notes_on(changes, pair);
  try {
    if (pair.part != nullptr)
      if (Verification cut = verify_part(*pair.whole, *pair.part, options); !cut.agrees()) return cut;
  } catch (const Error& error) {  // users often cut off what cannot run
    notes.push_back(cat("only the steps after the cut were checked: ", error.what()));
  }
  if (importer::has_expansions(first))
    notes.emplace_back(
        "some custom operators ran as the builtins that replace them, so that replacement was not checked; for that, "
        "give convert the source framework's results with --expected");
  if (first.source_format == FileFormat::onnx)
    notes.emplace_back(
        "the ONNX model was run through opfit's own import, so the import itself was not checked; for that, give "
        "convert "
        "the source framework's results with --expected");
  Verification result = verify_values(pair, changes.values, allowing_for(changes, options), allowed, changes.min_snr);
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  return result;
}

}  // namespace

ComparablePair::ComparablePair(const Model& first, const Model& second, const DeclaredChanges& changes,
                               const std::string& signature, bool resizes_batch)
    : first_(&first), second_(&second) {
  for (const Model** model : {&first_, &second_})
    if (importer::has_expansions(**model)) *model = keep(importer::expanded(**model));
  if (!changes.earlier_outputs.empty())
    second_ = keep(transforms::with_earlier_outputs(*second_, changes.earlier_outputs));
  if (changes.signature) first_ = keep(transforms::only_signature(*first_, *changes.signature));
  if (const transforms::Cut places{changes.from, changes.until}; !places.empty()) {
    Model model = clone(*(whole = first_));
    PassContext context(model, {});
    transforms::cut(context, places);
    part = first_ = keep(std::move(model));
  }
  if (!changes.input_shapes.empty()) {
    std::vector<InputShape> shapes;
    for (const auto& [input, sizes] : changes.input_shapes) shapes.push_back({input, Shape(sizes)});
    if (changes.changed_batch && !resizes_batch) shapes = transforms::with_original_batch(*first_, shapes);
    Model model = clone(*first_);
    PassContext context(model, {});
    transforms::propagate_shapes(context, shapes);
    has_updated_sizes =
        std::ranges::count(context.log.rewrites, &transforms::update_stored_size(), &Rewrite::pattern) > 0;
    if (has_updated_sizes || resizes_batch) first_ = keep(std::move(model));
  }
  if (changes.folds_preprocessing) {
    Model model = clone(*first_);
    PassContext context(model, {});
    transforms::fold_preprocessing(context, {changes.mean, changes.deviation, {}, changes.is_bgr}, false);
    first_ = keep(std::move(model));
  }
  if (!changes.channels_last.empty() || !changes.channels_first.empty())
    second_ = keep(with_original_layouts(*second_, changes));
  if (!changes.state_ports.empty()) {
    std::vector<StatePort> ports;
    for (const auto& [input, output] : changes.state_ports) ports.push_back({input, output});
    second_ = keep(transforms::with_state_fed_back(*second_, ports));
    std::erase_if(ports, [&](const StatePort& port) { return std::ranges::count(changes.feedback, port.input) == 0; });
    if (!ports.empty()) first_ = keep(transforms::with_state_fed_back(*first_, ports));
  }
  if (!signature.empty()) first_ = keep(transforms::only_signature(*first_, signature));
  if (!signature.empty() && std::ranges::count(second_->signatures, signature, &Signature::key) > 0)
    second_ = keep(transforms::only_signature(*second_, signature));

  // An ONNX file has no signatures of its own, so the tensors' names pair the ports.
  if (second.source_format == FileFormat::onnx ||
      (first.source_format == FileFormat::onnx && second.signatures.empty()))
    for (const Model** model : {&first_, &second_}) {
      Model plain = transforms::only_signature(**model, "");
      plain.signatures.clear();
      *model = keep(std::move(plain));
    }
}

VerifyOptions allowing_for(const DeclaredChanges& changes, VerifyOptions options) {
  options.interface.narrowed_io = changes.narrowed_io;
  options.interface.retyped = changes.retyped_ports;
  options.interface.resized = !changes.input_shapes.empty();
  options.runs_samples_apart = changes.changed_batch;
  if (changes.folds_preprocessing) options.normalization = transforms::raw_pixels(options.normalization.fit);
  options.keeps_state = !changes.resets_state;
  return options;
}

Verification verify_models(const Model& first, const Model& second, const VerifyOptions& options,
                           const Allowances& allowed) {
  return verify_with(first, second, allowed.ignores_declared ? DeclaredChanges() : declared_changes(first, second),
                     options, allowed);
}

Verification verify_against_expected(const Model& first, const Model& second, const ExpectedResults& expected,
                                     VerifyOptions options, const Allowances& allowed, bool has_float16) {
  constexpr double float16_tolerance = 1e-2;
  const DeclaredChanges changes = declared_changes(first, second);
  const ComparablePair pair(first, second, changes, "", true);
  const bool is_approximate = changes.values >= Values::unrounded_inputs || has_quantized_values(first);
  options.tolerance.of_peak = allowed.tolerance.value_or(has_float16 ? float16_tolerance : options.tolerance.of_peak);
  options.tolerance.steps = allowed.steps.value_or(1);
  // A model that is quantised for real inputs does worse on generated ones.
  if (is_approximate && !allowed.tolerance && !allowed.steps)
    options.min_snr = expected.generated_inputs.empty() ? changes.min_snr : std::min(changes.min_snr, 0.0);

  // The names of the outputs come from the signature, which the pair may have dropped.
  const Model& named =
      pair.part != nullptr || changes.signature || !changes.input_shapes.empty() || !changes.feedback.empty()
          ? pair.first()
          : first;
  const EntryPoint entry = EntryPoint::of(named);
  SampleSet samples{1};
  if (expected.generated_inputs.empty())
    samples = open_inputs(entry, options.input_files, options.normalization, changes.retyped_ports);
  else
    samples.at = [&](size_t) {
      std::vector<Array> inputs(entry.graph->inputs().size());
      require(inputs.size() == expected.generated_inputs.size(), "the model takes ", count_of(inputs.size(), "input"));
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = checked_input(*entry.graph->inputs()[i], expected.generated_inputs[i].array);
      return inputs;
    };
  return verify_expected(named, pair.second(), samples,
                         expected.path.empty() ? expected.outputs : read_arrays(expected.path), options);
}

bool has_quantized_values(const Model& model) {
  const auto is_quantized = [](const Tensor& x) { return !x.is_retired() && x.type.is_quantized(); };
  return std::ranges::any_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.tensors(), is_quantized); });
}

Accuracy compare_models(const Model& first, const Model& second, CompareOptions options, const std::string& signature) {
  const DeclaredChanges changes = declared_changes(first, second);
  const ComparablePair pair(first, second, changes, signature, true);
  if (changes.folds_preprocessing) options.normalization = transforms::raw_pixels(options.normalization.fit);
  if (!signature.empty() && second.source_format != FileFormat::onnx)
    std::ignore = EntryPoint::of(pair.second(), signature);
  return compare_models(pair.first(), pair.second(), options);
}

std::string first_failing_pass(const Model& original, TransformOptions transform, const VerifyOptions& options,
                               const Allowances& allowed) {
  transform.takes_channels_first = false;  // the model is verified before that pass
  Model model = clone(original);
  const SourceFacts source(model);
  PassContext context(model, policy_for(model, transform));
  Transformation unused;
  std::optional<std::string> failed;
  run_passes(context, transform, unused, [&](const PassRecord& pass) {
    const bool may_differ = pass.rewrites > 0 || pass.name == "cut" || pass.name == "propagate-shapes";
    if (!failed && may_differ &&
        !verify_with(original, model, changes_made(source, model, transform, context.log), options, allowed).agrees())
      failed = pass.name;
  });
  return failed.value_or("write");
}

}  // namespace opfit
