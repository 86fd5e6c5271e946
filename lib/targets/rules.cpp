#include "targets/rules.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"

namespace opfit::targets {
namespace {

Rule on_every_operand(std::string id, std::string must, std::function<Finding(const Tensor&)> inspect,
                      std::string remedy = {}) {
  return {.id = std::move(id),
          .must = std::move(must),
          .remedy = std::move(remedy),
          .violation = [inspect = std::move(inspect)](const Node& node) { return find_in_operands(node, inspect); }};
}

}  // namespace

Tensor* data_of(const Node& node) { return node.input(ops::find_definition(node)->data_operand); }

Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect) {
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side)
      if (const Finding found = tensor != nullptr ? inspect(*tensor) : std::nullopt)
        return cat(in_quotes(tensor->name), " ", *found);
  return std::nullopt;
}

Rule static_shapes() {
  const auto inspect = [](const Tensor& tensor) -> Finding {
    if (has_known_shape(tensor)) return std::nullopt;
    return tensor.rank() == 0 ? "has no known shape" : cat("has shape ", open_shape(&tensor));
  };
  return on_every_operand("static-shape", "shapes must be static", inspect,
                          "fix the inputs' shapes with --input-shape");
}

Rule no_empty_tensors() {
  return on_every_operand("not-empty", "no dimension may be 0", [](const Tensor& tensor) -> Finding {
    if (std::ranges::count(tensor.shape(), 0) == 0) return std::nullopt;
    return cat("has shape ", tensor.shape());
  });
}

Rule rank_at_most(int limit) {
  return on_every_operand("rank", cat("the rank must be at most ", limit), [limit](const Tensor& tensor) -> Finding {
    if (tensor.rank() <= limit) return std::nullopt;
    return cat("has rank ", tensor.rank());
  });
}

Rule dense_operands() {
  return on_every_operand("dense",
                          "tensors must be dense, in the file, and quantised per tensor or per channel if at all",
                          [](const Tensor& tensor) -> Finding {
                            if (!tensor.annotations || !tensor.annotations->encodes_data()) return std::nullopt;
                            return tensor.annotations->sparsity ? "is sparse" : "is stored in another way";
                          });
}

Rule softmax_beta_of_one() {
  return {.id = "softmax-beta", .ops = {Op::SOFTMAX}, .must = "beta must be 1", .violation = [](const Node& node) {
            return finding_when(node.options.real("beta") != 1, "it is ", node.options.real("beta"));
          }};
}

Rule constant_operands(std::string id, std::vector<Op> ops, std::vector<size_t> operands, std::string_view what) {
  return {.id = std::move(id),
          .ops = std::move(ops),
          .must = cat(what, " must be constant"),
          .violation = [operands = std::move(operands)](const Node& node) -> Finding {
            for (const size_t index : operands)
              if (const Tensor* operand = node.optional_input(index); operand != nullptr && !operand->is_constant())
                return cat(in_quotes(operand->name), " is computed");
            return std::nullopt;
          }};
}

Rule fused_activation_among(std::string id, std::vector<Op> ops, std::vector<Activation> allowed) {
  std::erase(allowed, Activation::NONE);
  std::vector<std::string_view> names;
  for (const Activation activation : allowed) names.emplace_back(fb::EnumNameActivationFunctionType(activation));
  return {.id = std::move(id),
          .ops = std::move(ops),
          .must = names.empty() ? "there must be no fused activation"
                                : cat("a fused activation must be one of ", join(names)),
          .violation = [allowed = std::move(allowed)](const Node& node) -> Finding {
            const Activation activation = node.options.activation();
            if (activation == Activation::NONE || std::ranges::count(allowed, activation) > 0) return std::nullopt;
            return cat("it is ", fb::EnumNameActivationFunctionType(activation));
          }};
}

Finding stale_depth_multiplier(const Node& node) {
  const int64_t stated = node.options.integer("depth_multiplier");
  return checked_mul(stated, node.input()->shape()[3]) == node.input(1)->shape()[3] ? Finding() : cat("it is ", stated);
}

}  // namespace opfit::targets
