#pragma once

#include "rewrite/pass.hpp"

// The inputs and outputs that carry a model's state under --state ports.
namespace opfit::transforms {

// Real zeros, which for a quantised type are its zero point.
Array zero_state(const Type& type);

// Names a piece of state after `stem`, and stores its first value in the metadata unless that is zero.
StatePort declare_state(PassContext& context, const std::string& stem, const Array& initial);

// These add a tensor to the inputs or outputs of the subgraph and of its signatures.
Tensor* add_state_input(Model& model, size_t subgraph, const StatePort& port);
Tensor* add_state_output(Model& model, size_t subgraph, const StatePort& port);

// For --feedback: marks these inputs and outputs, which the model has already, as state. Each is "OUTPUT=INPUT".
void declare_feedback(PassContext& context, const std::vector<std::string>& pairs);

// The value that an application must give the input on the first run.
Array initial_state(const Model& model, const Tensor& input);

// The model as an application runs it: each of these inputs reads a resource variable that its output writes.
Model with_state_fed_back(const Model& model, const std::vector<StatePort>& ports);

}  // namespace opfit::transforms
