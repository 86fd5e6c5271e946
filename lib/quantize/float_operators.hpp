#pragma once

#include "quantize/ranges.hpp"

// The operators that static quantisation leaves in float.
namespace opfit::quantizer {

// Why, for each that must stay float.
std::unordered_map<const Node*, std::string> unquantizable_nodes(const Graph& graph, const Statistics& statistics,
                                                                 DType precision);

// Each LOG, root or division whose operand spans orders of magnitude, and the operators that compute that operand from
// the last signed tensor. Evenly spaced values, and the 512 entries of an int16 table, lose the small ones.
std::vector<const Node*> wide_range_nodes(const Graph& graph, const Statistics& statistics);

struct OutputAssembly {
  std::vector<const Node*> nodes;  // the CONCATENATION, RESHAPE and TRANSPOSE that end the model
  const Node* worst = nullptr;     // the CONCATENATION whose parts differ most in range
  float spread = 1;                // its widest range over its narrowest
};

// Empty unless one scale for a whole output would cost one of its parts more than a bit.
OutputAssembly uneven_output_assembly(const Graph& graph, const Statistics& statistics);

}  // namespace opfit::quantizer
