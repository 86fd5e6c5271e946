#include "targets/type_constraints.hpp"

#include "ops/operators.hpp"
#include "targets/rules.hpp"

namespace opfit::targets {
namespace {

using Operators = std::vector<Op>;

Rule type_rule(std::string id, std::string_view what, const toml::node& value, bool allowed,
               Tensors (*tensors_of)(const Node&)) {
  const std::vector<DType> types = types_in(value);
  return rule(std::move(id), {}, cat(what, allowed ? " must be " : " must not be ", join(types, " or ")),
              [=](const Node& node) -> Finding {
                for (const Tensor* tensor : tensors_of(node))
                  if (tensor != nullptr && (std::ranges::count(types, tensor->dtype()) > 0) != allowed)
                    return cat(in_quotes(tensor->name), " is ", tensor->dtype());
                return std::nullopt;
              });
}

template <bool Allowed>
Rule data_types(const toml::node& value, const Operators& /*operators*/) {
  return type_rule("data-type", "the data", value, Allowed, [](const Node& node) {
    return node.inputs().empty() ? node.outputs() : Tensors{node.input(In::data)};
  });
}

template <bool Allowed>
Rule result_types(const toml::node& value, const Operators& /*operators*/) {
  return type_rule("result-type", "results", value, Allowed, [](const Node& node) { return node.outputs(); });
}

template <bool Allowed>
Rule tensor_types(const toml::node& value, const Operators& /*operators*/) {
  return type_rule("tensor-type", "inputs and outputs", value, Allowed, [](const Node& node) {
    Tensors all = node.inputs();
    all.insert(all.end(), node.outputs().begin(), node.outputs().end());
    return all;
  });
}

Rule parameter_types(const toml::node& value, const Operators& /*operators*/) {
  return type_rule("parameter-type", "axes, sizes and indices", value, true, [](const Node& node) {
    Tensors parameters = parameters_of(node);
    if (node.op == Op::GATHER || node.op == Op::GATHER_ND) parameters.push_back(node.input(In::indices));
    return parameters;
  });
}

// "float32*int8" or "int8->uint8", as `opfit operators` prints them.
ops::TypeSignature combination_in(const toml::node& value) {
  const std::string text = text_in(value);
  const size_t arrow = text.find("->");
  const std::string operands = text.substr(0, arrow);
  const size_t star = operands.find('*');
  ops::TypeSignature types(type_named(operands.substr(0, star), value.source()));
  if (star != std::string::npos) types.weights = type_named(operands.substr(star + 1), value.source());
  if (arrow != std::string::npos) types.result = type_named(text.substr(arrow + 2), value.source());
  return types;
}

Rule type_combinations(const toml::node& value, const Operators& /*operators*/) {
  ops::TypeSignatures allowed;
  for (const toml::node* item : list_in(value)) allowed.push_back(combination_in(*item));
  return rule("type-combination", {}, cat("the types must be ", join(allowed, " or ")), [allowed](const Node& node) {
    ops::TypeSignature found(node.input(In::data)->dtype(), std::nullopt, node.output()->dtype());
    if (const auto position = definition_of(node).weights_operand) found.weights = node.input(*position)->dtype();
    const auto matches = [&](const ops::TypeSignature& types) {
      return types.data == found.data && (!types.weights || types.weights == found.weights) &&
             (!types.result || types.result == found.result);
    };
    return finding_when(std::ranges::none_of(allowed, matches), "they are ", found);
  });
}

bool is_narrow_integer(const Tensor& tensor) { return is_integer(tensor.dtype()) && bit_width(tensor.dtype()) <= 16; }

Rule quantized_operands(const toml::node& value, const Operators& /*operators*/) {
  const bool needs_scale = flag_in(value);
  return rule("quantized", {}, cat("8- and 16-bit integers must have ", needs_scale ? "a" : "no", " scale"),
              [=](const Node& node) {
                return find_in_operands(node, [=](const Tensor& x) {
                  return finding_when(is_narrow_integer(x) && x.quant().empty() == needs_scale,
                                      needs_scale ? "has none" : "has one");
                });
              });
}

Rule one_scale(const toml::node& value, const Operators& /*operators*/) {
  if (!flag_in(value)) fail_at(value.source(), "same_scale can only be true; leave it out to allow several scales");
  return rule("same-scale", {}, "quantised inputs and outputs must have one scale and zero point",
              [](const Node& node) {
                const Tensor* first = nullptr;
                return find_in_operands(node, [&](const Tensor& x) {
                  if (!is_narrow_integer(x)) return Finding();
                  if (first == nullptr) first = &x;
                  return finding_when(x.quant() != first->quant(), "has ", x.quant(), ", and ", in_quotes(first->name),
                                      " has ", first->quant());
                });
              });
}

Rule per_channel_scales(const toml::node& value, const Operators& /*operators*/) {
  if (flag_in(value)) fail_at(value.source(), "per_channel can only be false; leave it out to allow such scales");
  return rule("per-tensor", {}, "quantisation must be per tensor", [](const Node& node) {
    return find_in_operands(node,
                            [](const Tensor& x) { return finding_when(x.quant().is_per_channel(), "is per channel"); });
  });
}

}  // namespace

ConstraintKeys type_constraint_keys() {
  return {{"types", data_types<true>},
          {"not_types", data_types<false>},
          {"result_types", result_types<true>},
          {"not_result_types", result_types<false>},
          {"tensor_types", tensor_types<true>},
          {"not_tensor_types", tensor_types<false>},
          {"parameter_types", parameter_types},
          {"type_combinations", type_combinations},
          {"per_channel", per_channel_scales},
          {"quantized", quantized_operands},
          {"same_scale", one_scale}};
}

void restrict_to_types(Rule& rule, const toml::node& types) {
  const std::vector<DType> concerned = types_in(types);
  rule.must = cat("on ", join(concerned, " or "), " data, ", rule.must);
  rule.violation = [concerned, check = std::move(rule.violation)](const Node& node) {
    const bool applies = !node.inputs().empty() && std::ranges::count(concerned, node.input(In::data)->dtype()) > 0;
    return applies ? check(node) : std::nullopt;
  };
}

}  // namespace opfit::targets
