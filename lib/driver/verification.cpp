#include "driver/verification.hpp"

#include "driver/native_models.hpp"
#include "driver/passes.hpp"
#include "evaluate/tracing.hpp"
#include "ir/copy.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_sizes.hpp"
#include "transforms/state/ports.hpp"

namespace opfit {
namespace {

using Values = DeclaredChanges::Values;

std::vector<std::string> notes_on(const DeclaredChanges& changes, const ComparablePair& pair) {
  std::vector<std::string> flags, notes;
  for (const auto& [is_used, flag] : {std::pair{changes.signature.has_value(), "one signature"},
                                      {pair.part != nullptr, "a cut"},
                                      {!changes.input_shapes.empty(), "new input sizes"},
                                      {changes.narrowed_io || changes.retyped_ports, "new input or output types"},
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
  Verification result = verify_values(pair, changes.values, allowing_for(changes, options), allowed, changes.min_snr);
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  return result;
}

}  // namespace

ComparablePair::ComparablePair(const Model& first, const Model& second, const DeclaredChanges& changes,
                               const std::string& signature, bool resizes_batch)
    : first_(&first), second_(&second) {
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
  if (!changes.state_ports.empty()) {
    std::vector<StatePort> ports;
    for (const auto& [input, output] : changes.state_ports) ports.push_back({input, output});
    second_ = keep(transforms::with_state_fed_back(second, ports));
  }
  if (signature.empty()) return;
  first_ = keep(transforms::only_signature(*first_, signature));
  if (std::ranges::count(second_->signatures, signature, &Signature::key) > 0)
    second_ = keep(transforms::only_signature(*second_, signature));
}

VerifyOptions allowing_for(const DeclaredChanges& changes, VerifyOptions options) {
  options.interface.narrowed_io = changes.narrowed_io;
  options.interface.retyped = changes.retyped_ports;
  options.interface.resized = !changes.input_shapes.empty();
  options.runs_samples_apart = changes.changed_batch;
  options.keeps_state = !changes.resets_state;
  return options;
}

Verification verify_models(const Model& first, const Model& second, const VerifyOptions& options,
                           const Allowances& allowed) {
  return verify_with(first, second, allowed.ignores_declared ? DeclaredChanges() : declared_changes(first, second),
                     options, allowed);
}

Accuracy compare_models(const Model& first, const Model& second, const CompareOptions& options,
                        const std::string& signature) {
  const ComparablePair pair(first, second, declared_changes(first, second), signature, true);
  if (!signature.empty()) std::ignore = EntryPoint::of(pair.second(), signature);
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
