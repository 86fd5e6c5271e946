#include "ops/definition.hpp"

namespace opfit::ops {

void append_text(std::string& text, const TypeSignature& typing) {
  text += cat(typing.data);
  if (typing.weights) text += cat("*", *typing.weights);
  if (typing.result) text += cat("->", *typing.result);
}

TypeSignatures movable_types() {
  using enum fb::TensorType;
  return {FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, BOOL, COMPLEX64};
}

Shapes infer_same_shape(const Call& call) { return {call.in().shape()}; }

Shapes infer_same_type(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return infer_same_shape(call);
}

}  // namespace opfit::ops
