#pragma once

#include "transforms/metadata/node_forms.hpp"

namespace opfit::transforms {

// A form of an operator that some releases of TensorFlow Lite refuse, crash on or compute wrongly, with or without the
// default XNNPACK delegate, though they have its version. Releases are minor numbers: 14 is 2.14.
struct KernelGap {
  static constexpr unsigned never = 1000;

  unsigned fixed_in;
  std::vector<Op> ops;     // empty for every operator
  std::string_view types;  // the starts of type signatures, such as "int16 float32*int4"; empty for all
  NodeForm form;
  // Set where the gap is a regression, and older releases should keep the form because avoiding it costs something.
  unsigned broken_in = 0;
};

// The first release that computes with blockwise weights.
inline constexpr unsigned first_with_blocks = 20;

// Those that the node falls into. A node that is not valid may have none.
std::vector<const KernelGap*> kernel_gaps_of(const Node& node);

// Whether the operator has no kernel for the node's types, whatever its form, in any release.
bool no_release_has_types_of(const Node& node);

// Such as "int16*int8->int16 with a scale for each channel".
std::string describe_gap(const KernelGap& gap, const Node& node);

}  // namespace opfit::transforms
