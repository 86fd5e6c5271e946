#pragma once

#include <cfloat>
#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace opfit {

struct FloatRange {
  double min = -FLT_MAX;
  double max = FLT_MAX;

  bool is_finite() const { return min >= -FLT_MAX && max <= FLT_MAX; }
};

// Finds the tensors that may be infinite: after a stored -inf mask, LOG of 0, a division by 0, an EXP that overflows,
// or, if `has_infinite_inputs`, a float input. Overflow in sums and products is not tracked.
//
// Results are cached by tensor, which is safe because rewrites keep a tensor's values.
class FloatRanges {
 public:
  // `crosses_calls` says whether infinities may come from another subgraph. It is asked only when that matters.
  FloatRanges(bool is_called, bool has_infinite_inputs, std::function<bool()> crosses_calls)
      : is_called_(is_called), has_infinite_inputs_(has_infinite_inputs), crosses_calls_(std::move(crosses_calls)) {}

  bool may_be_infinite(const Tensor* tensor) { return !range_of(tensor).is_finite(); }

 private:
  FloatRange range_of(const Tensor* tensor);
  FloatRange of_source(const Tensor& tensor) const;
  FloatRange of_result(const Node& node) const;
  FloatRange from_elsewhere() const;
  std::optional<FloatRange>& cached(const Tensor* tensor);

  bool is_called_;
  bool has_infinite_inputs_;
  std::function<bool()> crosses_calls_;
  std::vector<std::optional<FloatRange>> ranges_;  // by tensor id
};

}  // namespace opfit
