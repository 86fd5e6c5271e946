// A small model of how long operators take, for choosing between lowerings.
#pragma once

#include <map>
#include <optional>

#include "ir/graph.hpp"

namespace opfit::targets {

// In nanoseconds. The defaults only rank lowerings, by their operators, memory traffic and arithmetic.
struct Prices {
  double call = 1000;  // for each operator
  double byte = 0.05;  // read or written
  double element = 0;  // of the largest operand
  double row = 0;      // for each turn of the kernel's outer loop
  double mac = 0.01;   // in float
  double mac_8bit = 0.003;
  double mac_16bit = 0.006;

  double of(const Node& node) const;
};

struct PriceList {
  Prices usual;
  std::map<Op, Prices> special;

  double of(const Node& node) const { return (special.contains(node.op) ? special.at(node.op) : usual).of(node); }
};

struct Costs {
  PriceList backend;
  std::optional<PriceList> cpu;  // without it, the CPU is taken to be slower than any lowering
  double partition = 20000;      // for leaving the backend and coming back
};

}  // namespace opfit::targets
