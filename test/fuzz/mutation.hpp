#pragma once

#include "ir/model.hpp"
#include "support/random.hpp"

namespace opfit::test {

// The model with one thing changed: a shape, a type, a constant, an option, an operator or a connection. Unlike damage
// to its bytes, that nearly always gets past the reader. A file that is no model, or then cannot be one, is an Error.
Bytes mutated_model(const Bytes& file, Random& random);

// The same for ONNX: one field is dropped, repeated or given another value.
Bytes mutated_onnx(const Bytes& file, Random& random);

}  // namespace opfit::test
