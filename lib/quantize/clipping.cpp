#include "quantize/clipping.hpp"

#include <algorithm>
#include <cmath>

namespace opfit::quantizer {

void Histogram::add(std::span<const float> values) {
  const float bins_per_unit = static_cast<float>(counts.size()) / range.width(),
              last = static_cast<float>(counts.size() - 1);
  if (!std::isnormal(bins_per_unit)) return;
  for (const float value : values)
    ++counts[static_cast<int>(std::min(last, std::max(0.0F, (value - range.low) * bins_per_unit)))];
}

Range Histogram::best_range(const Range& needed, float caution) const {
  constexpr int steps = 24;
  constexpr float least_share = 0.4F;
  const float bin = range.width() / static_cast<float>(counts.size());
  const auto error_with = [&](const Range& trial) {
    const double rounding = std::pow(trial.width() / 255, 2) / 12;
    double sum = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      const float value = std::clamp(range.low + bin * (static_cast<float>(i) + 0.5F), needed.low, needed.high);
      const double excess = value - std::clamp(value, trial.low, trial.high);
      sum += static_cast<double>(counts[i]) * (rounding + caution * excess * excess);
    }
    return sum;
  };
  Range best = needed;
  for (float Range::*end : {&Range::high, &Range::low}) {
    double least = error_with(best);
    Range trial = best;
    for (int step = 1; step <= steps; ++step) {
      trial.*end = needed.*end * (1 - (1 - least_share) * static_cast<float>(step) / steps);
      if (const double error = error_with(trial); error < least) std::tie(least, best) = std::tie(error, trial);
    }
  }
  return best;
}

std::vector<Histogram> observe_histograms(const Model& model, const Statistics& statistics,
                                          const Calibration& calibration) {
  std::vector<Histogram> all;
  for (const TensorStatistics& seen : statistics) all.push_back({seen.range()});
  std::vector<std::vector<Histogram>> by_thread(calibration.request().settings.threads, all);
  calibration.visit_tensors(model,
                            [&](const Tensor& tensor, std::span<const float> values, Dim row_length, int thread) {
                              constexpr size_t many_rows = 1000, step = 5;
                              Histogram& histogram = by_thread[thread][tensor.id()];
                              if (row_length == 0 || values.size() / row_length < many_rows)
                                return histogram.add(values);
                              for (size_t first = 0; first < values.size(); first += step * row_length)
                                histogram.add(values.subspan(first, row_length));
                            });
  for (const std::vector<Histogram>& part : by_thread)
    for (size_t id = 0; id < all.size(); ++id)
      std::ranges::transform(all[id].counts, part[id].counts, all[id].counts.begin(), std::plus());
  return all;
}

}  // namespace opfit::quantizer
