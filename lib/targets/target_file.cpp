#include "targets/target_file.hpp"

#include <filesystem>
#include <map>
#include <mutex>

#include "base/files.hpp"
#include "targets/constraints.hpp"
#include "targets/onnx_target.hpp"
#include "targets/rules.hpp"
#include "targets/type_constraints.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {

#define BACKEND(name, function) Backend function();
#include "targets/backends.def"
#undef BACKEND

namespace {

constexpr int64_t file_format = 1;
// Files of format 1 may name it, but only --state decides whether an LSTM is unrolled.
constexpr std::string_view retired_lowering = "unroll-lstm";
constexpr size_t largest_target_file = size_t{1} << 20;

const std::map<std::string, std::string_view>& builtin_files() {
  static const std::map<std::string, std::string_view> files{
#include "builtin_targets.inc"
  };
  return files;
}

Backend backend_in(const toml::node& value) {
  using Entry = std::pair<std::string_view, Backend (*)()>;
  const std::vector<Entry> backends{
#define BACKEND(name, function) {name, function},
#include <cmath>

#include "targets/backends.def"
#undef BACKEND
  };
  return choice_in(value, "backend", backends, [](const Entry& entry) { return entry.first; }).second();
}

size_t bytes_in(const toml::node& value) {
  const std::string text = value.is_string() ? text_in(value) : cat(count_in(value));
  const std::optional<size_t> bytes = parse_bytes(text);
  if (!bytes) fail_at(value.source(), in_quotes(text), " is not ", size_example);
  return *bytes;
}

double price_in(const toml::node& value) {
  const double price = value.value_or(-1.0);
  if (!(price >= 0 && std::isfinite(price))) fail_at(value.source(), "expected a number of nanoseconds, from 0 up");
  return price;
}

void read_prices(const toml::table& table, Prices& prices, std::vector<std::string> other_keys = {}) {
  for (const auto& [key, price] : {std::pair("call", &prices.call),
                                   {"byte", &prices.byte},
                                   {"element", &prices.element},
                                   {"row", &prices.row},
                                   {"mac", &prices.mac},
                                   {"mac_8bit", &prices.mac_8bit},
                                   {"mac_16bit", &prices.mac_16bit}}) {
    other_keys.emplace_back(key);
    if (const toml::node* value = table.get(key)) *price = price_in(*value);
  }
  require_known_keys(table, other_keys);
}

void read_price_list(const toml::table& table, PriceList& list) {
  read_prices(table, list.usual, {"operators"});
  if (const toml::node* special = table.get("operators"))
    for (const auto& [key, prices] : table_in(*special))
      read_prices(table_in(prices),
                  list.special.try_emplace(operator_named(key.str(), key.source()), list.usual).first->second);
}

void read_costs(const toml::table& table, Costs& costs) {
  require_known_keys(table, {"partition", "backend", "cpu"});
  if (const toml::node* value = table.get("partition")) costs.partition = price_in(*value);
  if (const toml::node* value = table.get("backend")) read_price_list(table_in(*value), costs.backend);
  if (const toml::node* value = table.get("cpu"))
    read_price_list(table_in(*value), costs.cpu ? *costs.cpu : costs.cpu.emplace());
}

// The rule no longer applies to a node that meets all the conditions.
void spare_nodes(Rule& rule, const std::vector<Rule>& conditions) {
  std::vector<std::string> texts;
  for (const Rule& condition : conditions) texts.push_back(condition.must);
  rule.must += cat(", or else ", join(texts, " and "));
  rule.violation = [conditions, check = std::move(rule.violation)](const Node& node) {
    const auto is_broken = [&](const Rule& condition) { return condition.violation(node).has_value(); };
    return std::ranges::any_of(conditions, is_broken) ? check(node) : std::nullopt;
  };
}

void check_format(const toml::table& file, const std::string& path) {
  const toml::node* format = file.get("format");
  if (format != nullptr && count_in(*format) != file_format)
    fail_at(format->source(), "format ", count_in(*format), " is unknown; this opfit reads format ", file_format);
  require_known_keys(
      file, {"format",    "name",       "extends",   "max_rank",    "without", "without_rules", "product",
             "title",     "provenance", "fallback",  "boundary",    "backend", "checks",        "observed",
             "operators", "rules",      "remarks",   "lowerings",   "onnx",    "reads",         "stored_batch",
             "floats",    "max_arena",  "max_flash", "memory_plan", "costs",   "opset",         "signed_weights"});
  if (format == nullptr) fail(printable(path), ":1: the file needs the line: format = ", file_format);
}

// Reads one file's keys on top of the target that it extends.
class TargetReader {
 public:
  TargetReader(const toml::table& file, Target& target) : file_(file), target_(target) {}

  void read() {
    if (const toml::node* value = file_.get("fallback")) target_.has_fallback = flag_in(*value);
    if (const toml::node* value = file_.get("stored_batch")) target_.uses_stored_batch = flag_in(*value);
    if (const toml::node* value = file_.get("floats"))
      target_.float_format = choice_in(*value, "type", std::array{FloatFormat(), FloatFormat::float16()},
                                       [](const FloatFormat& format) { return cat(format.dtype); });
    if (const toml::node* value = file_.get("boundary")) {
      const auto kinds = choices_in(*value, "boundary", std::array{"indices", "quantization"}, std::identity());
      const auto has = [&](std::string_view kind) { return std::ranges::count(kinds, kind) > 0; };
      target_.boundary = {has("indices"), has("quantization")};
    }
    if (const toml::node* value = file_.get("backend")) target_.backend = backend_in(*value);
    if (const toml::node* value = file_.get("memory_plan"); value != nullptr && !flag_in(*value))
      target_.backend.place_tensors = nullptr;
    if (const toml::node* value = file_.get("max_flash")) target_.budgets.flash = bytes_in(*value);
    if (const toml::node* value = file_.get("max_arena")) {
      if (target_.backend.footprint == nullptr)
        fail_at(value->source(), "max_arena is for a target that extends tflite-micro");
      target_.budgets.arena = value->value<std::string>() == "min" ? Budgets::least : bytes_in(*value);
    }
    if (const toml::node* value = file_.get("reads"))
      target_.reads = static_cast<FileFormat>(
          position_of(text_in(*value), value->source(), "format", {"tflite", "circle", "onnx"}));
    else if (file_.contains("backend"))
      target_.reads = target_.backend.reads;
    if (const toml::node* value = file_.get("checks")) add_checks(*value);
    if (const toml::node* value = file_.get("max_rank")) {
      remove_rule("rank");
      target_.rules.push_back(rank_at_most(static_cast<int>(count_in(*value))));
    }
    if (const toml::node* value = file_.get("without_rules"))
      for (const std::string& id :
           choices_in(*value, "rule", rule_ids(target_.rules, target_.model_rules), std::identity()))
        remove_rule(id);
    if (const toml::node* value = file_.get("operators")) add_operators(table_in(*value));
    if (file_.contains("onnx") || file_.contains("opset") || file_.contains("signed_weights")) read_dialect();
    if (const toml::node* value = file_.get("rules"))
      for (const toml::node* entry : list_in(*value)) add_named_rule(table_in(*entry));
    if (const toml::node* value = file_.get("remarks"))
      for (const toml::node* entry : list_in(*value)) add_note(table_in(*entry));
    if (const toml::node* value = file_.get("observed"))
      for (const std::string& id :
           choices_in(*value, "rule", rule_ids(target_.rules, target_.model_rules), std::identity())) {
        for (Rule& rule : target_.rules) rule.is_observed |= rule.id == id;
        for (ModelRule& rule : target_.model_rules) rule.is_observed |= rule.id == id;
      }
    if (const toml::node* value = file_.get("without"))
      for (const Op op : operators_in(*value)) std::erase(target_.operators, op);
    if (const toml::node* value = file_.get("lowerings")) read_lowerings(table_in(*value));
    if (const toml::node* value = file_.get("costs")) read_costs(table_in(*value), target_.costs);
  }

 private:
  static std::vector<std::string> rule_ids(const std::vector<Rule>& rules, const std::vector<ModelRule>& model_rules) {
    std::vector<std::string> ids;
    for (const Rule& rule : rules) ids.push_back(rule.id);
    for (const ModelRule& rule : model_rules) ids.push_back(rule.id);
    return ids;
  }

  void read_dialect() {
    onnx::Dialect& dialect = target_.dialect;
    target_.reads = FileFormat::onnx;
    if (const toml::node* value = file_.get("signed_weights")) dialect.has_signed_weights = flag_in(*value);
    if (const toml::node* value = file_.get("opset")) {
      dialect.opset = static_cast<int>(count_in(*value));
      if (dialect.opset < onnx::min_opset || dialect.opset > onnx::max_opset)
        fail_at(value->source(), "the opset must be from ", onnx::min_opset, " to ", onnx::max_opset);
    }
    if (const toml::node* names = file_.get("onnx")) {
      dialect.operators.clear();
      for (const toml::node* name : list_in(*names)) dialect.operators.push_back(text_in(*name));
      target_.operators = onnx::mapped_operators();
    }
    remove_rule("onnx");
    target_.rules.push_back(onnx_rule(dialect));
  }

  void remove_rule(const std::string& id) {
    std::erase_if(target_.rules, [&](const Rule& rule) { return rule.id == id; });
    std::erase_if(target_.model_rules, [&](const ModelRule& rule) { return rule.id == id; });
  }

  void add_checks(const toml::node& value) {
    std::vector<Rule> rules = target_.backend.rules;
    for (Rule& rule : common_rules())
      if (std::ranges::count(rules, rule.id, &Rule::id) == 0) rules.push_back(std::move(rule));
    const std::vector<ModelRule>& model_rules = target_.backend.model_rules;
    const std::vector<std::string> ids = rule_ids(rules, model_rules);
    for (const toml::node* item : list_in(value)) {
      const size_t position = position_of(text_in(*item), item->source(), "check", ids);
      const auto is_named = [&](const auto& rule) { return rule.id == ids[position]; };
      std::ranges::copy_if(rules, std::back_inserter(target_.rules), is_named);
      std::ranges::copy_if(model_rules, std::back_inserter(target_.model_rules), is_named);
    }
  }

  // Operators with the same constraint share one rule, and so one row in the docs.
  void add_operators(const toml::table& table) {
    std::map<std::string, size_t> rule_by_text;
    for (const auto& [key, constraints] : table) {
      const Op op = operator_named(key.str(), key.source());
      if (std::ranges::count(target_.operators, op) == 0) target_.operators.push_back(op);
      for (Rule& rule : constraints_in(table_in(constraints), {op})) {
        const auto [known, is_new] = rule_by_text.try_emplace(rule.must, target_.rules.size());
        if (is_new)
          target_.rules.push_back(std::move(rule));
        else
          target_.rules[known->second].ops.push_back(op);
      }
    }
  }

  void add_named_rule(const toml::table& table) {
    const toml::node* named = table.get("operators");
    std::vector<Op> operators = named != nullptr ? operators_in(*named) : std::vector<Op>();
    if (const toml::node* spared = table.get("except")) {
      if (named == nullptr) operators = target_.operators;
      for (const Op op : operators_in(*spared)) std::erase(operators, op);
    }
    if (named != nullptr && operators.empty())
      fail_at(named->source(), "the list is empty; leave it out to mean all operators");
    std::vector<Rule> rules =
        constraints_in(table, operators,
                       {"id", "operators", "except", "for_types", "unless", "must", "remedy", "remedy_flag", "harm"});
    if (rules.empty()) fail_at(table.source(), "the rule has no constraint, such as types or max_rank");
    for (Rule& rule : rules) {
      if (const toml::node* value = table.get("for_types")) restrict_to_types(rule, *value);
      if (const toml::node* value = table.get("unless")) spare_nodes(rule, constraints_in(table_in(*value), operators));
      for (const auto& [key, field] : {std::pair("id", &rule.id),
                                       {"must", &rule.must},
                                       {"remedy", &rule.remedy},
                                       {"remedy_flag", &rule.remedy_flag}})
        if (const toml::node* value = table.get(key)) *field = text_in(*value);
      if (const toml::node* value = table.get("harm"))
        rule.failure =
            static_cast<FailureMode>(position_of(text_in(*value), value->source(), "harm", {"none", "wrong", "fails"}));
      target_.rules.push_back(std::move(rule));
    }
  }

  void add_note(const toml::table& table) {
    require_known_keys(table, {"operators", "text"});
    if (!table.contains("operators") || !table.contains("text"))
      fail_at(table.source(), "a remark needs operators and a text");
    for (const Op op : operators_in(*table.get("operators"))) target_.notes[op] = text_in(*table.get("text"));
  }

  void read_lowerings(const toml::table& table) {
    require_known_keys(table, {"prefer", "forbid", "always", "cautions"});
    const Patterns& known = transforms::lowering_patterns();
    std::vector<std::string> names;
    for (const Pattern* pattern : known) names.emplace_back(pattern->name);
    const auto listed = [&](const char* key) {
      Patterns patterns;
      if (const toml::node* value = table.get(key))
        for (const toml::node* item : list_in(*value))
          if (text_in(*item) != retired_lowering)
            patterns.push_back(known[position_of(text_in(*item), item->source(), "lowering", names)]);
      return patterns;
    };

    const Patterns preferred = listed("prefer");
    for (const Pattern* pattern : preferred) std::erase(target_.forbidden, pattern);
    target_.preferred.insert(target_.preferred.begin(), preferred.begin(), preferred.end());
    std::ranges::copy(listed("always"), std::back_inserter(target_.always));
    for (const Pattern* pattern : listed("forbid")) {
      target_.forbidden.push_back(pattern);
      std::erase(target_.always, pattern);
    }
    if (const toml::node* cautions = table.get("cautions"))
      for (const auto& [key, text] : table_in(*cautions))
        if (key.str() != retired_lowering)
          target_.warnings.emplace_back(known[position_of(key.str(), key.source(), "lowering", names)], text_in(text));
  }

  const toml::table& file_;
  Target& target_;
};

}  // namespace

std::vector<std::string> builtin_target_names() {
  std::vector<std::string> names;
  for (const auto& [name, text] : builtin_files()) names.push_back(name);
  return names;
}

bool names_target_file(std::string_view word) {
  return lower_case(word).ends_with(".toml") || word.find('/') != std::string_view::npos;
}

std::shared_ptr<const Target> find_target(const std::string& word) {
  if (names_target_file(word)) return std::make_shared<Target>(parse_target(read_file(word).text(), word));
  const auto file = builtin_files().find(word);
  if (file == builtin_files().end())
    fail("there is no target ", in_quotes(word), "; choose from ", join(builtin_target_names()),
         " or give a .toml file");

  static std::recursive_mutex mutex;  // one of our files may extend another
  static std::map<std::string, std::shared_ptr<const Target>> parsed;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const Target>& target = parsed[word];
  if (!target) target = std::make_shared<Target>(parse_target(file->second, word + ".toml"));
  return target;
}

Target parse_target(std::string_view text, const std::string& path) {
  if (text.size() > largest_target_file) fail(printable(path), ": a target file can have at most 1 MiB");
  const toml::table file = parse_toml(text, path);
  check_format(file, path);
  Target target;
  const toml::node* base = file.get("extends");
  if (base != nullptr)
    target = *find_target(choice_in(*base, "target", builtin_target_names(), std::identity()));
  else if (!file.contains("operators"))
    target.operators = builtin_operators();

  const auto text_or = [&](const char* key, const std::string& otherwise) {
    return file.contains(key) ? text_in(*file.get(key)) : otherwise;
  };
  const std::string base_name = target.name;
  target.name = text_or("name", printable(std::filesystem::path(path).stem().native()));
  target.product = text_or("product", target.name);
  target.title = text_or("title", target.name);
  target.provenance = text_or("provenance", base != nullptr ? cat("It extends ", base_name, ".") : "");
  target.source = text;
  if (base == nullptr && !file.contains("backend") && !file.contains("onnx")) target.rules = {litert_kernel_rule()};
  TargetReader(file, target).read();
  return target;
}

}  // namespace opfit::targets
