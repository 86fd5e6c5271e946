#include "driver/measurement.hpp"

#include "driver/verification.hpp"

namespace opfit {
namespace {

using quantizer::Request;

// Other signatures are measured on the same samples, if those fit their inputs.
std::optional<SampleSet> samples_to_measure(const Request& request, const EntryPoint& entry, const Model& model) {
  try {
    return quantizer::held_out_samples(request.open_samples(entry), has_state(model));
  } catch (const Error&) {
    if (entry.subgraph == model.main_index()) throw;
    return std::nullopt;
  }
}

// On a few samples. Empty if it cannot be measured, since a refusal or a report stands without it.
Accuracy accuracy_by_layer(const ComparablePair& pair, const Request& request) {
  constexpr size_t max_samples = 4;
  CompareOptions options{.settings = request.settings};
  if (request.open_samples) {
    SampleSet& samples = options.opened.emplace(
        quantizer::held_out_samples(request.open_samples(EntryPoint::of(pair.first())), has_state(pair.first())));
    samples.count = std::min(samples.count, max_samples);
  }
  try {
    return compare_models(pair.first(), pair.second(), options);
  } catch (const Error&) {
    return {};
  }
}

std::string noisiest_layers(const ComparablePair& pair, const Request& request) {
  constexpr size_t max_layers = 3;
  const Accuracy accuracy = accuracy_by_layer(pair, request);
  std::vector<std::string> names;
  for (const TensorAccuracy* layer : accuracy.worst_layers())
    if (names.size() < max_layers)
      names.push_back(cat(layer->op, " ", in_quotes(layer->name), " (", decibels_text(layer->added.snr()), ")"));
  return names.empty() ? "" : cat(". Most is lost in ", join(names));
}

std::string advice_for(const TransformOptions& options, const Request& request) {
  std::vector<std::string> steps{"check that the samples are like real inputs, and scaled as the model expects"};
  if (request.has_integer_inputs() || request.has_integer_outputs())
    steps.emplace_back("use wider types for --input-type and --output-type");
  if (request.mode != quantizer::Mode::float16)
    steps.emplace_back(request.mode == quantizer::Mode::int8 || request.mode == quantizer::Mode::automatic
                           ? "try --quantize int16x8 or dynamic"
                           : "try a finer --quantize mode");
  if (options.target) steps.emplace_back("end the model before those layers with --until");
  return cat(". To mend it, ", join(steps, "; "), "; or lower --min-snr");
}

std::string shortfall_in(const Verification& measured, const ComparablePair& pair, const TransformOptions& options,
                         const Request& request) {
  const std::string goal =
      cat(request.min_snr ? "--min-snr asks for " : "a quantised output needs at least ", request.snr_floor(), " dB");
  for (const OutputVerdict& output : measured.outputs) {
    if (output.given_samples > 0 && output.is_too_noisy())
      return cat(goal, ", but ", decibels_text(output.error.value_or(ErrorSums()).snr()), " is the best for output ",
                 in_quotes(output.name),
                 output.signature.empty() ? "" : cat(" of signature ", in_quotes(output.signature)),
                 options.target ? " within what the target allows" : "", noisiest_layers(pair, request),
                 advice_for(options, request));
    if (output.given_samples == 0 && request.min_snr > no_snr_floor && output.error.value_or(ErrorSums()).noise > 0)
      return cat(goal, ", but the samples do not fit the signature ", in_quotes(output.signature),
                 ", so it cannot be measured; convert each signature with --signature and its own samples");
  }
  if (!request.min_agreement) return "";
  const std::optional<double> agreement = measured.task.agreement();
  if (!agreement)
    return measured.task.task == Task::detection
               ? "--min-agreement cannot be measured, since nothing is detected in the held-out samples"
               : "--min-agreement is for a classifier or a detector, and the outputs look like neither; use --min-snr";
  if (*agreement >= *request.min_agreement) return "";
  return cat("--min-agreement asks for ", *request.min_agreement, ", but the best",
             options.target ? " within what the target allows" : "", " is: ", measured.task,
             noisiest_layers(pair, request));
}

}  // namespace

void measure_accuracy(const Model& original, const Model& result, const TransformOptions& options,
                      const ops::RunSettings& settings, Transformation& done) {
  if (!done.changes_results()) return;
  const Request request = options.quantization.value_or(Request{.settings = settings});
  DeclaredChanges changes = declared_changes(original, result);
  const ComparablePair pair(original, result, changes, "", true);
  changes.changed_batch = false;
  changes.input_shapes.clear();
  VerifyOptions checks = allowing_for(
      changes,
      {.min_snr = request.snr_floor(), .settings = request.settings, .samples_at_once = request.settings.threads});
  checks.settings.threads = 1;
  if (request.open_samples)
    checks.samples = [&](const Model& model, const EntryPoint& entry) {
      return samples_to_measure(request, entry, model);
    };
  Verification measured;
  try {
    measured = verify(pair.first(), pair.second(), checks);
  } catch (const Error& error) {
    if (request.open_samples) throw;
    done.why_unmeasured = error.what();
    return;
  }
  require(measured.failure.empty() && measured.interface_change.empty(),
          "the converted model does not run as the original does: ", measured.failure, measured.interface_change);
  done.accuracy = measured.outputs;
  done.task = measured.task;
  if (options.lists_operators) add_errors(done.listed_after, result.main_index(), accuracy_by_layer(pair, request));
  if (request.open_samples) done.shortfall = shortfall_in(measured, pair, options, request);
}

}  // namespace opfit
