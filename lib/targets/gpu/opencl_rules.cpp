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
  if (is_fixed(node.input(0))) return "the left one is constant";
  return finding_when(is_fixed(node.input(1)) && node.input(1)->rank() != 2, "it is ", node.input(1)->shape());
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
  return finding_when(is_fixed(node.input(0)), in_quotes(node.input(0)->name), " is constant");
}

// It writes the means as if keep_dims were set, into a tensor that has the stored shape.
Finding moved_means(const Node& node) {
  if (node.options[opt::keep_dims] || !node.input(1)->is_plain_constant()) return std::nullopt;
  Shape kept = node.input()->shape();
  for (const int64_t axis : node.input(1)->value().integers()) kept[kept.axis(axis)] = 1;
  return finding_when(image_of(kept) != image_of(node.output()->shape()), "it maps ", node.input()->shape(), " to ",
                      node.output()->shape());
}

// It puts the second operand first if that is at least as high and wide, with as many channels.
Finding broadcast_first_summand(const Node& node) {
  if (is_fixed(node.input(0)) || is_fixed(node.input(1))) return std::nullopt;
  const Shape left = image_of(node.input(0)->shape()), right = image_of(node.input(1)->shape());
  const bool swaps = left[1] <= right[1] && left[2] <= right[2] && left[3] == right[3];
  return finding_when((swaps ? right : left) != image_of(node.output()->shape()), "they are ", node.input(0)->shape(),
                      " and ", node.input(1)->shape());
}

// It merges the padding into the next operator as if it were zeros.
Finding input_padded_with_value(const Node& node) {
  for (const Tensor* x : std::span(node.inputs()).first(node.op == ADD ? 2 : 1))
    if (const Node* source = source_of(x); source != nullptr && source->op == PADV2 && !x->type.is_quantized())
      return cat("it comes from ", source->label());
  return std::nullopt;
}

Finding negative_permutation(const Node& node) {
  const auto is_negative = [](int64_t axis) { return axis < 0; };
  return finding_when(
      node.input(1)->is_plain_constant() && std::ranges::any_of(node.input(1)->value().integers(), is_negative),
      "one is");
}

Finding avoidable_version(const Node& node) {
  const int limit = max_opencl_version(node.op);
  if (node.version <= limit) return std::nullopt;
  const bool has_conv_form =
      node.op == FULLY_CONNECTED && node.input()->dtype() == DType::FLOAT32 && node.input(1)->dtype() == DType::INT8;
  return finding_when(has_conv_form || ops::version_for(node) <= limit, "it is ", node.version, ", and the limit is ",
                      limit);
}

Finding avoidable_rank(const Node& node) {
  if (!node.output()->type.is_real()) return std::nullopt;
  if (node.op == SLICE || node.op == STRIDED_SLICE)
    return finding_when(node.input()->rank() < 3, "it has rank ", node.input()->rank());
  const int left = node.input(0)->rank(), right = node.input(1)->rank();
  return finding_when(std::min(left, right) == 2 && left != right && declined_by_opencl(node).has_value(),
                      "they have ranks ", left, " and ", right);
}

// A node that the delegate leaves on the CPU does no harm.
Rule if_claimed(Rule rule) {
  rule.violation = [violation = std::move(rule.violation)](const Node& node) {
    const Finding found = violation(node);
    return found && !declined_by_opencl(node) ? found : std::nullopt;
  };
  return rule;
}

}  // namespace

std::vector<Rule> opencl_rules() {
  using enum FailureMode;
  return {
      if_claimed({.id = "adjoint",
                  .ops = {BATCH_MATMUL},
                  .must = "for OpenCL, adj_x and adj_y must be false",
                  .harm = wrong_results,
                  .violation = adjoint_flag}),
      if_claimed({.id = "constant-matrix",
                  .ops = {BATCH_MATMUL},
                  .must = "for OpenCL, a constant operand must be on the right, and have rank 2",
                  .harm = fails_to_load,
                  .violation = odd_constant_factor}),
      if_claimed({.id = "computed-scalar",
                  .must = "for OpenCL, only a constant may be a scalar",
                  .harm = fails_to_load,
                  .violation = computed_scalar}),
      if_claimed({.id = "unscaled-bytes",
                  .ops = {CONCATENATION, GATHER, RESHAPE, SLICE, TRANSPOSE},
                  .must = "for OpenCL, 8-bit integers must have a scale",
                  .harm = fails_to_load,
                  .violation = unscaled_bytes}),
      if_claimed({.id = "constant-part",
                  .ops = {CONCATENATION, PACK},
                  .must = "for OpenCL, a constant input must have rank 4",
                  .harm = fails_to_load,
                  .violation = low_rank_constant_part}),
      if_claimed({.id = "computed-first-input",
                  .ops = {GATHER, SELECT, SELECT_V2},
                  .must = "for OpenCL, the table or the condition must not be constant",
                  .harm = fails_to_load,
                  .violation = constant_first_input}),
      if_claimed({.id = "float-floor",
                  .ops = {FLOOR, FLOOR_DIV, FLOOR_MOD},
                  .must = "for OpenCL, which has no kernel for it, the data must not be float",
                  .harm = fails_to_load,
                  .violation = [](const Node& node) { return Finding(cat("it is ", node.input()->dtype())); }}),
      if_claimed({.id = "slice-batch",
                  .ops = {STRIDED_SLICE},
                  .must = "for OpenCL, an input of rank 3 must have a first axis of 1",
                  .harm = fails_to_load,
                  .violation =
                      [](const Node& node) {
                        const Shape& shape = node.input()->shape();
                        return finding_when(shape.rank() == 3 && shape[0] != 1, "it is ", shape);
                      }}),
      if_claimed({.id = "mean-axes",
                  .ops = {MEAN},
                  .must = "for OpenCL, keep_dims must be set unless the other axes keep their places in the image",
                  .harm = wrong_results,
                  .violation = moved_means}),
      if_claimed({.id = "first-summand",
                  .ops = {ADD},
                  .must = "for OpenCL, the first of two computed operands must have the result's shape, and the second "
                          "must not differ from it in the batch alone",
                  .harm = wrong_results,
                  .violation = broadcast_first_summand}),
      if_claimed({.id = "padded-input",
                  .ops = {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL, ADD},
                  .must = "for OpenCL, a float input must not come straight from a PADV2",
                  .harm = wrong_results,
                  .violation = input_padded_with_value}),
      if_claimed({.id = "permutation",
                  .ops = {TRANSPOSE},
                  .must = "for OpenCL, no axis may be negative",
                  .harm = wrong_results,
                  .violation = negative_permutation}),
      {.id = "opencl-version",
       .must = "for OpenCL, the version must be one that it takes, if the operator has such a form",
       .violation = avoidable_version},
      {.id = "opencl-rank",
       .ops = {SLICE, STRIDED_SLICE, ADD, MUL},
       .must = "for OpenCL, a slice of real values must have rank 3 or 4, and a matrix must not be broadcast to a "
               "higher rank",
       .violation = avoidable_rank},
  };
}

}  // namespace opfit::targets::gpu
