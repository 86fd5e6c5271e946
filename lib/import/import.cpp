#include "import/import.hpp"

#include <set>

#include "import/environment.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

// What a dynamic axis other than the batch stores. A model may need more than 1 for its windows to fit.
constexpr std::array<Dim, 4> stand_in_sizes{1, 64, 512, 16384};

struct Input {
  const onnx::StoredPort* port;
  DType dtype;
  std::vector<onnx::StoredDimension> dimensions;
  bool is_resized = false;  // a size that the file fixes is now another

  bool is_static() const { return std::ranges::count(dimensions, dynamic_dim, &onnx::StoredDimension::size) == 0; }
};

size_t input_named(const std::vector<const onnx::StoredPort*>& ports, const InputShape& given) {
  require(!given.input.empty() || ports.size() == 1, "the model has ", ports.size(), " inputs, so the shape ",
          given.shape, " needs a name");
  std::vector<std::string> names;
  for (const onnx::StoredPort* port : ports) names.push_back(in_quotes(port->name));
  for (size_t i = 0; i < ports.size(); ++i)
    if (given.input.empty() || given.input == ports[i]->name) return i;
  for (size_t i = 0; i < ports.size(); ++i)
    if (given.input == cat(i)) return i;
  fail("there is no input ", in_quotes(given.input), "; the inputs are ", join(names));
}

// "batch,3,height,width"
std::string sizes_text(const std::vector<onnx::StoredDimension>& dimensions) {
  std::vector<std::string> sizes;
  for (const auto& [size, name] : dimensions)
    sizes.push_back(size != dynamic_dim ? cat(size) : name.empty() ? "?" : printable(name));
  return join(sizes, ",");
}

// A fixed batch stays, for the pass that also updates the sizes that store it. Other sizes change here, since the
// padding that is chosen for a window suits only one size.
std::vector<Input> inputs_of(const onnx::StoredGraph& graph, const std::vector<InputShape>& shapes) {
  const std::vector<const onnx::StoredPort*> ports = fed_inputs(graph);
  std::vector<const Shape*> given(ports.size());
  for (const InputShape& shape : shapes) given[input_named(ports, shape)] = &shape.shape;
  std::vector<Input> inputs;
  for (const onnx::StoredPort* port : ports)
    within([&] { return cat("input ", in_quotes(port->name)); },
           [&] {
             require(port->is_tensor && !port->name.empty(), "only a named tensor can be an input in TFLite");
             require(!onnx::has_nibbles(port->type), "an input cannot have 4-bit elements");
             const Shape* shape = given[inputs.size()];
             require(port->shape || shape != nullptr, "the file gives no shape; pass --input-shape ",
                     printable(port->name), "=SIZES");
             Input& input = inputs.emplace_back(
                 Input{port, onnx::dtype_of_code(port->type),
                       port->shape.value_or(std::vector<onnx::StoredDimension>(shape != nullptr ? shape->size() : 0))});
             if (shape == nullptr) return;
             require(shape->size() == input.dimensions.size(), "it has shape [", sizes_text(input.dimensions),
                     "], so it cannot become ", *shape);
             for (size_t axis = 0; axis < shape->size(); ++axis) {
               Dim& size = input.dimensions[axis].size;
               if (size != dynamic_dim && axis == 0 && shape->rank() > 1) continue;
               input.is_resized = input.is_resized || (size != dynamic_dim && size != (*shape)[axis]);
               size = (*shape)[axis];
             }
           });
  return inputs;
}

// Every dynamic axis has a name of its own, since exporters reuse words such as "None" for unrelated sizes.
Value add_input(Scope& scope, const Input& input, Dim stand_in) {
  Shape shape;
  DimNames names;
  for (const auto& [size, name] : input.dimensions) {
    require(size <= INT32_MAX, "input ", in_quotes(input.port->name), " has an axis of ", size);
    shape.push_back(size != dynamic_dim ? size : shape.empty() && input.dimensions.size() > 1 ? 1 : stand_in);
    names.push_back(size != dynamic_dim ? nullptr : new_dim_name(std::string(name)));
  }
  return scope.add_input({input.dtype, shape}, names);
}

Value as_declared(const Value& result, const onnx::StoredPort& port, bool is_resized) {
  require(result && !result.is_sequence() && !port.name.empty(), "only a named tensor can be an output in TFLite");
  require(!onnx::has_nibbles(port.type), "an output cannot have 4-bit elements");
  const DType declared = port.type != 0 ? onnx::dtype_of_code(port.type) : result.dtype();
  require(computed_type(declared) == result.dtype(), "it is declared ", declared, ", but its node makes ",
          result.dtype());
  // A Reshape to [-1, features] takes a larger image for more samples.
  const Dim batch = port.shape && port.shape->size() > 1 && result.rank() > 1 ? port.shape->front().size : dynamic_dim;
  require(!is_resized || batch == dynamic_dim || result.size(0).is(batch),
          "with that --input-shape it would have shape ", open_shape(result.tensor()),
          "; export the model at that size");
  return cast(result, declared);
}

void add_signature(Model& model) {
  Signature& signature = model.signatures.emplace_back(Signature{.key = std::string(default_signature_key)});
  for (Tensor* input : model.main().inputs()) signature.inputs.push_back({input->name, input});
  for (Tensor* output : model.main().outputs()) signature.outputs.push_back({output->name, output});
}

Model attempt(Session& session, const std::vector<Input>& inputs, Dim stand_in) {
  const onnx::StoredGraph& graph = session.model.graph;
  Model model{.source_format = FileFormat::onnx};
  Scope scope(model);
  const Scope::Entered entered(scope);
  Values arguments;
  std::vector<std::string_view> input_names, output_names;
  for (const Input& input : inputs) {
    arguments.push_back(cast(add_input(scope, input, stand_in), computed_type(input.dtype)));
    input_names.push_back(input.port->name);
  }
  Values results = Environment(session).run(arguments);
  require(!results.empty(), "the model has no outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    output_names.push_back(graph.outputs[i].name);
    results[i] = within(
        [&] { return cat("output ", in_quotes(output_names.back())); },
        [&] { return as_declared(results[i], graph.outputs[i], std::ranges::any_of(inputs, &Input::is_resized)); });
  }
  scope.finish(results, input_names, output_names);
  model.subgraphs.front().name = "main";
  add_signature(model);
  return model;
}

// One line for each kind of operator and cause.
std::string refusal(const std::vector<Failure>& failures, const std::vector<Input>& inputs) {
  constexpr size_t max_causes = 3;
  std::map<std::string, std::map<std::string, std::set<std::string>>> names;
  for (const Failure& failure : failures)
    if (auto& causes = names[failure.type]; causes.size() < max_causes || causes.contains(failure.cause))
      causes[failure.cause].insert(failure.name);
  std::string text = "these ONNX operators cannot be converted:";
  for (const auto& [type, causes] : names)
    for (const auto& [cause, nodes] : causes)
      text += cat("\n  ", type, " ", in_quotes(*nodes.begin()),
                  nodes.size() > 1 ? cat(" and ", nodes.size() - 1, " more") : "", ": ",
                  cause.empty() ? "opfit does not import this operator" : cause);
  if (std::ranges::all_of(failures, &std::string::empty, &Failure::cause)) return text;
  std::vector<std::string> flags;
  for (const Input& input : inputs)
    if (!input.is_static())
      flags.push_back(cat("--input-shape ", printable(input.port->name), "=", sizes_text(input.dimensions)));
  return flags.empty() ? text
                       : cat(text, "\nThe inputs have dynamic axes. Give a size for each name in: ", join(flags, " "));
}

}  // namespace

Model import_onnx(const Source& source) {
  const onnx::StoredModel stored = onnx::parse_model(source.file);
  const std::vector<Input> inputs = inputs_of(stored.graph, source.input_shapes);
  std::vector<Failure> failures;
  size_t furthest = 0;
  for (const Dim stand_in : stand_in_sizes) {
    Session session(stored, source.path);
    try {
      return attempt(session, inputs, stand_in);
    } catch (const MissingValue&) {
      if (session.steps_before_failure > furthest)
        std::tie(furthest, failures) = std::tie(session.steps_before_failure, session.failures);
    }
    if (std::ranges::all_of(inputs, &Input::is_static)) break;
  }
  fail(refusal(failures, inputs));
}

}  // namespace opfit::importer
