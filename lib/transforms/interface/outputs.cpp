#include "transforms/interface/outputs.hpp"

#include <algorithm>
#include <map>

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"

namespace opfit::transforms {
namespace {

size_t output_position(const EntryPoint& entry, const std::string& key) {
  const Tensors& outputs = entry.graph->outputs();
  std::vector<std::string> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]->name == key || entry.alias_of(outputs[i]) == key) return i;
    names.push_back(in_quotes(outputs[i]->name));
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    if (key == cat(i)) return i;
  fail("there is no output ", in_quotes(key), "; the outputs are ", join(names));
}

void set_output_name(Model& model, Tensor* output, const std::string& name, const std::string& alias) {
  output->name = name;
  for (Signature& signature : model.signatures)
    for (SignaturePort& port : signature.outputs)
      if (port.tensor == output) port.name = alias;
}

void set_outputs(Model& model, const Tensors& outputs) {
  Graph& graph = model.main();
  for (Tensor* output : outputs) graph.remove_output(output);
  for (Tensor* output : outputs) graph.add_output(output);
  for (Signature& signature : model.signatures)
    if (signature.subgraph == model.main_index())
      std::ranges::stable_sort(signature.outputs, {},
                               [&](const SignaturePort& port) { return std::ranges::find(outputs, port.tensor); });
}

}  // namespace

EarlierOutputs arrange_outputs(PassContext& context, const OutputArrangement& arrangement) {
  Model& model = context.model;
  const EntryPoint entry = EntryPoint::of(model);
  const Tensors outputs = entry.graph->outputs();
  std::map<size_t, std::string> names;
  for (const auto& [from, to] : arrangement.renames)
    require(names.emplace(output_position(entry, from), to).second, "output ", in_quotes(from), " is renamed twice");
  std::vector<size_t> order;
  for (const std::string& key : arrangement.order) {
    const auto renamed = std::ranges::find(names, key, [](const auto& name) { return name.second; });
    order.push_back(renamed != names.end() ? renamed->first : output_position(entry, key));
    require(std::ranges::count(order, order.back()) == 1, "--output-order names ", in_quotes(key), " twice");
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    if (std::ranges::count(order, i) == 0) order.push_back(i);

  EarlierOutputs earlier;
  Tensors arranged;
  for (const size_t i : order) {
    earlier.emplace_back(i, outputs[i]->name, entry.alias_of(outputs[i]));
    arranged.push_back(outputs[i]);
  }
  for (RetypedPort& port : context.log.retyped_ports)
    for (const auto& [i, name] : names)
      if (!port.is_input && port.name == outputs[i]->name) {
        port.name = name;
        break;
      }
  for (const auto& [i, name] : names) {
    require(!outputs[i]->is_state_port && !outputs[i]->is_input(), "output ", in_quotes(outputs[i]->name),
            " is state or an input too, so it keeps its name");
    set_output_name(model, outputs[i], name, name);
  }
  for (const auto& [i, name] : names)
    for (Tensor& other : model.main().tensors()) {
      if (&other == outputs[i] || (other.name != name && (!other.is_exposed() || entry.alias_of(&other) != name)))
        continue;
      require(!other.is_input() && !other.is_exposed(), "another input or output is named ", in_quotes(name));
      other.name += "~inner";
    }
  set_outputs(model, arranged);
  return earlier;
}

Model with_earlier_outputs(const Model& model, const EarlierOutputs& earlier) {
  Model restored = clone(model);
  Tensors outputs(earlier.size());
  require(outputs.size() == restored.main().outputs().size(), "its record of renamed outputs is damaged");
  for (size_t i = 0; i < earlier.size(); ++i) {
    const auto& [position, name, alias] = earlier[i];
    require(position < outputs.size() && outputs[position] == nullptr, "its record of renamed outputs is damaged");
    set_output_name(restored, outputs[position] = restored.main().outputs()[i], name, alias);
  }
  set_outputs(restored, outputs);
  return restored;
}

}  // namespace opfit::transforms
