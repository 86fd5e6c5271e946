#include "quantize/quality.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/real_values.hpp"

namespace opfit::quantizer {
namespace {

constexpr double noiseless_db = 200;
constexpr size_t max_rivals = 4;

// Calls visit(top, rival) with the positions of each row's best classes, and gives its results by row.
std::vector<std::vector<float>> over_rivals(const Array& scores, const std::function<float(size_t, size_t)>& visit) {
  const std::vector<float> values = real_values(scores);
  const size_t classes = scores.type.shape.back();
  std::vector<std::vector<float>> rows;
  std::vector<size_t> order(classes);
  for (size_t first = 0; first < values.size(); first += classes) {
    std::iota(order.begin(), order.end(), first);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return values[i]; });
    std::vector<float>& row = rows.emplace_back();
    for (size_t rival = 1; rival < std::min(classes, max_rivals + 1); ++rival)
      row.push_back(visit(order[0], order[rival]));
  }
  return rows;
}

bool are_probabilities(const Array& scores) {
  const std::vector<float> values = real_values(scores);
  return std::ranges::min(values) >= 0 && std::ranges::max(values) <= 1;
}

// Errors are about as large for all logits, but not for all probabilities. int8 loses those under 1/256.
std::vector<float> logits_of(const Array& scores, bool takes_logarithm) {
  std::vector<float> values = real_values(scores);
  for (float& value : values) value = takes_logarithm ? std::log(std::max(value, 0.0F) + 0.02F) : value;
  return values;
}

}  // namespace

double Goal::slack(const Quality& quality) const {
  constexpr double least_share = 1e-3;
  if (!agreement || !quality.agreement) return quality.worst - snr;
  return std::min(quality.worst - snr, 20 * std::log10(std::max(1 - *agreement, least_share) /
                                                       std::max(1 - *quality.agreement, least_share / 100)));
}

QualityMeter::QualityMeter(const Calibration& calibration, const Model& reference, std::vector<size_t> samples)
    : calibration_(calibration),
      samples_(std::move(samples)),
      expected_(calibration.run(reference, samples_)),
      first_inputs_(calibration.samples().at(samples_.front())) {
  const auto has_nan = [](const Array& y) {
    return std::ranges::any_of(real_values(y), [](float value) { return std::isnan(value); });
  };
  for (size_t i = 0; i < samples_.size(); ++i)
    if (const auto output = std::ranges::find_if(expected_[i], has_nan); output != expected_[i].end())
      fail("on ", calibration.samples().name(samples_[i]), ": tensor ",
           in_quotes(reference.main().outputs()[output - expected_[i].begin()]->name), " has NaN");
  TaskScores scores;
  scores.add(first_inputs_, expected_.front(), expected_.front());
  task_ = scores.task;
}

void QualityMeter::add_margins(const Model& reference, std::span<const size_t> samples) {
  if (task_ != Task::classification) return;
  for (const Runs& runs : {expected_, calibration_.run(reference, samples)})
    for (const std::vector<Array>& outputs : runs) {
      const std::vector<float> logits = logits_of(outputs[0], are_probabilities(outputs[0]));
      std::ranges::move(over_rivals(outputs[0], [&](size_t top, size_t rival) { return logits[top] - logits[rival]; }),
                        std::back_inserter(margins_));
    }

  // The few smallest margins decide the estimate, and are a matter of luck. Near zero all sizes are about as likely, so
  // the smallest third is spread evenly.
  std::ranges::sort(margins_);
  const size_t third = margins_.size() / 3;
  for (size_t i = 0; i < third; ++i) {
    const float shift = margins_[third][0] * static_cast<float>(i + 1) / static_cast<float>(third + 1) - margins_[i][0];
    for (float& margin : margins_[i]) margin += shift;
  }
}

// Each row's errors are tried, with both signs, on the margins of every row. Any of its best classes can stand for the
// top.
double QualityMeter::expected_agreement(const Runs& found) const {
  double flips = 0, trials = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const bool takes_logarithm = are_probabilities(expected_[i][0]);
    const std::vector<float> wanted = logits_of(expected_[i][0], takes_logarithm),
                             got = logits_of(found[i][0], takes_logarithm);
    const auto error = [&](size_t top, size_t rival) {
      return got.at(rival) - wanted[rival] - (got.at(top) - wanted[top]);
    };
    for (std::vector<float>& errors : over_rivals(expected_[i][0], error)) {
      errors.insert(errors.begin(), 0);
      // The lesser probabilities are too small to show their errors.
      for (size_t top = 0; top < (takes_logarithm ? 1 : errors.size()); ++top)
        for (const std::vector<float>& margins : margins_)
          for (const float sign : {-1.0F, 1.0F}) {
            bool is_overtaken = false;
            for (size_t rival = 0; rival < margins.size(); ++rival)
              is_overtaken |= sign * (errors[(top + rival + 1) % errors.size()] - errors[top]) > margins[rival];
            flips += is_overtaken ? 1 : 0;
            ++trials;
          }
    }
  }
  return 1 - flips / trials;
}

double QualityMeter::varying_noise(const Model& model, const Roundings& roundings) const {
  constexpr double common_share = 0.9;  // that refitting removes
  const Runs found = calibration_.run(model, samples_, roundings);
  double most = 0;
  for (size_t output = 0; output < expected_.front().size(); ++output) {
    ErrorSums sums;
    std::vector<double> error_sums;
    for (size_t i = 0; i < found.size(); ++i) {
      sums.add(expected_[i][output], found[i][output]);
      if (!expected_[i][output].type.is_real()) continue;
      const std::vector<float> wanted = real_values(expected_[i][output]), got = real_values(found[i][output]);
      error_sums.resize(std::max(error_sums.size(), wanted.size()));
      for (size_t at = 0; at < std::min(wanted.size(), got.size()); ++at) error_sums[at] += got[at] - wanted[at];
    }
    const double common = std::inner_product(error_sums.begin(), error_sums.end(), error_sums.begin(), 0.0) /
                          static_cast<double>(found.size());
    const double share = (sums.noise - (std::isfinite(common) ? common_share * common : 0)) / sums.signal;
    if (sums.noise > 0) most = std::max(most, std::isfinite(share) ? share : 1e20);
  }
  return most;
}

Quality QualityMeter::measure(const Model& model) const {
  const Runs found = calibration_.run(model, samples_);
  const auto is_real = [](const Array& y) { return y.type.is_real(); };
  const bool has_reals = std::ranges::any_of(expected_.front(), is_real);
  std::vector<double> ratios;
  for (size_t output = 0; output < expected_.front().size(); ++output) {
    if (has_reals && !is_real(expected_.front()[output])) continue;
    ErrorSums sums;
    for (size_t i = 0; i < found.size(); ++i) sums.add(expected_[i][output], found[i][output]);
    ratios.push_back(std::isnan(sums.snr()) ? -noiseless_db : std::clamp(sums.snr(), -noiseless_db, noiseless_db));
  }
  if (ratios.empty()) return {};

  TaskScores scores;
  for (size_t i = 0; i < found.size() && task_ != Task::language; ++i)
    scores.add(first_inputs_, expected_[i], found[i]);
  return {std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size()), std::ranges::min(ratios),
          margins_.empty() ? scores.agreement() : expected_agreement(found)};
}

}  // namespace opfit::quantizer
