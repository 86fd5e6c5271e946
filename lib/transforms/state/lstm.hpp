#pragma once

#include "rewrite/builder.hpp"

namespace opfit::transforms {

// Both are float32[batch, size], whatever the LSTM's own types.
struct LstmState {
  Tensor* output = nullptr;
  Tensor* cell = nullptr;
};

// Builds the time steps of a UNIDIRECTIONAL_SEQUENCE_LSTM in float, from `state`, which becomes the state after the
// last step. An LSTM that cannot be unrolled is an Error.
Tensor* unrolled_lstm(const Node& node, Builder& b, LstmState& state);

}  // namespace opfit::transforms
