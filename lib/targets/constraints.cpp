#include "targets/constraints.hpp"

#include <cmath>

#include "targets/rules.hpp"

namespace opfit::targets {
namespace {

using Operators = std::vector<Op>;

// `3`, `{ max = 3 }` or `{ min = 1, max = 3 }`.
struct Limits {
  double min = -INFINITY;
  double max = INFINITY;

  static Limits in(const toml::node& value) {
    if (!value.is_table()) return {number_in(value), number_in(value)};
    require_known_keys(*value.as_table(), {"min", "max"});
    Limits limits;
    if (const toml::node* least = value.as_table()->get("min")) limits.min = number_in(*least);
    if (const toml::node* most = value.as_table()->get("max")) limits.max = number_in(*most);
    if (!(limits.min <= limits.max) || value.as_table()->empty())
      fail_at(value.source(), "expected a min, a max, or both with min at most max");
    return limits;
  }

  static double number_in(const toml::node& value) {
    if (value.is_boolean()) return flag_in(value) ? 1 : 0;
    if (value.is_integer()) return static_cast<double>(value.as_integer()->get());
    if (!value.is_floating_point()) fail_at(value.source(), "expected a number, or limits such as { max = 3 }");
    return static_cast<float>(value.as_floating_point()->get());  // as options are stored
  }

  bool allow(double value) const { return value >= min && value <= max; }

  std::string text() const {
    if (min == max) return cat(min);
    return std::isinf(min) ? cat("at most ", max) : std::isinf(max) ? cat("at least ", min) : cat(min, " to ", max);
  }
};

Rule limit_on(std::string id, std::string_view what, const toml::node& value, size_t (*measure)(const Node&)) {
  const Limits limits = Limits::in(value);
  return {.id = std::move(id), .must = cat(what, " must be ", limits.text()), .violation = [=](const Node& node) {
            return finding_when(!limits.allow(static_cast<double>(measure(node))), "it is ", measure(node));
          }};
}

Rule type_rule(std::string id, std::string_view what, const toml::node& value, bool allowed,
               Tensors (*tensors_of)(const Node&)) {
  const std::vector<DType> types = types_in(value);
  return {.id = std::move(id),
          .must = cat(what, allowed ? " must be " : " must not be ", join(types, " or ")),
          .violation = [=](const Node& node) -> Finding {
            for (const Tensor* tensor : tensors_of(node))
              if (tensor != nullptr && (std::ranges::count(types, tensor->dtype()) > 0) != allowed)
                return cat(in_quotes(tensor->name), " is ", tensor->dtype());
            return std::nullopt;
          }};
}

template <bool Allowed>
Rule data_types(const toml::node& value, const Operators& /*operators*/) {
  return type_rule("data-type", "the data", value, Allowed,
                   [](const Node& node) { return node.inputs().empty() ? node.outputs() : Tensors{data_of(node)}; });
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

std::vector<std::string> option_names(Op op) {
  const Operation probe{.op = op};
  const std::string_view table = definition_of(probe).options_table;
  std::vector<std::string> names;
  if (!table.empty())
    for (const schema::OptionField& field : Options(table, {}).table()->fields) names.emplace_back(field.name);
  return names;
}

double option_value(const Options& options, const std::string& name) {
  for (size_t slot = 0; slot < options.values().size(); ++slot)
    if (const auto* real = std::get_if<float>(&options.values()[slot]);
        real && options.table()->fields[slot].name == name)
      return *real;
  return static_cast<double>(options.integer(name));
}

// An option that the node's table lacks passes, as stride_d does for a CONV_2D.
Rule option_limits(std::string id, std::string must, std::vector<std::pair<std::string, Limits>> limits) {
  return {.id = std::move(id), .must = std::move(must), .violation = [limits = std::move(limits)](const Node& node) {
            for (const auto& [name, allowed] : limits)
              if (node.options.table() == nullptr || node.options.has(name))
                if (const double value = option_value(node.options, name); !allowed.allow(value))
                  return Finding(cat(name, " is ", value));
            return Finding();
          }};
}

// One limit for the options of every axis, such as stride_h and stride_w.
Rule axis_limits(const std::string& what, const std::vector<std::string>& fields, const toml::node& value,
                 const Operators& operators) {
  for (const Op op : operators)
    if (std::ranges::count(option_names(op), fields[0]) == 0) fail_at(value.source(), op, " has no ", what);
  const Limits allowed = Limits::in(value);
  std::vector<std::pair<std::string, Limits>> limits;
  for (const std::string& field : fields) limits.emplace_back(field, allowed);
  return option_limits(what, cat("the ", what, " must be ", allowed.text(), " on every axis"), std::move(limits));
}

Rule named_options(const toml::node& value, const Operators& operators) {
  if (operators.empty()) fail_at(value.source(), "a rule on options needs a list of operators");
  std::vector<std::pair<std::string, Limits>> limits;
  std::vector<std::string> musts;
  for (const auto& [key, allowed] : table_in(value)) {
    for (const Op op : operators) position_of(key.str(), key.source(), cat(op, " option"), option_names(op));
    limits.emplace_back(lower_case(key.str()), Limits::in(allowed));
    musts.push_back(cat(limits.back().first, " must be ", limits.back().second.text()));
  }
  return option_limits("options", join(musts, " and "), std::move(limits));
}

struct OperandRole {
  std::string_view name;
  std::string_view noun;
  std::vector<size_t> (*positions)(const Node&);
};

std::vector<size_t> position_if(std::optional<size_t> position) {
  return position ? std::vector{*position} : std::vector<size_t>();
}

std::vector<size_t> weights_position(const Node& node) { return position_if(definition_of(node).weights_operand); }

constexpr std::array<OperandRole, 5> operand_roles{
    {{"filter", "the filter", weights_position},
     {"weights", "the weights", weights_position},
     {"bias", "the bias",
      [](const Node& node) {
        return definition_of(node).weights_operand ? position_if(node.op == Op::TRANSPOSE_CONV ? 3 : 2)
                                                   : position_if({});
      }},
     {"axis", "the axis", [](const Node& node) { return position_if(definition_of(node).axes_operand); }},
     {"parameters", "axes, sizes and bounds", [](const Node& node) { return definition_of(node).shape_operands; }}}};

Rule constant_inputs(const toml::node& value, const Operators& /*operators*/) {
  std::vector<std::function<std::vector<size_t>(const Node&)>> finders;
  std::vector<std::string> nouns;
  for (const toml::node* item : list_in(value)) {
    if (item->is_integer()) {
      finders.emplace_back([position = count_in(*item)](const Node&) { return position_if(position); });
      nouns.push_back(cat("input ", count_in(*item)));
    } else {
      const OperandRole role =
          choice_in(*item, "operand", operand_roles, [](const OperandRole& known) { return known.name; });
      finders.emplace_back(role.positions);
      nouns.emplace_back(role.noun);
    }
  }
  return {.id = "constant-operands",
          .must = cat(join(nouns, " and "), " must be constant"),
          .violation = [finders](const Node& node) -> Finding {
            for (const auto& positions_in : finders)
              for (const size_t position : positions_in(node))
                if (const Tensor* input = node.optional_input(position); input != nullptr && !input->is_constant())
                  return cat(in_quotes(input->name), " is computed");
            return std::nullopt;
          }};
}

Rule fused_activations(const toml::node& value, const Operators& /*operators*/) {
  auto allowed =
      choices_in(value, "activation", fb::EnumValuesActivationFunctionType(), fb::EnumNameActivationFunctionType);
  std::erase(allowed, Activation::NONE);
  std::vector<std::string_view> names;
  for (const Activation activation : allowed) names.emplace_back(fb::EnumNameActivationFunctionType(activation));
  return {.id = "fused-activation",
          .must = names.empty() ? "there must be no fused activation"
                                : cat("a fused activation must be one of ", join(names)),
          .violation = [allowed](const Node& node) -> Finding {
            const Activation activation = node.options.activation();
            if (activation == Activation::NONE || std::ranges::count(allowed, activation) > 0) return std::nullopt;
            return cat("it is ", fb::EnumNameActivationFunctionType(activation));
          }};
}

Rule per_channel_scales(const toml::node& value, const Operators& /*operators*/) {
  if (flag_in(value)) fail_at(value.source(), "per_channel can only be false; leave it out to allow such scales");
  return {.id = "per-tensor", .must = "quantisation must be per tensor", .violation = [](const Node& node) {
            return find_in_operands(
                node, [](const Tensor& x) { return finding_when(x.quant().is_per_channel(), "is per channel"); });
          }};
}

using ConstraintReader = Rule (*)(const toml::node& value, const Operators& operators);

const std::vector<std::pair<std::string, ConstraintReader>>& constraint_keys() {
  using Value = const toml::node&;
  using Ops = const Operators&;
  static const std::vector<std::pair<std::string, ConstraintReader>> keys{
      {"types", data_types<true>},
      {"not_types", data_types<false>},
      {"result_types", result_types<true>},
      {"not_result_types", result_types<false>},
      {"tensor_types", tensor_types<true>},
      {"not_tensor_types", tensor_types<false>},
      {"per_channel", per_channel_scales},
      {"max_rank", [](Value v, Ops) { return rank_at_most(static_cast<int>(count_in(v))); }},
      {"rank",
       [](Value v, Ops) {
         return limit_on("input-rank", "the input's rank", v, [](const Node& n) { return data_of(n)->shape().size(); });
       }},
      {"result_rank",
       [](Value v, Ops) {
         return limit_on("result-rank", "the result's rank", v,
                         [](const Node& n) { return n.output()->shape().size(); });
       }},
      {"inputs",
       [](Value v, Ops) {
         return limit_on("input-count", "the number of inputs", v, [](const Node& n) { return n.inputs().size(); });
       }},
      {"outputs",
       [](Value v, Ops) {
         return limit_on("output-count", "the number of outputs", v, [](const Node& n) { return n.outputs().size(); });
       }},
      {"stride",
       [](Value v, Ops ops) {
         return axis_limits("stride", {"stride_h", "stride_w", "stride_d"}, v, ops);
       }},
      {"dilation",
       [](Value v, Ops ops) {
         return axis_limits("dilation", {"dilation_h_factor", "dilation_w_factor", "dilation_d_factor"}, v, ops);
       }},
      {"window",
       [](Value v, Ops ops) {
         return axis_limits("window", {"filter_height", "filter_width"}, v, ops);
       }},
      {"constant", constant_inputs},
      {"activations", fused_activations},
      {"options", named_options}};
  return keys;
}

}  // namespace

std::vector<Rule> constraints_in(const toml::table& table, const std::vector<Op>& operators,
                                 std::vector<std::string> other_keys) {
  if (table.empty()) return {};
  const auto is_constraint = [](const auto& entry) {
    return std::ranges::any_of(constraint_keys(), [&](const auto& known) { return known.first == entry.first.str(); });
  };
  if (!std::all_of(table.begin(), table.end(), is_constraint)) {
    for (const auto& [key, read] : constraint_keys()) other_keys.push_back(key);
    require_known_keys(table, other_keys);
  }
  std::vector<Rule> rules;
  for (const auto& [key, read] : constraint_keys())
    if (const toml::node* value = table.get(key)) rules.emplace_back(read(*value, operators)).ops = operators;
  return rules;
}

}  // namespace opfit::targets
