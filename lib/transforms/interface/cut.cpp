#include "transforms/interface/cut.hpp"

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/simplify/calls.hpp"

namespace opfit::transforms {
namespace {

// The nodes that initialise or update the part's variables.
std::set<const Node*> variable_updates(const Graph& whole, const Graph& part) {
  const auto is_in_part = [&](const Node* handle) {
    return std::ranges::any_of(part.nodes(), [&](const Node& node) {
      return node.op == Op::VAR_HANDLE && (handle == nullptr || node.options == handle->options);
    });
  };
  std::set<const Node*> updates;
  for (const Node& node : whole.nodes())
    if ((node.op == Op::CALL_ONCE && is_in_part(nullptr)) ||
        (node.op == Op::ASSIGN_VARIABLE && is_in_part(node.input()->producer())))
      updates.insert(&node);
  return updates;
}

std::vector<SignaturePort> ports_for(const Tensors& tensors, const std::vector<SignaturePort>& earlier) {
  std::vector<SignaturePort> ports;
  for (Tensor* tensor : tensors) {
    const auto known =
        std::ranges::find(earlier, tensor->name, [](const SignaturePort& port) { return port.tensor->name; });
    std::string name = known != earlier.end() ? known->name : tensor->name;
    while (name.empty() || std::ranges::count(ports, name, &SignaturePort::name) > 0) name += '_';
    ports.push_back({std::move(name), tensor});
  }
  return ports;
}

Tensors cut_tensors(const EntryPoint& entry, const std::vector<std::string>& names) {
  Tensors tensors;
  for (const std::string& name : names) {
    Tensor* tensor = entry.tensor_named(name);
    require(!tensor->is_variable && bit_width(tensor->dtype()) > 0 &&
                (tensor->is_plain_constant() || !tensor->is_constant()),
            "cannot cut at ", in_quotes(name), ", which is ",
            tensor->is_variable     ? "a variable"
            : tensor->is_constant() ? "compressed"
                                    : cat(tensor->dtype()));
    if (std::ranges::count(tensors, tensor) == 0) tensors.push_back(tensor);
  }
  return tensors;
}

}  // namespace

Model part_of(const Model& model, const Tensors& inputs, const Tensors& outputs) {
  Model part = extract(model, inputs, outputs);
  for (std::set<const Node*> kept; kept != variable_updates(model.main(), part.main());)
    part = extract(model, inputs, outputs, kept = variable_updates(model.main(), part.main()));

  for (const Signature& signature : model.signatures)
    part.signatures.push_back({signature.key, 0, ports_for(part.main().inputs(), signature.inputs),
                               ports_for(part.main().outputs(), signature.outputs)});
  for (size_t i = 1; i < part.subgraphs.size(); ++i) part.subgraphs[i].is_callee = true;
  PassContext context(part, {});
  drop_unused_subgraphs(context);
  return part;
}

void cut(PassContext& context, const Cut& places) {
  context.correct_stale_shapes();
  const EntryPoint entry = EntryPoint::of(context.model);
  const Tensors inputs = cut_tensors(entry, places.from);
  const Tensors outputs = places.until.empty() ? entry.graph->outputs() : cut_tensors(entry, places.until);
  context.model = part_of(context.model, inputs, outputs);
  for (size_t i = 0; i < places.from.size() && i < context.model.main().inputs().size(); ++i)
    if (const Tensor& input = *context.model.main().inputs()[i]; !input.is_used())
      fail("no output depends on ", in_quotes(input.name), ", so --from cannot start there");
}

}  // namespace opfit::transforms
