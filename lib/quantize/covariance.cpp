#include "quantize/covariance.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

namespace opfit::quantizer {
namespace {

// The loop is unrolled so that the sums stay in registers.
Lanes weighted_sum(std::span<const float> factors, const Lanes* rows) {
  struct Quad {
    float __attribute__((vector_size(16))) values;
  };
  std::array<Quad, sizeof(Lanes) / sizeof(Quad)> sums{};
  for (const float factor : factors) {
    const float* row = (rows++)->data();
#pragma GCC unroll 8
    for (size_t i = 0; i < sums.size(); ++i) {
      Quad part{};
      std::memcpy(&part, row + 4 * i, sizeof(part));
      sums[i].values += factor * part.values;
    }
  }
  return std::bit_cast<Lanes>(sums);
}

}  // namespace

Covariance::Covariance(const Moments& moments) : size_(moments.inputs), order_(size_), factor_(size_ * size_) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](size_t i) { return moments.covariance(i, i); });
  double power = 0;
  for (size_t i = 0; i < size_; ++i) power += moments.covariance(i, i) + 1e-3 * moments.mean(i) * moments.mean(i);
  constexpr double caution = 2.5;  // the rows of one sample are alike, so they count for less than their number
  const double common_ridge = 1e-20 + power * (1e-4 / static_cast<double>(size_) + caution / moments.count());

  // Each lane is a row of the factor.
  std::vector<Lanes> rows(size_);
  for (size_t first = 0; first < size_; first += Lanes().size()) {
    const size_t count = std::min(Lanes().size(), size_ - first);
    for (size_t j = 0; j < first + count; ++j) {
      const size_t own_lane = j - first;
      if (j >= first)
        for (size_t k = 0; k < j; ++k) factor_[j * size_ + k] = factor_[k * size_ + j] = rows[k][own_lane];
      const Lanes known = weighted_sum(before(j), rows.data());
      if (j >= first) {
        const double variance = moments.covariance(order_[j], order_[j]),
                     ridge = common_ridge + 1e-4 * std::abs(variance);
        factor_[j * size_ + j] =
            static_cast<float>(std::sqrt(std::max(variance - known[own_lane], -ridge / 2) + ridge));
      }
      rows[j] = {};
      for (size_t lane = j >= first ? own_lane + 1 : 0; lane < count; ++lane)
        rows[j][lane] =
            (static_cast<float>(moments.covariance(order_[j], order_[first + lane])) - known[lane]) / diagonal(j);
    }
  }
}

void Covariance::solve(std::vector<Lanes>& values) const {
  std::vector<Lanes> sorted(size_);
  const auto eliminate = [&](size_t i, const Lanes& from, const Lanes& known) {
    for (size_t lane = 0; lane < from.size(); ++lane) sorted[i][lane] = (from[lane] - known[lane]) / diagonal(i);
  };
  for (size_t i = 0; i < size_; ++i) eliminate(i, values[order_[i]], weighted_sum(before(i), sorted.data()));
  for (size_t i = size_; i-- > 0;) {
    eliminate(i, sorted[i], weighted_sum(after(i), sorted.data() + i + 1));
    values[order_[i]] = sorted[i];
  }
}

void Covariance::round(std::vector<Lanes>& weights, const std::vector<Lanes>& scales, size_t inputs_per_scale,
                       float least, float most) const {
  std::vector<Lanes> errors(size_);
  for (size_t i = size_; i-- > 0;) {
    const Lanes owed = weighted_sum(after(i), errors.data() + i + 1), &scale = scales[order_[i] / inputs_per_scale];
    Lanes& own = weights[order_[i]];
    for (size_t lane = 0; lane < own.size(); ++lane) {
      const float rounded =
          scale[lane] * std::clamp(std::nearbyint((own[lane] + owed[lane] / diagonal(i)) / scale[lane]), least, most);
      errors[i][lane] = std::exchange(own[lane], rounded) - rounded;
    }
  }
}

}  // namespace opfit::quantizer
