#include "import/environment.hpp"

#include "base/interrupt.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

constexpr size_t max_steps = 2'000'000;
constexpr int64_t first_opset = 7, last_opset = 29;

// Ends the whole import, where an Error would only fail one node.
struct TooLarge : std::exception {};

void collect_used_names(const onnx::StoredGraph& graph, std::unordered_set<std::string_view>& names) {
  for (const onnx::StoredPort& output : graph.outputs) names.insert(output.name);
  for (const onnx::StoredNode& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const onnx::StoredAttribute& attribute : node.attributes)
      if (attribute.graph != nullptr) collect_used_names(*attribute.graph, names);
  }
}

}  // namespace

std::vector<const onnx::StoredPort*> fed_inputs(const onnx::StoredGraph& graph) {
  std::unordered_set<std::string_view> stored;
  for (const onnx::StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<const onnx::StoredPort*> inputs;
  for (const onnx::StoredPort& input : graph.inputs)
    if (!stored.contains(input.name)) inputs.push_back(&input);
  return inputs;
}

Session::Session(const onnx::StoredModel& stored, const std::string& path) : model(stored), tensors(path) {
  for (const onnx::StoredFunction& function : stored.functions)
    functions[{function.domain, function.body.name, function.overload}] = &function;
}

Environment::Environment(Session& session)
    : session_(session), graph_(session.model.graph), opsets_(session.model.opsets) {}

Environment::Environment(Environment& outer, const onnx::StoredGraph& body)
    : session_(outer.session_),
      graph_(body),
      opsets_(outer.opsets_),
      outer_(&outer),
      call_attributes_(outer.call_attributes_),
      depth_(outer.depth_ + 1) {}

Environment::Environment(Environment& caller, const onnx::StoredFunction& function, OnnxNode::Attributes attributes)
    : session_(caller.session_),
      graph_(function.body),
      opsets_(function.opsets),
      call_attributes_(std::move(attributes)),
      is_function_(true),
      depth_(caller.depth_ + 1) {
  for (const onnx::StoredAttribute& usual : function.defaults) call_attributes_.try_emplace(usual.name, &usual);
}

int64_t Environment::opset(std::string_view domain) const {
  const onnx::Opsets& opsets = opsets_.contains(domain) ? opsets_ : session_.model.opsets;
  return opsets.contains(domain) ? opsets.at(domain) : 1;
}

Value Environment::read(const onnx::StoredTensor& tensor) {
  Value value = Scope::current().add_stored(session_.tensors.read(tensor));
  if (bit_width(value.dtype()) == 8) Scope::current().notes[value.tensor()].has_nibbles = onnx::has_nibbles(tensor);
  return value;
}

Values Environment::run(const Values& arguments) {
  require(depth_ <= onnx::max_nesting, "functions and subgraphs are nested more than ", onnx::max_nesting, " deep");
  for (const onnx::StoredTensor& tensor : graph_.initializers) initializers_[tensor.name] = &tensor;
  const std::vector<const onnx::StoredPort*> inputs = fed_inputs(graph_);
  require(arguments.size() == inputs.size() || (is_function_ && arguments.size() < inputs.size()),
          in_quotes(graph_.name), " takes ", count_of(inputs.size(), "input"), ", but is given ", arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[inputs[i]->name] = i < arguments.size() ? arguments[i] : Value();
  try {
    for (const onnx::StoredNode& node : graph_.nodes) import_node(node);
  } catch (const TooLarge&) {
    if (depth_ > 0) throw;
    fail("with its functions and unrolled loops, the model has more than ", max_steps, " nodes");
  }
  Values outputs;
  for (const onnx::StoredPort& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

Trial Environment::attempt(const std::function<void()>& work) {
  std::vector<Failure>& failures = session_.failures;
  const size_t earlier = failures.size();
  Trial trial = Trial::failed;
  try {
    work();
    trial = Trial::succeeded;
  } catch (const Error&) {
    trial = Trial::failed;
  } catch (const MissingValue&) {
    if (failures.size() > earlier &&
        std::ranges::all_of(std::span(failures).subspan(earlier), &Failure::is_shape_mismatch))
      trial = Trial::shapes_mismatch;
  }
  failures.resize(earlier);
  return trial;
}

bool Environment::is_used(std::string_view name) {
  const auto [names, is_new] = session_.used_names.try_emplace(&graph_);
  if (is_new) collect_used_names(graph_, names->second);
  return names->second.contains(name);
}

Value Environment::find(std::string_view name) {
  if (name.empty()) return {};
  if (!values_.contains(name) && initializers_.contains(name)) {
    const Value value = read(*initializers_.at(name));
    Scope::current().name(value, name);
    values_[name] = value;
  }
  if (!values_.contains(name)) {
    if (outer_ == nullptr) fail("no earlier node makes ", in_quotes(name));
    return outer_->find(name);
  }
  if (const std::optional<Value>& value = values_.at(name)) return *value;
  throw MissingValue();
}

void Environment::import_node(const onnx::StoredNode& node) {
  if (++session_.steps > max_steps) throw TooLarge();
  allow_interrupt();
  Scope::current().begin_step(node.outputs.empty() ? node.type : node.outputs.front());
  try {
    const Values outputs = outputs_of(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (i >= outputs.size()) require(node.outputs[i].empty(), "its output ", i, " is not supported");
      if (node.outputs[i].empty()) continue;
      Scope::current().name(outputs[i], node.outputs[i]);
      values_[node.outputs[i]] = outputs[i];
    }
    return;
  } catch (const Error& error) {
    note_failure(node, error.what());
    session_.failures.back().is_shape_mismatch = dynamic_cast<const ShapeMismatch*>(&error) != nullptr;
  } catch (const MissingValue&) {
    note_unknown_operators(node);
  }
  for (const std::string_view output : node.outputs) values_[output] = std::nullopt;
}

Values Environment::outputs_of(const onnx::StoredNode& node) {
  const onnx::StoredFunction* function = function_for(node);
  const Import import = find_import(node.domain, node.type);
  if (function == nullptr && import == nullptr) throw MissingValue();
  Values inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(find(name));
  if (function != nullptr) return Environment(*this, *function, attributes_of(node)).run(inputs);

  const int64_t version = opset(node.domain);
  require(!node.domain.empty() || (version >= first_opset && version <= last_opset), "it is of opset ", version,
          ", and opfit reads opsets ", first_opset, " to ", last_opset);
  const OnnxNode call(node, std::move(inputs), attributes_of(node), *this);
  Values outputs = import(call);
  call.require_all_read();
  return outputs;
}

OnnxNode::Attributes Environment::attributes_of(const onnx::StoredNode& node) const {
  OnnxNode::Attributes attributes;
  for (const onnx::StoredAttribute& attribute : node.attributes)
    if (attribute.reference.empty())
      attributes[attribute.name] = &attribute;
    else if (call_attributes_.contains(attribute.reference))
      attributes[attribute.name] = call_attributes_.at(attribute.reference);
  return attributes;
}

const onnx::StoredFunction* Environment::function_for(const onnx::StoredNode& node) const {
  const auto found = session_.functions.find({node.domain, node.type, node.overload});
  return found != session_.functions.end() ? found->second : nullptr;
}

void Environment::note_failure(const onnx::StoredNode& node, std::string cause) {
  if (session_.failures.empty()) session_.steps_before_failure = session_.steps;
  const std::string_view name = !node.name.empty() || node.outputs.empty() ? node.name : node.outputs.front();
  session_.failures.push_back(
      {printable(cat(node.domain, node.domain.empty() ? "" : ".", node.type)), std::string(name), std::move(cause)});
}

void Environment::note_unknown_operators(const onnx::StoredNode& node) {
  if (function_for(node) == nullptr && find_import(node.domain, node.type) == nullptr) note_failure(node, "");
  for (const onnx::StoredAttribute& attribute : node.attributes)
    if (attribute.graph != nullptr)
      for (const onnx::StoredNode& inner : attribute.graph->nodes) note_unknown_operators(inner);
}

}  // namespace opfit::importer
