#include <algorithm>
#include <climits>

#include "targets/gpu/gpu.hpp"
#include "targets/rules.hpp"

// Which nodes TensorFlow Lite's OpenCL delegate claims. It runs the others on the CPU, so the results stay right.
namespace opfit::targets::gpu {
namespace {

using enum fb::BuiltinOperator;

bool is_comparison(Op op) { return is_among(op, {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL}); }

// For computed tensors. Constants may have any type.
bool opencl_takes_type(Op op, DType dtype, bool is_result) {
  if (dtype == DType::BOOL)
    return op == CAST || op == LOGICAL_AND || (is_result ? is_comparison(op) : op == SELECT || op == SELECT_V2);
  if (dtype == DType::INT32) return op == CAST || (op == GATHER && !is_result);
  return dtype == DType::FLOAT32 || dtype == DType::FLOAT16 || dtype == DType::INT8 || dtype == DType::UINT8;
}

bool opencl_takes_cast(DType from, DType to) {
  const auto is_number = [](DType dtype) { return dtype == DType::FLOAT32 || dtype == DType::INT32; };
  return (is_number(from) && is_number(to)) || (from == DType::BOOL && is_float(to)) ||
         (is_float(from) && to == DType::BOOL);
}

// For ADD and MUL.
bool opencl_broadcasts(const Shape& left, const Shape& right) {
  const auto& [low, high] =
      std::minmax(left, right, [](const Shape& a, const Shape& b) { return a.rank() < b.rank(); });
  if (low.rank() <= 1 || low.rank() == high.rank()) return true;
  if (high.rank() != 4) return false;
  if (low.rank() == 3) return high[0] == 1;
  return (high[0] == 1 && low.elements() == 1) || (high[0] == low[0] && high[3] == low[1]);
}

}  // namespace

int max_opencl_version(Op op) {
  if (op == FULLY_CONNECTED) return 9;
  if (is_among(op, {CONV_2D, DEPTHWISE_CONV_2D})) return 6;
  if (is_among(op, {STRIDED_SLICE, TRANSPOSE})) return 4;
  if (is_among(op, {DEQUANTIZE, MUL, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, TRANSPOSE_CONV})) return 3;
  if (is_among(op, {GATHER, PRELU, RESHAPE, SELECT, SELECT_V2})) return 1;
  const bool is_unchecked = is_among(op, {BATCH_MATMUL, CAST, DEPTH_TO_SPACE, HARD_SWISH, MEAN, PACK, REDUCE_MAX,
                                          REDUCE_MIN, REDUCE_PROD, SPLIT, SPLIT_V, SUM, TILE, UNPACK});
  return is_unchecked ? INT_MAX : 2;
}

Finding declined_by_opencl(const Node& node) {
  if (is_among(node.op, {ARG_MAX, ATAN2, CEIL, EMBEDDING_LOOKUP, LOGICAL_NOT, LOGICAL_OR, REDUCE_ALL, REDUCE_ANY,
                         REVERSE_V2, ROUND}))
    return "it lacks the operator";
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* x : *side) {
      if (x == nullptr) continue;
      if (x->rank() > 4) return "it takes no rank above 4";
      if (!x->is_constant() && !opencl_takes_type(node.op, x->dtype(), side == &node.outputs()))
        return cat("it takes no ", x->dtype(), " here");
    }
  if (node.version > max_opencl_version(node.op))
    return cat("it takes versions up to ", max_opencl_version(node.op), ", and this is ", node.version);
  if (node.op == CAST && !opencl_takes_cast(node.input()->dtype(), node.output()->dtype()))
    return cat("it does not cast ", node.input()->dtype(), " to ", node.output()->dtype());
  if ((node.op == SLICE || node.op == STRIDED_SLICE) && node.input()->rank() < 3)
    return "it slices only at rank 3 and 4";
  if ((node.op == ADD || node.op == MUL) &&
      !opencl_broadcasts(node.input(In::lhs)->shape(), node.input(In::rhs)->shape()))
    return "it does not broadcast between these ranks";
  if (node.op == SELECT || node.op == SELECT_V2)
    for (const Tensor* x : {node.input(In::data), node.input(In::otherwise)})
      if (x->rank() == 2 && !x->is_constant()) return "it does not select among computed matrices";
  return std::nullopt;
}

Finding declined_for_neighbours(const Node& node) {
  const std::vector<Use>& uses = node.output()->uses();
  if (is_comparison(node.op)) {
    const bool gives_floats = uses.size() == 1 && is_among(uses[0].node->op, {CAST, SELECT, SELECT_V2}) &&
                              is_float(uses[0].node->output()->dtype());
    return finding_when(!gives_floats, "it takes a comparison only before one CAST or SELECT that gives floats");
  }
  if (node.op != CAST || node.input()->dtype() != DType::BOOL) return std::nullopt;
  return finding_when(node.input()->producer() == nullptr || node.input()->uses().size() != 1 || uses.size() != 1,
                      "it casts bool only between two operators that have no other users");
}

}  // namespace opfit::targets::gpu
