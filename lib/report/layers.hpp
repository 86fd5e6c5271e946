#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluate/accuracy.hpp"
#include "ir/model.hpp"

namespace opfit {

// What a page shows of an operator.
struct ListedOperator {
  size_t subgraph = 0;
  std::string op;
  std::string name;
  std::string label;
  bool is_custom = false;
  bool is_new = false;
  std::string result;  // its type and shape
  std::string options;
  double macs = 0;
  size_t weight_bytes = 0;
  std::optional<size_t> live_bytes;  // for the first subgraph
  std::vector<size_t> sources;       // the operators that it reads, by their positions in the list
  std::vector<std::string> ports;    // the graph's inputs that it reads, and the outputs that it writes
  std::string placement;             // on a target
  std::optional<double> snr;         // of the error that it adds
};

// In the order of the subgraphs and their nodes.
std::vector<ListedOperator> list_operators(const Model& model);

// To the operators of one subgraph, by the names of their results.
void add_errors(std::vector<ListedOperator>& operators, size_t subgraph, const Accuracy& accuracy);

}  // namespace opfit
