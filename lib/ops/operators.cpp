#include "ops/operators.hpp"

#include <algorithm>

#include "ops/channels_first.hpp"
#include "ops/custom/equivalents.hpp"

namespace opfit::ops {

#define OPERATOR(name) Definition name();
#include "ops/operators.def"
#undef OPERATOR

namespace {

bool covers(const TypeSignature& supported, const TypeSignature& found) {
  return supported.data == found.data && (!supported.weights || supported.weights == found.weights) &&
         (!supported.result || supported.result == found.result);
}

Definition with_implied_facts(Definition definition) {
  if ((definition.traits & elementwise) != 0 && definition.axes.map == nullptr) {
    definition.axes = {broadcast_axes, in_any_order};
    if (definition.inputs.most != many) definition.aliasing = Aliasing::in_place;  // a running sum is read again
  }
  if ((definition.traits & keeps_quantization) != 0) definition.quantization.role = Role::keeps;
  return definition;
}

void check_count(size_t count, Arity arity, std::string_view noun) {
  if (count >= arity.least && count <= arity.most) return;
  const std::string rest = arity.most == arity.least ? "" : arity.most == many ? " or more" : cat(" to ", arity.most);
  fail("it has ", count_of(count, noun), ", expected ", arity.least, rest);
}

}  // namespace

const std::vector<Definition>& all_definitions() {
  static const std::vector<Definition> definitions{
#define OPERATOR(name) with_implied_facts(name()),
#include "ops/operators.def"
#undef OPERATOR
  };
  return definitions;
}

const Definition* find_definition(Op op) {
  const auto slot_of = [](Op code) { return static_cast<size_t>(code) - static_cast<size_t>(Op::MIN); };
  static const auto by_code = [&] {
    std::vector<const Definition*> index(slot_of(Op::MAX) + 1);
    for (const Definition& definition : all_definitions())
      if (definition.op != Op::CUSTOM) index[slot_of(definition.op)] = &definition;
    return index;
  }();
  return by_code.at(slot_of(op));
}

const Definition* find_definition(const Operation& operation) {
  if (operation.op != Op::CUSTOM) return find_definition(operation.op);
  if (const std::optional<Op> builtin = operation.custom->equivalent)
    return operation.custom->kind == channels_first_kind ? channels_first_definition(*builtin)
                                                         : &equivalent_definition(*builtin);
  if (operation.custom->kind.empty()) return nullptr;
  const auto found = std::ranges::find(all_definitions(), operation.custom->kind, &Definition::custom_kind);
  return found == all_definitions().end() ? nullptr : &*found;
}

TypeSignature typing_of(const Node& node, const Definition& definition) {
  TypeSignature typing = (node.inputs().empty() ? node.output() : node.input(In::data))->dtype();
  if (definition.weights_operand) typing.weights = node.input(*definition.weights_operand)->dtype();
  if (!node.outputs().empty() &&
      std::ranges::any_of(definition.types, [](const TypeSignature& t) { return t.result.has_value(); }))
    typing.result = node.output()->dtype();
  return typing;
}

bool has_quant_spec(const Node& node) {
  return node.op == Op::FULLY_CONNECTED && node.options.has(opt::quant_spec) && !node.options[opt::quant_spec].empty();
}

std::string missing_support(const Node& node) {
  const Definition* definition = find_definition(node);
  if (definition == nullptr) return node.op == Op::CUSTOM ? cat("custom operator ", node.op_name()) : node.op_name();
  check_operands(node, *definition);
  if (has_quant_spec(node)) return "FULLY_CONNECTED with a quant_spec";
  if (definition->types.empty()) return "";
  const TypeSignature found = typing_of(node, *definition);
  const bool runs = std::ranges::any_of(definition->types, [&](const TypeSignature& t) { return covers(t, found); });
  return runs ? "" : cat(node.op_name(), " on ", found);
}

int version_for(const Node& node) {
  const Definition* definition = find_definition(node);
  if (definition == nullptr) return node.version;
  int version = definition->feature_version != nullptr ? definition->feature_version(node) : 1;
  for (const auto& [dtype, least] : definition->type_versions)
    if (dtype == typing_of(node, *definition).data) version = std::max(version, least);
  return version;
}

bool may_have_effects(const Node& node) {
  const Definition* definition = find_definition(node);
  return definition == nullptr || definition->kind == OperatorKind::stateful ||
         std::ranges::any_of(node.inputs(), [](const Tensor* input) { return input != nullptr && input->is_variable; });
}

void check_operands(const Node& node, const Definition& definition) {
  check_count(node.inputs().size(), definition.inputs, "input");
  check_count(node.outputs().size(), definition.outputs, "output");
  const size_t required = definition.inputs.most == many ? node.inputs().size() : definition.inputs.least;
  for (size_t i = 0; i < required && !definition.checks_omitted_inputs; ++i) node.input(i);
  if (node.op == Op::CUSTOM) require(node.custom->fault.empty(), node.custom->fault);
}

void check_inferred(const Shapes& shapes, size_t outputs) {
  check_count(outputs, shapes.size(), "output");
  for (const Shape& shape : shapes) check_output_shape(shape);
}

void check_output_shape(const Shape& shape) {
  require_rank_within_limit(shape.size());
  require(std::ranges::all_of(shape, [](Dim size) { return size >= 0 && size <= INT32_MAX; }),
          "the output would have shape ", shape);
}

Activation activation_of(const Operation& operation) {
  const Definition* definition = find_definition(operation);
  return definition != nullptr && definition->activation != Activation::NONE ? definition->activation
                                                                             : operation.options.activation();
}

bool is_view(const Operation& operation) {
  const Definition* definition = find_definition(operation);
  return definition != nullptr && definition->aliasing == Aliasing::view;
}

bool is_layer(const Operation& operation) {
  const Definition* definition = find_definition(operation);
  return definition != nullptr && definition->quantization.role == Role::layer;
}

int channel_axis(const Operation& layer) { return find_definition(layer)->quantization.channel_axis; }

std::vector<size_t> parameter_positions(const Operation& operation) {
  std::vector<size_t> positions;
  if (const Definition* definition = find_definition(operation))
    for (const In name : definition->shape_operands) positions.push_back(operation.position(name));
  return positions;
}

bool has_constant_parameters(const Node& node) {
  return std::ranges::all_of(find_definition(node)->shape_operands, [&](In name) {
    return node.optional_input(name) == nullptr || node.input(name)->is_plain_constant();
  });
}

std::optional<Shapes> infer_shapes(const Node& node, AxisMap* axes) {
  const Definition* definition = find_definition(node);
  if (definition == nullptr || definition->infer == nullptr) return std::nullopt;
  check_operands(node, *definition);
  if (!has_constant_parameters(node)) return std::nullopt;

  std::vector<Operand> operands;
  operands.reserve(node.inputs().size() + node.outputs().size());
  const auto operand_for = [&](const Tensor& tensor) {
    return &operands.emplace_back(Operand{.type = tensor.type,
                                          .bytes = const_cast<std::byte*>(tensor.data.data()),
                                          .is_constant = tensor.is_plain_constant(),
                                          .tensor = &tensor});
  };
  Call call{node};
  call.inputs.reserve(node.inputs().size());
  call.outputs.reserve(node.outputs().size());
  for (const Tensor* input : node.inputs()) call.inputs.push_back(input != nullptr ? operand_for(*input) : nullptr);
  for (const Tensor* output : node.outputs()) call.outputs.push_back(operand_for(*output));
  Shapes shapes = definition->infer(call);
  check_inferred(shapes, node.outputs().size());
  if (axes != nullptr && definition->axes.map != nullptr) {
    for (size_t i = 0; i < shapes.size(); ++i) call.out(i).type.shape = shapes[i];
    *axes = definition->axes.map(call);
  }
  return shapes;
}

bool passes_operands_to_callee(const Node& node) {
  return node.op == Op::WHILE || node.op == Op::IF || node.op == Op::STABLEHLO_COMPOSITE;
}

std::vector<int64_t> called_subgraphs(const Node& node) {
  std::vector<int64_t> called;
  if (node.options.table() == nullptr) return called;
  for (const schema::OptionField& field : node.options.table()->fields)
    if (field.name.ends_with("subgraph_index")) called.push_back(node.options.get<int64_t>(field.name));
  return called;
}

}  // namespace opfit::ops
