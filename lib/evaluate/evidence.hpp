#pragma once

#include "ir/graph.hpp"

namespace opfit {

// What the runs so far have shown of one output. Two models that agree on NaN, on a constant or on saturated values
// may still compute different things.
class OutputEvidence {
 public:
  // `needs_variety` is false for an output that does not depend on the inputs' values, and for the user's own inputs.
  OutputEvidence(const Tensor& output, bool needs_variety);

  void add(const Array& values);

  bool is_all_nan() const { return has_elements_ && !has_number_; }

  bool is_informative() const { return needs_variety_ && has_unsaturated_ && varies_; }

  // "all NaN", "saturated" or "constant"; empty if there is nothing more to ask of the output.
  std::string_view weakness() const;

 private:
  bool is_saturated(double value, const Type& type) const;

  bool needs_variety_;
  bool is_squashed_;  // by LOGISTIC, TANH or SOFTMAX
  std::optional<Array> first_;
  bool has_elements_ = false;
  bool has_number_ = false;
  bool has_unsaturated_ = false;
  bool varies_ = false;
};

// For each output: whether it can depend on the values of the inputs.
std::vector<bool> outputs_that_vary(const Graph& graph);

}  // namespace opfit
