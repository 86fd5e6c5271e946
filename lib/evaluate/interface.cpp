#include "evaluate/interface.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace opfit {
namespace {

using PortList = std::vector<SignaturePort> Signature::*;

// A tensor goes by all its names in the signature, or else by its own.
std::vector<std::string> port_names(const Tensors& ports, const Signature* signature, PortList list) {
  std::map<const Tensor*, std::set<std::string>> aliases;
  if (signature != nullptr)
    for (const SignaturePort& port : signature->*list) aliases[port.tensor].insert(port.name);
  std::vector<std::string> names;
  for (const Tensor* port : ports) names.push_back(aliases.contains(port) ? join(aliases[port]) : port->name);
  return names;
}

std::vector<size_t> pair_ports(const std::vector<std::string>& expected, const std::vector<std::string>& found,
                               std::string_view noun, bool by_position) {
  require(expected.size() == found.size(), "it has ", count_of(found.size(), noun), " instead of ", expected.size());
  std::multimap<std::string_view, size_t> unpaired;
  for (size_t i = 0; i < found.size(); ++i) unpaired.emplace(found[i], i);
  std::vector<size_t> positions(expected.size());
  std::iota(positions.begin(), positions.end(), 0);
  // Circle files must name every tensor, so a port without a name can only go by its position.
  if (by_position || std::ranges::count(expected, "") + std::ranges::count(found, "") > 0) return positions;
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto match = unpaired.lower_bound(expected[i]);
    if (match == unpaired.end() || match->first != expected[i]) fail("it has no ", noun, " ", in_quotes(expected[i]));
    positions[i] = match->second;
    unpaired.erase(match);
  }
  return positions;
}

// Outputs need no such check, since their values are compared with their types.
void require_same_input(const Tensor& expected, const Tensor& found, const InterfaceRules& rules) {
  const bool is_narrowed = rules.narrowed_io && expected.dtype() == DType::INT64 && found.dtype() == DType::INT32;
  const auto allows = [](Dim before, Dim now) { return before == dynamic_dim || now == dynamic_dim || before == now; };
  const bool has_same_shape =
      rules.resized || rules.by_position || std::ranges::equal(open_shape(&expected), open_shape(&found), allows);
  const bool is_retyped = rules.retyped && expected.type.is_real() && found.type.is_real();
  if ((expected.dtype() != found.dtype() && !is_narrowed && !is_retyped) || !has_same_shape)
    fail("input ", in_quotes(expected.name), " is ", found.dtype(), open_shape(&found), " instead of ",
         expected.dtype(), open_shape(&expected));
  if (!is_retyped && is_integer(expected.dtype()) && bit_width(expected.dtype()) <= 16 &&
      expected.quant() != found.quant())
    fail("input ", in_quotes(expected.name), " has ", found.quant(), " instead of ", expected.quant());
}

EntryPair pair_entries(const EntryPoint& expected, const EntryPoint& found, const InterfaceRules& rules) {
  const auto pair = [&](const Tensors& (Graph::*ports)() const, PortList list, std::string_view noun) {
    return pair_ports(port_names((expected.graph->*ports)(), expected.signature, list),
                      port_names((found.graph->*ports)(), found.signature, list), noun, rules.by_position);
  };
  EntryPair entry{expected, found, pair(&Graph::inputs, &Signature::inputs, "input"),
                  pair(&Graph::outputs, &Signature::outputs, "output")};
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    require_same_input(*expected.graph->inputs()[i], *found.graph->inputs()[entry.inputs[i]], rules);
  return entry;
}

EntryPoint entry_of(const Model& model, const Signature& signature) {
  return {signature.subgraph, &model.subgraphs[signature.subgraph], &signature};
}

}  // namespace

std::vector<EntryPair> pair_interfaces(const Model& expected, const Model& found, const InterfaceRules& rules) {
  std::vector<EntryPair> entries;
  if (rules.by_position) {
    const std::vector<EntryPoint> first = entry_points(expected), second = entry_points(found);
    require(second.size() >= first.size(), "it has ", count_of(second.size(), "entry point"), " instead of ",
            first.size());
    for (size_t i = 0; i < first.size(); ++i) entries.push_back(pair_entries(first[i], second[i], rules));
    return entries;
  }

  const auto keys_of = [](const Model& model) {
    std::vector<std::string> keys;
    for (const Signature& signature : model.signatures) keys.push_back(signature.key);
    return keys;
  };
  const std::vector<size_t> signatures = pair_ports(keys_of(expected), keys_of(found), "signature", false);
  if (std::ranges::count(expected.signatures, size_t{0}, &Signature::subgraph) == 0)
    entries.push_back(pair_entries({0, &expected.main()}, {0, &found.main()}, rules));
  for (size_t i = 0; i < signatures.size(); ++i)
    entries.push_back(within([&] { return cat("signature ", in_quotes(expected.signatures[i].key)); },
                             [&] {
                               return pair_entries(entry_of(expected, expected.signatures[i]),
                                                   entry_of(found, found.signatures[signatures[i]]), rules);
                             }));
  return entries;
}

}  // namespace opfit
