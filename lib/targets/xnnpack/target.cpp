#include "targets/xnnpack/xnnpack.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

std::vector<Op> xnnpack_operators() {
  using enum fb::BuiltinOperator;
  // clang-format off
  return {ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, SQUARED_DIFFERENCE, PRELU,
          ABS, NEG, CEIL, FLOOR, ROUND, SQUARE, SQRT, RSQRT, EXP, LOG, SIN, COS, QUANTIZE, DEQUANTIZE,
          RELU, RELU6, RELU_N1_TO_1, LEAKY_RELU, ELU, GELU, HARD_SWISH, LOGISTIC, TANH, SOFTMAX,
          CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, FULLY_CONNECTED, BATCH_MATMUL,
          MAX_POOL_2D, AVERAGE_POOL_2D, MEAN, SUM, REDUCE_MAX, REDUCE_MIN, RESIZE_BILINEAR,
          SPLIT, CONCATENATION, SLICE, STRIDED_SLICE, RESHAPE, TRANSPOSE, PAD, DEPTH_TO_SPACE, SPACE_TO_DEPTH};
  // clang-format on
}

std::vector<Rule> xnnpack_rules() {
  std::vector<Rule> rules = xnnpack_type_rules();
  for (Rule& rule : xnnpack_parameter_rules()) rules.push_back(std::move(rule));
  return rules;
}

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

bool xnnpack_folds_at_load(const Node& node) { return is_known_at_load(*node.output()); }

const Target& xnnpack() {
  static const Target target{
      .name = "xnnpack",
      .title = "XNNPACK, through LiteRT's delegate",
      .provenance = "The rules come from the delegate's source, and are tested against LiteRT 2.4.1 on x86-64.",
      .operators = xnnpack_operators(),
      .rules = xnnpack_rules(),
      .lowerings =
          {
#define LOWERING(name) &transforms::name(),
#include "targets/xnnpack/lowerings.def"
#undef LOWERING
          },
      .improvements = {&transforms::unpooling_by_floor()},
      .cautions =
          {{&transforms::arg_max_by_pooling(),
            "on its own this takes up to 3 times as long as the host's ARG_MAX; time the model with and without it"},
           {&transforms::unpooling_by_floor(),
            "a model can take a tenth longer than with the delegate's own MaxUnpooling2D"}},
      .folds_at_load = xnnpack_folds_at_load,
      .backend_call = xnnpack_call,
      .remark = xnnpack_release_needed};
  return target;
}

}  // namespace opfit::targets
