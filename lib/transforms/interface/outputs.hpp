#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Changes to the outputs of the main subgraph.
struct OutputArrangement {
  std::vector<std::pair<std::string, std::string>> renames;  // from, to
  std::vector<std::string> order;                            // those that come first, by their old or new names

  bool empty() const { return renames.empty() && order.empty(); }
};

// For each output: its position, its name and its name in the signature, as they were before.
using EarlierOutputs = std::vector<std::tuple<size_t, std::string, std::string>>;

EarlierOutputs arrange_outputs(PassContext& context, const OutputArrangement& arrangement);

// The model as it was before that.
Model with_earlier_outputs(const Model& model, const EarlierOutputs& earlier);

}  // namespace opfit::transforms
