#include <algorithm>

#include "ops/operators.hpp"
#include "targets/gpu/gpu.hpp"
#include "targets/rules.hpp"

// What TensorFlow Lite's OpenCL delegate claims, and then computes wrongly or fails on. One such failure leaves the
// whole model without the delegate. Also the forms that it leaves on the CPU, where an equivalent runs on the GPU.
namespace opfit::targets::gpu {
namespace {

using enum fb::BuiltinOperator;

// As the delegate stores it: [batch, height, width, channels].
Shape image_of(const Shape& shape) {
  Shape image = shape;
  while (image.rank() < 4) image = image.with_inserted(std::min(image.rank(), 1), 1);
  return image;
}

Finding adjoint_flag(const Node& node) {
  for (const auto flag : {opt::adj_x, opt::adj_y})
    if (node.options[flag]) return cat(flag.name, " is set");
  return std::nullopt;
}

Finding odd_constant_factor(const Node& node) {
  if (is_fixed(node.input(In::lhs))) return "the left one is constant";
  return finding_when(is_fixed(node.input(In::rhs)) && node.input(In::rhs)->rank() != 2, "it is ",
                      node.input(In::rhs)->shape());
}

Finding computed_scalar(const Node& node) {
  return find_in_operands(node, [](const Tensor& x) { return finding_when(x.rank() == 0 && !is_fixed(&x), "is one"); });
}

Finding unscaled_bytes(const Node& node) {
  return find_in_operands(node, [](const Tensor& x) {
    const bool is_byte = x.dtype() == DType::INT8 || x.dtype() == DType::UINT8;
    return finding_when(is_byte && !x.type.is_quantized(), "has none");
  });
}

Finding low_rank_constant_part(const Node& node) {
  return find_in_operands(
      node, [](const Tensor& x) { return finding_when(is_fixed(&x) && x.rank() != 4, "is ", x.shape()); });
}

Finding constant_first_input(const Node& node) {
  return finding_when(is_fixed(node.input()), in_quotes(node.input()->name), " is constant");
}

// The delegate lays the result out as if keep_dims were set, but keeps the output's stored shape.
Finding moved_means(const Node& node) {
  if (node.options[opt::keep_dims] || !node.input(In::axes)->is_plain_constant()) return std::nullopt;
  Shape kept = node.input()->shape();
  for (const int axis : constant_axes(node)) kept[axis] = 1;
  return finding_when(image_of(kept) != image_of(node.output()->shape()), "it maps ", node.input()->shape(), " to ",
                      node.output()->shape());
}

// The delegate swaps the operands if the second is at least as high and wide, with as many channels.
Finding broadcast_first_summand(const Node& node) {
  if (is_fixed(node.input(In::lhs)) || is_fixed(node.input(In::rhs))) return std::nullopt;
  const Shape left = image_of(node.input(In::lhs)->shape()), right = image_of(node.input(In::rhs)->shape());
  const bool swaps = left[1] <= right[1] && left[2] <= right[2] && left[3] == right[3];
  return finding_when((swaps ? right : left) != image_of(node.output()->shape()), "they are ",
                      node.input(In::lhs)->shape(), " and ", node.input(In::rhs)->shape());
}

// The delegate merges the padding into the next operator as if it were zeros.
Finding input_padded_with_value(const Node& node) {
  for (const Tensor* x : std::span(node.inputs()).first(node.op == ADD ? 2 : 1))
    if (const Node* source = source_of(x); source != nullptr && source->op == PADV2 && !x->type.is_quantized())
      return cat("it comes from ", source->label());
  return std::nullopt;
}

Finding negative_permutation(const Node& node) {
  const auto is_negative = [](int64_t axis) { return axis < 0; };
  return finding_when(std::ranges::any_of(constant_values(node, In::permutation), is_negative), "one is");
}

Finding avoidable_version(const Node& node) {
  const int limit = max_opencl_version(node.op);
  if (node.version <= limit) return std::nullopt;
  const bool has_conv_form = node.op == FULLY_CONNECTED && node.input()->dtype() == DType::FLOAT32 &&
                             node.input(In::weights)->dtype() == DType::INT8;
  return finding_when(has_conv_form || ops::version_for(node) <= limit, "it is ", node.version, ", and the limit is ",
                      limit);
}

Finding avoidable_rank(const Node& node) {
  if (!node.output()->type.is_real()) return std::nullopt;
  if (node.op == SLICE || node.op == STRIDED_SLICE)
    return finding_when(node.input()->rank() < 3, "it has rank ", node.input()->rank());
  const int left = node.input(In::lhs)->rank(), right = node.input(In::rhs)->rank();
  return finding_when(std::min(left, right) == 2 && left != right && declined_by_opencl(node).has_value(),
                      "they have ranks ", left, " and ", right);
}

// Limits the rule to the nodes that the delegate claims, since the CPU computes the others correctly.
Rule if_claimed(Rule limited) {
  limited.violation = [violation = std::move(limited.violation)](const Node& node) {
    const Finding found = violation(node);
    return found && !declined_by_opencl(node) ? found : std::nullopt;
  };
  return limited;
}

}  // namespace

std::vector<Rule> opencl_rules() {
  using enum FailureMode;
  return {
      if_claimed(
          rule("adjoint", {BATCH_MATMUL}, wrong_results, "for OpenCL, adj_x and adj_y must be false", adjoint_flag)),
      if_claimed(rule("constant-matrix", {BATCH_MATMUL}, fails_to_load,
                      "for OpenCL, a constant operand must be on the right, and have rank 2", odd_constant_factor)),
      if_claimed(
          rule("computed-scalar", {}, fails_to_load, "for OpenCL, only a constant may be a scalar", computed_scalar)),
      if_claimed(rule("unscaled-bytes", {CONCATENATION, GATHER, RESHAPE, SLICE, TRANSPOSE}, fails_to_load,
                      "for OpenCL, 8-bit integers must have a scale", unscaled_bytes)),
      if_claimed(rule("constant-part", {CONCATENATION, PACK}, fails_to_load,
                      "for OpenCL, a constant input must have rank 4", low_rank_constant_part)),
      if_claimed(rule("computed-first-input", {GATHER, SELECT, SELECT_V2}, fails_to_load,
                      "for OpenCL, the table or the condition must not be constant", constant_first_input)),
      if_claimed(rule("float-floor", {FLOOR, FLOOR_DIV, FLOOR_MOD}, fails_to_load,
                      "for OpenCL, which has no kernel for it, the data must not be float",
                      [](const Node& node) { return Finding(cat("it is ", node.input()->dtype())); })),
      if_claimed(rule("slice-batch", {STRIDED_SLICE}, fails_to_load,
                      "for OpenCL, an input of rank 3 must have a first axis of 1",
                      [](const Node& node) {
                        const Shape& shape = node.input()->shape();
                        return finding_when(shape.rank() == 3 && shape[0] != 1, "it is ", shape);
                      })),
      if_claimed(rule("mean-axes", {MEAN}, wrong_results,
                      "for OpenCL, keep_dims must be set unless the other axes keep their places in the image",
                      moved_means)),
      if_claimed(rule("first-summand", {ADD}, wrong_results,
                      "for OpenCL, the first of two computed operands must have the result's shape, and the second "
                      "must not differ from it in the batch alone",
                      broadcast_first_summand)),
      if_claimed(rule("padded-input", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL, ADD}, wrong_results,
                      "for OpenCL, a float input must not come straight from a PADV2", input_padded_with_value)),
      if_claimed(
          rule("permutation", {TRANSPOSE}, wrong_results, "for OpenCL, no axis may be negative", negative_permutation)),
      rule("opencl-version", {}, "for OpenCL, the version must be one that it takes, if the operator has such a form",
           avoidable_version),
      rule("opencl-rank", {SLICE, STRIDED_SLICE, ADD, MUL},
           "for OpenCL, a slice of real values must have rank 3 or 4, and a matrix must not be broadcast to a higher "
           "rank",
           avoidable_rank),
  };
}

}  // namespace opfit::targets::gpu
