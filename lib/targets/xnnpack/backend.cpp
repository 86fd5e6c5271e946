#include "targets/rules.hpp"
#include "targets/xnnpack/xnnpack.hpp"

namespace opfit::targets {
namespace {

Finding xnnpack_release_needed(const Node& node) {
  switch (node.op) {
    case Op::EXP:
    case Op::SIN:
    case Op::COS:
    case Op::REDUCE_MAX:
    case Op::REDUCE_MIN:
      return "needs LiteRT 1.3.0 or later; TensorFlow 2.19's delegate lacks it";
    case Op::LOG:
      return "needs LiteRT 2.2.0 or later; TensorFlow 2.19's delegate lacks it";
    default:
      return std::nullopt;
  }
}

bool is_densified_at_load(const Tensor& tensor) {
  const Node* producer = tensor.producer();
  if (producer == nullptr || producer->op != Op::DENSIFY || producer->optional_input(0) == nullptr) return false;
  const Tensor& stored = *producer->input();
  const DType dtype = stored.dtype();
  return stored.is_constant() && stored.annotations && stored.annotations->sparsity && tensor.dtype() == dtype &&
         (dtype == DType::FLOAT32 || dtype == DType::FLOAT16 || dtype == DType::INT8);
}

bool is_dequantized_at_load(const Tensor& tensor) {
  const Node* producer = tensor.producer();
  if (producer == nullptr || producer->op != Op::DEQUANTIZE || producer->optional_input(0) == nullptr) return false;
  const Tensor& stored = *producer->input();
  return (stored.is_plain_constant() || is_densified_at_load(stored)) && tensor.dtype() == DType::FLOAT32 &&
         (stored.dtype() == DType::FLOAT16 || (stored.dtype() == DType::INT8 && stored.type.is_quantized()));
}

}  // namespace

bool is_known_at_load(const Tensor& tensor) {
  return tensor.is_constant() || is_densified_at_load(tensor) || is_dequantized_at_load(tensor);
}

Backend xnnpack_backend() {
  Backend backend{.rules = xnnpack_type_rules(),
                  .folds_at_load = [](const Node& node) { return is_known_at_load(*node.output()); },
                  .call = xnnpack_call,
                  .note = xnnpack_release_needed};
  backend.rules.push_back(dynamic_batch_only());
  for (Rule& rule : xnnpack_parameter_rules()) backend.rules.push_back(std::move(rule));
  return backend;
}

}  // namespace opfit::targets
