#include "import/onnx_node.hpp"

#include "import/environment.hpp"

namespace opfit::importer {
namespace {

// Each with the prefix that the names of its imports have.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> domains{
    {{"ai.onnx", ""}, {"ai.onnx.preview", "preview_"}, {"com.microsoft", "microsoft_"}}};

std::string_view prefix_of(std::string_view name) { return name.substr(0, name.find('_') + 1); }

const std::map<std::string_view, Import>& imports_by_name() {
  static const std::map<std::string_view, Import> imports{
#define IMPORT(type) {#type, import_##type},
#include "import/operators/operators.def"
#undef IMPORT
  };
  return imports;
}

}  // namespace

Import find_import(std::string_view domain, std::string_view type) {
  for (const auto& [name, prefix] : domains)
    if (name == (domain.empty() ? "ai.onnx" : domain) && prefix_of(type).empty())
      if (const auto found = imports_by_name().find(cat(prefix, type)); found != imports_by_name().end())
        return found->second;
  return nullptr;
}

std::string import_table() {
  std::string table = "| Domain | Operators |\n|---|---|\n";
  for (const auto& [domain, prefix] : domains) {
    std::vector<std::string_view> types;
    for (const auto& [name, import] : imports_by_name())
      if (prefix_of(name) == prefix) types.push_back(name.substr(prefix.size()));
    table += cat("| ", domain, " | ", join(types), " |\n");
  }
  return table;
}

OnnxNode::OnnxNode(const onnx::StoredNode& stored, Values inputs, Attributes attributes, Environment& environment)
    : stored_(stored),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      environment_(environment),
      is_read_(inputs_.size()),
      unread_(attributes_) {}

int64_t OnnxNode::opset() const { return environment_.opset(stored_.domain); }

Value OnnxNode::input(size_t index) const {
  Value value = optional_input(index);
  require(static_cast<bool>(value), "input ", index, " is missing");
  return value;
}

Value OnnxNode::optional_input(size_t index) const {
  if (index >= inputs_.size()) return {};
  is_read_[index] = true;
  return inputs_[index];
}

Values OnnxNode::inputs(size_t first) const {
  Values values;
  for (size_t i = first; i < inputs_.size(); ++i) values.push_back(optional_input(i));
  return values;
}

const onnx::StoredAttribute* OnnxNode::find(std::string_view name) const {
  unread_.erase(name);
  return attributes_.contains(name) ? attributes_.at(name) : nullptr;
}

// A writer may leave out a value that is zero.
int64_t OnnxNode::integer(std::string_view name, std::optional<int64_t> usual) const {
  const onnx::StoredAttribute* attribute = find(name);
  if (attribute == nullptr && usual) return *usual;
  require(
      attribute != nullptr && attribute->integers.size() < 2 && attribute->reals.empty() && attribute->texts.empty(),
      "it needs an integer for ", name);
  return attribute->integers.empty() ? 0 : attribute->integers.front();
}

double OnnxNode::real(std::string_view name, std::optional<double> usual) const {
  const onnx::StoredAttribute* attribute = find(name);
  if (attribute == nullptr && usual) return *usual;
  require(
      attribute != nullptr && attribute->reals.size() < 2 && attribute->integers.empty() && attribute->texts.empty(),
      "it needs a number for ", name);
  return attribute->reals.empty() ? 0 : attribute->reals.front();
}

Integers OnnxNode::integers(std::string_view name, const Integers& usual) const {
  const onnx::StoredAttribute* attribute = find(name);
  return attribute != nullptr ? attribute->integers : usual;
}

std::vector<double> OnnxNode::reals(std::string_view name) const {
  const onnx::StoredAttribute* attribute = find(name);
  return attribute != nullptr ? std::vector<double>(attribute->reals.begin(), attribute->reals.end())
                              : std::vector<double>();
}

std::vector<std::string_view> OnnxNode::texts(std::string_view name) const {
  const onnx::StoredAttribute* attribute = find(name);
  return attribute != nullptr ? attribute->texts : std::vector<std::string_view>();
}

std::string_view OnnxNode::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::vector<std::string_view> given = texts(name);
  if (given.empty() || given.front().empty()) return *choices.begin();
  if (std::ranges::count(choices, given.front()) == 0)
    fail("its ", name, " is ", in_quotes(given.front()), ", expected one of ", join(choices));
  return given.front();
}

Value OnnxNode::tensor(std::string_view name) const {
  const onnx::StoredAttribute* attribute = find(name);
  if (attribute == nullptr || !attribute->tensor) fail("it needs a tensor for ", name);
  return environment_.read(*attribute->tensor);
}

const onnx::StoredGraph& OnnxNode::graph(std::string_view name) const {
  const onnx::StoredAttribute* attribute = find(name);
  require(attribute != nullptr && attribute->graph != nullptr, "it needs a graph for ", name);
  return *attribute->graph;
}

std::optional<Integers> OnnxNode::integers_or_input(std::string_view name, size_t index) const {
  if (const Value given = optional_input(index)) return given.integers();
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

void OnnxNode::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) unread_.erase(name);
}

Values OnnxNode::run(const onnx::StoredGraph& body, const Values& arguments) const {
  return Environment(environment_, body).run(arguments);
}

Trial OnnxNode::attempt(const std::function<void()>& work) const { return environment_.attempt(work); }

bool OnnxNode::is_output_used(size_t index) const {
  return has_output(index) && environment_.is_used(stored_.outputs[index]);
}

void OnnxNode::require_all_read() const {
  if (!unread_.empty()) fail("its attribute ", in_quotes(unread_.begin()->first), " is not supported");
  for (size_t i = 0; i < inputs_.size(); ++i) require(is_read_[i] || !inputs_[i], "its input ", i, " is not supported");
}

}  // namespace opfit::importer
