#include "ops/nn/recurrent.hpp"

#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"

namespace opfit::ops {

void check_state(const Operand& state, std::string_view role, DType dtype, size_t batch, size_t size) {
  require(state.tensor->is_variable && !state.is_constant, role, " is not a variable tensor");
  require_dtype(state, dtype, role);
  require(state.size() == batch * size, role, " has shape ", state.shape(), ", expected [", batch, ",", size, "]");
  if (dtype != DType::FLOAT32) require_per_tensor(state.type, role);
}

auto recurrent_activation(Activation activation) -> float (*)(float) {
  switch (activation) {
    case Activation::NONE:
      return [](float x) { return x; };
    case Activation::RELU:
      return [](float x) { return std::max(x, 0.0F); };
    case Activation::RELU_N1_TO_1:
      return [](float x) { return std::clamp(x, -1.0F, 1.0F); };
    case Activation::RELU6:
      return [](float x) { return std::clamp(x, 0.0F, 6.0F); };
    case Activation::TANH:
      return [](float x) { return std::tanh(x); };
    default:
      fail("activation ", static_cast<int>(activation), " is not supported");
  }
}

}  // namespace opfit::ops
