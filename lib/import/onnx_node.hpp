#pragma once

#include "format/onnx/reader.hpp"
#include "import/math.hpp"

namespace opfit::importer {

class Environment;

// One for each output of a node. Those that nothing asks for may be left out.
struct Outputs : Values {
  Outputs(Value only) : Values{std::move(only)} {}
  Outputs(Values all) : Values(std::move(all)) {}
  Outputs(std::initializer_list<Value> all) : Values(all) {}
};

enum class Trial : uint8_t { succeeded, shapes_mismatch, failed };

// A node of the file, as its import sees it. An input or attribute that the import never asks for could change the
// result, so the node is then refused.
class OnnxNode {
 public:
  using Attributes = std::map<std::string_view, const onnx::StoredAttribute*>;

  OnnxNode(const onnx::StoredNode& stored, Values inputs, Attributes attributes, Environment& environment);

  std::string_view type() const { return stored_.type; }
  int64_t opset() const;

  size_t input_count() const { return inputs_.size(); }
  // An Error if it is omitted.
  Value input(size_t index = 0) const;
  Value optional_input(size_t index) const;
  // From `first` on, omitted ones too.
  Values inputs(size_t first = 0) const;
  size_t output_count() const { return stored_.outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !stored_.outputs[index].empty(); }
  // Whether a node or an output of the graph reads it.
  bool is_output_used(size_t index) const;

  // Attributes. One that is missing and has no `usual` value is an Error.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> usual = {}) const;
  bool flag(std::string_view name, bool usual = false) const { return integer(name, usual ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> usual = {}) const;
  Integers integers(std::string_view name, const Integers& usual = {}) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  // The attribute's text, which must be one of the choices. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  Value tensor(std::string_view name) const;
  const onnx::StoredGraph& graph(std::string_view name) const;
  // A list that is an attribute in older opsets, and a constant input in newer ones.
  std::optional<Integers> integers_or_input(std::string_view name, size_t index) const;
  // For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names) const;

  // Imports a subgraph into the current scope. It sees the values around the node.
  Values run(const onnx::StoredGraph& body, const Values& arguments) const;
  // For work that has an alternative: if it fails, the nodes that it could not import are not reported.
  Trial attempt(const std::function<void()>& work) const;

  void require_all_read() const;

 private:
  const onnx::StoredAttribute* find(std::string_view name) const;

  const onnx::StoredNode& stored_;
  Values inputs_;
  Attributes attributes_;
  Environment& environment_;
  mutable std::vector<bool> is_read_;
  mutable Attributes unread_;
};

using Import = Outputs (*)(const OnnxNode&);

// Null if there is none.
Import find_import(std::string_view domain, std::string_view type);

// As a Markdown table, by domain.
std::string import_table();

// DEFINE_IMPORT(Relu) { return relu(node.input()); }, and a line in the .def file beside it. An operator of ONNX
// Runtime's own domain is microsoft_NAME.
#define DEFINE_IMPORT(type) Outputs import_##type([[maybe_unused]] const OnnxNode& node)

#define IMPORT(type) DEFINE_IMPORT(type);
#include "import/operators/operators.def"
#undef IMPORT

}  // namespace opfit::importer
