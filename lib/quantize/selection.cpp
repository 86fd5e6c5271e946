#include "quantize/selection.hpp"

#include <algorithm>
#include <cmath>

#include "ir/copy.hpp"
#include "ops/work.hpp"
#include "transforms/interface/port_types.hpp"

namespace opfit::quantizer {

Selection::Selection(const CandidateBuilder& builder, const Calibration& calibration, const Model& reference)
    : builder_(builder), calibration_(calibration), meter_(calibration, reference, calibration.split().choosing) {
  constexpr size_t max_margins = 400;
  const std::vector<size_t>& fitting = calibration.split().fitting;
  if (const Request& request = builder.request(); request.mode == Mode::automatic || request.min_agreement)
    meter_.add_margins(reference, std::span(fitting).first(std::min(fitting.size(), max_margins)));
}

Quality Selection::measure(const Model& model, const QualityMeter& meter) const {
  const Request& request = builder_.request();
  if (!request.has_integer_inputs() && !request.has_integer_outputs()) return meter.measure(model);
  Model retyped = clone(model);
  PassContext context(retyped, {});
  transforms::set_port_types(context, request.input_type, request.output_type);
  return meter.measure(retyped);
}

Recipe Selection::with_best_state_limit(Recipe recipe) const {
  constexpr float least_limit = 4;
  constexpr double min_gain = 1;  // in dB
  if (!calibration_.is_series() || builder_.state_peak() < 2 * least_limit) return recipe;
  recipe.state_limit = INFINITY;
  Recipe trial = recipe;
  double best = measure_nearest(recipe).worst + min_gain;
  for (int bits = std::ilogb(builder_.state_peak()) - 1; bits >= std::ilogb(least_limit); --bits) {
    trial.state_limit = std::ldexp(1.0F, bits);
    if (const double snr = measure_nearest(trial).worst; snr > best) std::tie(best, recipe) = std::tie(snr, trial);
  }
  return recipe;
}

Candidate Selection::best_of(const Recipe& recipe) const {
  constexpr double chance = 2;  // in dB: the noise in a measurement on so few samples
  Candidate nearest{recipe, builder_.make(recipe)};
  nearest.quality = measure(nearest.model);
  std::optional<Model> refitted = builder_.make_refitted(recipe, calibration_.split().fitting);
  if (!refitted) return nearest;
  const Quality quality = measure(*refitted);
  return quality.mean + chance > nearest.quality.mean ? Candidate{recipe, std::move(*refitted), quality, true}
                                                      : std::move(nearest);
}

Candidate Selection::with_all_samples(Candidate winner) const {
  const SampleSplit& split = calibration_.split();
  if (winner.is_refitted && is_static(builder_.request().mode) && split.known != split.fitting)
    if (std::optional<Model> better = builder_.make_refitted(winner.recipe, split.known))
      winner.model = std::move(*better);
  return winner;
}

// Changes one setting at a time, the likeliest first, and keeps what helps. A large model gets only the first few.
Candidate Selection::with_best_ranges(const Recipe& recipe) const {
  constexpr double work_budget = 3e9;
  constexpr double margin = 0.6;     // in dB, for a change to win by more than chance
  constexpr double gate_margin = 1;  // for the operators that separate gates add
  const Graph& graph = builder_.model().main();
  const auto has_one_scale = [&](const Node& node) { return recipe.precisions.is_per_tensor(node); };
  // With so few samples, the ranges of single channels are too unreliable to equalise by.
  const bool has_few_samples = calibration_.split().held_out.empty();

  // Equalisation helps int16 too, since it evens out the weights of the next layer.
  const bool is_int8 = lowest_precision(builder_.request().mode) == DType::INT8;
  Recipe first = with_best_state_limit(recipe);
  first.equalization = has_few_samples                                     ? 0
                       : std::ranges::any_of(graph.nodes(), has_one_scale) ? 1
                       : is_int8                                           ? 0.8F
                                                                           : 0.5F;
  Candidate best = best_of(first);
  const auto attempt = [&](const std::function<void(Recipe&)>& change, double min_gain) {
    Recipe other = best.recipe;
    change(other);
    Candidate made = best_of(other);
    if (made.quality.mean >= best.quality.mean + min_gain) best = std::move(made);
  };

  Recipe gated = first;
  gated.separates_gates = true;
  if (builder_.separates_any_gate(gated) &&
      builder_.unsupported_nodes(gated).size() <= builder_.unsupported_nodes(first).size())
    attempt([](Recipe& own) { own.separates_gates = true; }, gate_margin);

  const std::vector<std::function<void(Recipe&)>> changes{
      [](Recipe& own) { own.clipping = 0.5F; }, [](Recipe& own) { own.equalization = 0.4F; },
      [](Recipe& own) { own.equalization = own.separates_gates ? 1 : 0; },
      [](Recipe& own) { own.clipping = own.clipping > 0 ? 0.2F : 4; }};
  const size_t affordable =
      std::clamp<size_t>(static_cast<size_t>(work_budget / ops::stored_work(graph)), 1, changes.size());
  for (const auto& change : std::span(changes).first(has_few_samples || !is_int8 ? 0 : affordable))
    attempt(change, margin);
  attempt([&](Recipe& own) { own = {.precisions = recipe.precisions, .is_plain = true}; }, margin);
  return best;
}

}  // namespace opfit::quantizer
