#pragma once

#include "ir/model.hpp"

namespace opfit::runtime {

// What the runtime lacks to run the node on its operands as they are stored; empty if nothing.
std::string missing_for(const Node& node);

// Looks through the subgraph and all that it calls, and fails with one message that lists everything missing.
void require_runnable(const Model& model, size_t subgraph);

}  // namespace opfit::runtime
