#pragma once

#include "ir/entry_point.hpp"

// Which inputs and outputs of two models correspond.
namespace opfit {

struct EntryPair {
  EntryPoint expected;
  EntryPoint found;
  // For each input and output of the first, its position in the second.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};

struct InterfaceRules {
  bool by_position = false;  // ignores names and fixed input sizes
  bool narrowed_io = false;  // the second model has int32 for the first's int64 inputs and outputs
  bool retyped = false;      // real-valued inputs and outputs may have other types and scales
  bool resized = false;      // the second model's inputs were given other sizes
};

// Pairs signatures by key, and their inputs and outputs by name. Without signatures the tensors' names count. A
// difference that an application would notice is an Error, which says what changed.
std::vector<EntryPair> pair_interfaces(const Model& expected, const Model& found, const InterfaceRules& rules);

}  // namespace opfit
