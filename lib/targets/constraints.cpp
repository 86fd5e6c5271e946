#include "targets/constraints.hpp"

#include <cmath>

#include "ops/operators.hpp"
#include "targets/rules.hpp"
#include "targets/type_constraints.hpp"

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
    if (const toml::node* low = value.as_table()->get("min")) limits.min = number_in(*low);
    if (const toml::node* high = value.as_table()->get("max")) limits.max = number_in(*high);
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
  return rule(std::move(id), {}, cat(what, " must be ", limits.text()), [=](const Node& node) {
    return finding_when(!limits.allow(static_cast<double>(measure(node))), "it is ", measure(node));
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
  return static_cast<double>(options.get<int64_t>(name));
}

// An option that the node's table lacks passes, as stride_d does for a CONV_2D.
Rule option_limits(std::string id, std::string must, std::vector<std::pair<std::string, Limits>> limits) {
  return rule(std::move(id), {}, std::move(must), [limits = std::move(limits)](const Node& node) {
    for (const auto& [name, allowed] : limits)
      if (node.options.table() == nullptr || node.options.has_field(name))
        if (const double value = option_value(node.options, name); !allowed.allow(value))
          return Finding(cat(name, " is ", value));
    return Finding();
  });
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

std::vector<size_t> weights_position(const Node& node) {
  const std::optional<In> name = definition_of(node).weights_operand;
  return position_if(name ? node.find_position(*name) : std::nullopt);
}

constexpr std::array<OperandRole, 5> operand_roles{
    {{"filter", "the filter", weights_position},
     {"weights", "the weights", weights_position},
     {"bias", "the bias", [](const Node& node) { return position_if(node.find_position(In::bias)); }},
     {"axis", "the axis",
      [](const Node& node) {
        return position_if(node.find_position(node.op == Op::TRANSPOSE ? In::permutation : In::axes));
      }},
     {"parameters", "axes, sizes and bounds", [](const Node& node) { return ops::parameter_positions(node); }}}};

template <bool IsConstant>
Rule fixed_or_computed_inputs(const toml::node& value, const Operators& /*operators*/) {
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
  return rule(IsConstant ? "constant-operands" : "computed-operands", {},
              cat(join(nouns, " and "), IsConstant ? " must be constant" : " must not be constant"),
              [finders](const Node& node) -> Finding {
                for (const auto& positions_in : finders)
                  for (const size_t position : positions_in(node))
                    if (const Tensor* input = node.optional_input(position);
                        input != nullptr && input->is_constant() != IsConstant)
                      return cat(in_quotes(input->name), IsConstant ? " is computed" : " is");
                return std::nullopt;
              });
}

size_t longest_axis(const Node& node) {
  Dim longest = 0;
  for (const Tensors& side : {ops::value_inputs(node), node.outputs()})
    for (const Tensor* tensor : side)
      for (const Dim size : tensor->shape()) longest = std::max(longest, size);
  return longest;
}

Rule custom_names(const toml::node& value, const Operators& operators) {
  if (operators != Operators{Op::CUSTOM}) fail_at(value.source(), "names are for the operator CUSTOM");
  std::vector<std::string> names;
  for (const toml::node* item : list_in(value)) names.push_back(text_in(*item));
  return rule("custom-name", {}, cat("a custom operator must be ", join(names, " or ")), [names](const Node& node) {
    return finding_when(std::ranges::count(names, node.custom->name) == 0, "it is ", node.op_name());
  });
}

Rule fused_activations(const toml::node& value, const Operators& /*operators*/) {
  auto allowed =
      choices_in(value, "activation", fb::EnumValuesActivationFunctionType(), fb::EnumNameActivationFunctionType);
  std::erase(allowed, Activation::NONE);
  std::vector<std::string_view> names;
  for (const Activation activation : allowed) names.emplace_back(fb::EnumNameActivationFunctionType(activation));
  return rule(
      "fused-activation", {},
      names.empty() ? "there must be no fused activation" : cat("a fused activation must be one of ", join(names)),
      [allowed](const Node& node) -> Finding {
        const Activation activation = node.options.activation();
        if (activation == Activation::NONE || std::ranges::count(allowed, activation) > 0) return std::nullopt;
        return cat("it is ", fb::EnumNameActivationFunctionType(activation));
      });
}

ConstraintKeys other_constraint_keys() {
  using Value = const toml::node&;
  using Ops = const Operators&;
  return {{"max_rank", [](Value v, Ops) { return rank_at_most(static_cast<int>(count_in(v))); }},
          {"rank",
           [](Value v, Ops) {
             return limit_on("input-rank", "the input's rank", v,
                             [](const Node& n) { return n.input(In::data)->shape().size(); });
           }},
          {"result_rank",
           [](Value v, Ops) {
             return limit_on("result-rank", "the result's rank", v,
                             [](const Node& n) { return n.output()->shape().size(); });
           }},
          {"result_channels",
           [](Value v, Ops) {
             return limit_on("result-channels", "the result's last axis", v, [](const Node& n) -> size_t {
               return n.output()->rank() > 0 ? n.output()->shape().back() : 1;
             });
           }},
          {"index_rank",
           [](Value v, Ops) {
             return limit_on("index-rank", "the rank of the indices", v, [](const Node& n) {
               return n.find_position(In::indices) ? n.input(In::indices)->shape().size() : 0;
             });
           }},
          {"inputs",
           [](Value v, Ops) {
             return limit_on("input-count", "the number of inputs", v, [](const Node& n) { return n.inputs().size(); });
           }},
          {"outputs",
           [](Value v, Ops) {
             return limit_on("output-count", "the number of outputs", v,
                             [](const Node& n) { return n.outputs().size(); });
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
          {"constant", fixed_or_computed_inputs<true>},
          {"computed", fixed_or_computed_inputs<false>},
          {"size", [](Value v, Ops) { return limit_on("size", "the longest axis", v, longest_axis); }},
          {"version",
           [](Value v, Ops) {
             return limit_on("version", "the operator's version", v, [](const Node& n) -> size_t { return n.version; });
           }},
          {"names", custom_names},
          {"activations", fused_activations},
          {"options", named_options}};
}

const ConstraintKeys& constraint_keys() {
  static const ConstraintKeys keys = [] {
    ConstraintKeys all = type_constraint_keys();
    std::ranges::copy(other_constraint_keys(), std::back_inserter(all));
    return all;
  }();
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
