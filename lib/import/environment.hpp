#pragma once

#include <unordered_map>
#include <unordered_set>

#include "import/onnx_node.hpp"

namespace opfit::importer {

// A node that could not be imported.
struct Failure {
  std::string type;
  std::string name;
  std::string cause;  // empty if the operator is unknown
  bool is_shape_mismatch = false;
};

// Thrown where a value is needed that a failed node should have made.
struct MissingValue : std::exception {};

// What all the graphs of one import share.
struct Session {
  Session(const onnx::StoredModel& stored, const std::string& path);

  const onnx::StoredModel& model;
  onnx::TensorReader tensors;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const onnx::StoredFunction*> functions;
  std::map<const onnx::StoredGraph*, std::unordered_set<std::string_view>> used_names;
  std::vector<Failure> failures;
  size_t steps = 0;  // nodes imported, with every call and unrolled iteration
  size_t steps_before_failure = 0;
};

// The values that the nodes of one graph, or one call of a function, can see by name.
class Environment {
 public:
  explicit Environment(Session& session);
  // For a subgraph in an attribute.
  Environment(Environment& outer, const onnx::StoredGraph& body);

  // Imports the nodes in order, and gives the outputs. A node that fails is noted in the session, and its readers are
  // skipped, so that one run finds all failures. There is one argument for each input that is not an initialiser.
  Values run(const Values& arguments);

  Trial attempt(const std::function<void()>& work);
  bool is_used(std::string_view name);

  int64_t opset(std::string_view domain) const;
  Value read(const onnx::StoredTensor& tensor);

 private:
  Environment(Environment& caller, const onnx::StoredFunction& function, OnnxNode::Attributes attributes);

  void import_node(const onnx::StoredNode& node);
  Values outputs_of(const onnx::StoredNode& node);
  OnnxNode::Attributes attributes_of(const onnx::StoredNode& node) const;
  const onnx::StoredFunction* function_for(const onnx::StoredNode& node) const;
  void note_failure(const onnx::StoredNode& node, std::string cause);
  void note_unknown_operators(const onnx::StoredNode& node);
  Value find(std::string_view name);

  Session& session_;
  const onnx::StoredGraph& graph_;
  const onnx::Opsets& opsets_;
  Environment* outer_ = nullptr;
  OnnxNode::Attributes call_attributes_;
  bool is_function_ = false;
  int depth_ = 0;
  std::unordered_map<std::string_view, const onnx::StoredTensor*> initializers_;
  std::unordered_map<std::string_view, std::optional<Value>> values_;  // nothing if its node failed
};

// Those that the caller feeds. Older files list their initialisers as inputs too.
std::vector<const onnx::StoredPort*> fed_inputs(const onnx::StoredGraph& graph);

}  // namespace opfit::importer
