#include "ir/entry_point.hpp"

#include <algorithm>
#include <set>

namespace opfit {

EntryPoint EntryPoint::of(const Model& model, const std::string& signature_key) {
  for (const Signature& signature : model.signatures)
    if (signature_key.empty() ? signature.subgraph == 0 : signature.key == signature_key)
      return {signature.subgraph, &model.subgraphs[signature.subgraph], &signature};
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

std::string EntryPoint::alias_of(const Tensor* tensor) const {
  if (signature == nullptr) return "";
  for (const auto* ports : {&signature->inputs, &signature->outputs})
    if (const auto port = std::ranges::find(*ports, tensor, &SignaturePort::tensor); port != ports->end())
      return port->name;
  return "";
}

std::vector<EntryPoint> entry_points(const Model& model) {
  std::vector<EntryPoint> entries{EntryPoint::of(model)};
  std::set<size_t> seen{0};
  for (const Signature& signature : model.signatures)
    if (seen.insert(signature.subgraph).second)
      entries.push_back({signature.subgraph, &model.subgraphs[signature.subgraph], &signature});
  return entries;
}

}  // namespace opfit
