#pragma once

#include "ir/graph.hpp"

namespace opfit {

// In the input's shape widened to rank 4: 3 for channels last, 1 for channels first, and 0 if it is no image.
inline int channel_axis(const Tensor& input) {
  if (input.rank() != 3 && input.rank() != 4) return 0;
  const Shape shape = open_shape(&input).widened(4);
  for (const Dim channels : {3, 1})
    for (const int axis : {3, 1})
      if (shape[axis] == channels) return axis;
  return 0;
}

// The inputs that --mean and --std describe: those that look like images, or else the only real-valued one.
inline Tensors pixel_inputs(const Graph& graph) {
  Tensors inputs = graph.inputs();
  std::erase_if(inputs,
                [](const Tensor* x) { return x->is_state_port || (!x->type.is_real() && channel_axis(*x) == 0); });
  if (inputs.size() > 1) std::erase_if(inputs, [](const Tensor* x) { return channel_axis(*x) == 0; });
  return inputs;
}

}  // namespace opfit
