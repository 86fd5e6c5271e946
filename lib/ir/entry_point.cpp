#include "ir/entry_point.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

namespace opfit {

EntryPoint EntryPoint::of(const Model& model, const std::string& signature_key) {
  const std::string_view key = signature_key.empty() ? default_signature_key : signature_key;
  auto found = std::ranges::find(model.signatures, key, &Signature::key);
  if (found == model.signatures.end() && signature_key.empty())
    found = std::ranges::find(model.signatures, size_t{0}, &Signature::subgraph);
  if (found != model.signatures.end()) return {found->subgraph, &model.subgraphs[found->subgraph], &*found};
  if (signature_key.empty()) return {0, &model.main()};
  std::vector<std::string> keys;
  for (const Signature& signature : model.signatures) keys.push_back(in_quotes(signature.key));
  fail("there is no signature ", in_quotes(signature_key), "; the model has ", keys.empty() ? "none" : join(keys));
}

size_t EntryPoint::input_named(std::string_view key) const {
  const Tensors& inputs = graph->inputs();
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i]->name == key) return i;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!key.empty() && alias_of(inputs[i]) == key) return i;
  std::vector<std::string> known;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (key == cat(i) || key == cat("arr_", i)) return i;
    const std::string alias = alias_of(inputs[i]);
    known.push_back(cat(i, " ", in_quotes(inputs[i]->name), alias.empty() ? "" : cat(" or ", in_quotes(alias))));
  }
  fail("there is no input ", in_quotes(key), "; the model has ", known.empty() ? "none" : join(known));
}

Tensor* EntryPoint::tensor_named(const std::string& key) const {
  Tensors all;
  for (const Tensor& tensor : graph->tensors())
    if (!tensor.is_retired()) all.push_back(const_cast<Tensor*>(&tensor));
  const std::array<std::function<std::string(const Tensor*)>, 3> namings{
      &Tensor::name, [&](const Tensor* x) { return x->is_input() || x->is_exposed() ? alias_of(x) : ""; },
      [](const Tensor* x) { return cat(x->id()); }};
  for (const auto& name_of : namings) {
    std::vector<size_t> ids;
    for (const Tensor* tensor : all)
      if (!key.empty() && name_of(tensor) == key) ids.push_back(tensor->id());
    require(ids.size() <= 1, "the tensors ", join(ids), " all have the name ", in_quotes(key),
            "; give one of these numbers");
    if (!ids.empty()) return const_cast<Tensor*>(&graph->tensors()[ids[0]]);
  }
  // Names are often long paths, of which the user remembers a part.
  std::vector<std::string> names, suggestions;
  for (const Tensor* tensor : all)
    if (!tensor->is_constant()) names.push_back(tensor->name);
  while (suggestions.size() < 3 && !names.empty()) {
    const auto holder = std::ranges::find_if(
        names, [&](const std::string& name) { return lower_case(name).find(lower_case(key)) != std::string::npos; });
    const std::string nearest = holder != names.end() ? *holder : nearest_name(key, names);
    suggestions.push_back(in_quotes(nearest));
    std::erase(names, nearest);
  }
  fail("there is no tensor ", in_quotes(key), "; the nearest names are ", join(suggestions),
       ". `opfit inspect --tensors` lists all");
}

std::string EntryPoint::alias_of(const Tensor* tensor) const {
  if (signature == nullptr) return "";
  for (const auto* ports : {&signature->inputs, &signature->outputs})
    if (const auto port = std::ranges::find(*ports, tensor, &SignaturePort::tensor); port != ports->end())
      return port->name;
  return "";
}

std::vector<EntryPoint> entry_points(const Model& model) {
  std::vector<EntryPoint> entries{EntryPoint::of(model)};
  std::set<size_t> seen{model.main_index()};
  for (const Signature& signature : model.signatures)
    if (seen.insert(signature.subgraph).second)
      entries.push_back({signature.subgraph, &model.subgraphs[signature.subgraph], &signature});
  if (!seen.contains(0)) entries.push_back({0, &model.subgraphs.front()});
  return entries;
}

bool keeps_state(const Node& node) {
  const auto is_variable = [](const Tensor* tensor) { return tensor != nullptr && tensor->is_variable; };
  return node.op == Op::VAR_HANDLE || node.op == Op::READ_VARIABLE || node.op == Op::ASSIGN_VARIABLE ||
         std::ranges::any_of(node.inputs(), is_variable);
}

bool has_state(const Model& model) {
  const auto is_state = [](const Tensor& tensor) {
    return !tensor.is_retired() && (tensor.is_variable || tensor.dtype() == DType::RESOURCE);
  };
  return std::ranges::any_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.tensors(), is_state); });
}

}  // namespace opfit
