#pragma once

#include "rewrite/pass.hpp"

// What a model remembers from one run to the next: LSTM state, other variable tensors, and resource variables.
namespace opfit::transforms {

enum class StateMode : uint8_t {
  keep,
  ports,  // each piece becomes an input and an output, after the model's own
  reset,  // each run starts from the initial values
};

// For variable tensors that an ordinary operator writes. No other pass can edit a graph that has one, so this is first.
void separate_written_variables(PassContext& context, StateMode mode);

// For the rest. Under `reset`, an LSTM stays if `stays` says so.
void separate_state(PassContext& context, StateMode mode, const std::function<bool(const Node&)>& stays);

// The rewrites that these record.
const Patterns& state_patterns();

}  // namespace opfit::transforms
