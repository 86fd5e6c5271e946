#pragma once

#include "transforms/quantize/ranges.hpp"

// The operators that static quantisation leaves in float.
namespace opfit::quantizer {

// Why, for each that must stay float.
std::unordered_map<const Node*, std::string> unquantizable_nodes(const Graph& graph, const Statistics& statistics,
                                                                 DType precision);

struct OutputAssembly {
  std::vector<const Node*> nodes;  // the CONCATENATION, RESHAPE and TRANSPOSE that end the model
  const Node* worst = nullptr;     // the CONCATENATION whose parts differ most in range
  float spread = 1;                // its widest range over its narrowest
};

// Empty unless one scale for a whole output would cost one of its parts more than a bit.
OutputAssembly uneven_output_assembly(const Graph& graph, const Statistics& statistics);

}  // namespace opfit::quantizer
