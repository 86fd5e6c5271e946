#include "transforms/state/ports.hpp"

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "ir/real_values.hpp"

namespace opfit::transforms {
namespace {

std::string initial_entry_for(const std::string& input) { return input + ".initial"; }

bool is_name_taken(const PassContext& context, const std::string& name) {
  const auto has_it = [&](const Signature& signature) {
    return std::ranges::count(signature.inputs, name, &SignaturePort::name) +
               std::ranges::count(signature.outputs, name, &SignaturePort::name) >
           0;
  };
  return std::ranges::any_of(context.model.signatures, has_it) ||
         std::ranges::any_of(context.log.state_ports,
                             [&](const StatePort& port) { return port.input == name || port.output == name; }) ||
         std::ranges::any_of(context.model.subgraphs, [&](const Graph& graph) {
           return std::ranges::count(graph.tensors(), name, &Tensor::name) > 0;
         });
}

Tensor* add_port(Model& model, size_t subgraph, const std::string& name, const Type& type,
                 std::vector<SignaturePort> Signature::*list) {
  Tensor* tensor = model.subgraphs[subgraph].add_tensor(name, type);
  tensor->has_rank = tensor->is_state_port = true;
  for (Signature& signature : model.signatures)
    if (signature.subgraph == subgraph) (signature.*list).push_back({name, tensor});
  return tensor;
}

Tensor* add_handle(Graph& graph, const std::string& name, Node* before) {
  Tensor* handle = graph.add_tensor(name + "~handle", {DType::RESOURCE});
  graph.add_node({.op = Op::VAR_HANDLE, .options = Options("VarHandleOptions", {{opt::shared_name, name}})}, {},
                 {handle}, before);
  return handle;
}

Node* first_node(Graph& graph) { return graph.nodes().empty() ? nullptr : &graph.nodes().front(); }

}  // namespace

Array zero_state(const Type& type) {
  if (type.is_quantized() && !type.quant.is_per_channel())
    return from_real_values(type, std::vector<float>(type.shape.elements()));
  return {type, Bytes::of(std::vector<std::byte>(type.byte_size()))};
}

StatePort declare_state(PassContext& context, const std::string& stem, const Array& initial) {
  // Applications use a signature's names as keyword arguments.
  std::string name = stem.empty() ? "state" : stem;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  while (is_name_taken(context, name + "_in") || is_name_taken(context, name + "_out")) name += '_';
  StatePort port{name + "_in", name + "_out", initial.type};
  if (initial.data != zero_state(initial.type).data)
    context.model.metadata.push_back({port.initial = initial_entry_for(port.input), initial.data});
  return context.log.state_ports.emplace_back(std::move(port));
}

Tensor* add_state_input(Model& model, size_t subgraph, const StatePort& port) {
  Tensor* input = add_port(model, subgraph, port.input, port.type, &Signature::inputs);
  model.subgraphs[subgraph].add_input(input);
  return input;
}

Tensor* add_state_output(Model& model, size_t subgraph, const StatePort& port) {
  Tensor* output = add_port(model, subgraph, port.output, port.type, &Signature::outputs);
  model.subgraphs[subgraph].add_output(output);
  return output;
}

void declare_feedback(PassContext& context, const std::vector<std::string>& pairs) {
  const EntryPoint entry = EntryPoint::of(context.model);
  for (const std::string& pair : pairs)
    within([&] { return cat("--feedback ", in_quotes(pair)); },
           [&] {
             const size_t split = pair.find('=');
             Tensor *output = entry.tensor_named(pair.substr(0, split)),
                    *input = entry.graph->inputs()[entry.input_named(pair.substr(split + 1))];
             require(std::ranges::count(entry.graph->outputs(), output) > 0, in_quotes(output->name), " is no output");
             require(!output->is_state_port && !input->is_state_port && input != output,
                     "each input and output can be named once");
             require(output->type == input->type, "the output is ", output->type, ", and the input ", input->type);
             input->is_state_port = output->is_state_port = true;
             context.log.state_ports.push_back({input->name, output->name, input->type, "", true});
           });
}

Array initial_state(const Model& model, const Tensor& input) {
  const auto entry = std::ranges::find(model.metadata, initial_entry_for(input.name), &Metadata::name);
  if (entry == model.metadata.end()) return zero_state(input.type);
  require(entry->data.size() == input.type.byte_size(), "the metadata entry ", in_quotes(entry->name), " is no ",
          input.type);
  return {input.type, entry->data};
}

Model with_state_fed_back(const Model& model, const std::vector<StatePort>& ports) {
  Model closed = clone(model);
  Graph& initializer = closed.subgraphs.emplace_back();
  const Options call("CallOnceOptions", {{opt::init_subgraph_index, closed.subgraphs.size() - 1}});
  for (const EntryPoint& entry : entry_points(closed)) {
    Graph& graph = closed.subgraphs[entry.subgraph];
    for (const StatePort& port : ports) {
      const auto input = std::ranges::find(graph.inputs(), port.input, &Tensor::name);
      const auto output = std::ranges::find(graph.outputs(), port.output, &Tensor::name);
      if (input == graph.inputs().end() || output == graph.outputs().end()) continue;
      Tensor *before = *input, *after = *output;
      require(before->type == after->type, "output ", in_quotes(port.output), " cannot be fed to ",
              in_quotes(port.input));
      const Array initial = initial_state(model, *before);
      Tensor* value = initializer.add_tensor(port.input, initial.type, initial.data);
      initializer.add_node({.op = Op::ASSIGN_VARIABLE}, {add_handle(initializer, port.input, nullptr), value}, {});

      graph.remove_input(before);
      graph.remove_output(after);
      for (Signature& signature : closed.signatures)
        for (auto* list : {&signature.inputs, &signature.outputs})
          std::erase_if(*list, [&](const SignaturePort& own) { return own.tensor == before || own.tensor == after; });
      Node* start = first_node(graph);
      Tensor* handle = add_handle(graph, port.input, start);
      graph.add_node({.op = Op::READ_VARIABLE}, {handle}, {before}, start);
      graph.add_node({.op = Op::ASSIGN_VARIABLE}, {handle, after}, {});
    }
    graph.add_node({.op = Op::CALL_ONCE, .options = call}, {}, {}, first_node(graph));
  }
  return closed;
}

}  // namespace opfit::transforms
