#pragma once

#include "ir/entry_point.hpp"

namespace opfit {

struct InputShape {
  std::string input;  // a tensor name, signature name or position; empty for the only input
  Shape shape;

  // From "NAME=1,224,224,3", or "1,224,224,3". Anything else is an Error.
  static InputShape parse(std::string_view text);
};

// The input that `given` names. It is an Error if there is none, or if its rank is known to be another.
Tensor* input_for(const InputShape& given, const EntryPoint& entry);

// Makes the input static, with that shape. The tensors that follow from it are left as they are.
void resize_input(const InputShape& given, const EntryPoint& entry);

}  // namespace opfit
