#include "report/layers.hpp"

#include <algorithm>
#include <unordered_map>

#include "memory/graph_schedule.hpp"
#include "memory/liveness.hpp"
#include "ops/saturation.hpp"
#include "ops/work.hpp"
#include "report/inventory.hpp"
#include "rewrite/folding.hpp"

namespace opfit {
namespace {

std::vector<size_t> live_bytes_by_node(const Model& model) {
  const auto bytes = [](const Tensor& x) {
    return x.is_constant() || is_stored_weight(&x) || bit_width(x.dtype()) == 0 ? 0 : x.type.byte_size();
  };
  try {
    const memory::ModelSchedule run(
        model, {.tensor_bytes = bytes, .scratch = [](const Node&) { return std::vector<size_t>(); }});
    return run.by_node(memory::analyze(run.schedule).live_bytes);
  } catch (const Error&) {  // a page is still of use for a model that cannot run
    return {};
  }
}

ListedOperator listed_node(const Node& node, size_t subgraph) {
  ListedOperator listed{.subgraph = subgraph,
                        .op = node.op_name(),
                        .label = node.label(),
                        .is_custom = node.op == Op::CUSTOM,
                        .is_new = !node.origin.rewrite.empty(),
                        .options = options_text(node),
                        .macs = ops::cost_of(node).macs};
  if (!node.outputs().empty()) {
    listed.name = node.output()->name;
    listed.result = cat(node.output()->dtype(), open_shape(node.output()),
                        node.outputs().size() > 1 ? cat(" and ", node.outputs().size() - 1, " more") : "");
  }
  for (const Tensor* x : node.inputs()) {
    if (x == nullptr) continue;
    listed.weight_bytes += x->data.size();
    if (x->is_input()) listed.ports.push_back(cat("reads input ", in_quotes(x->name)));
  }
  for (const Tensor* y : node.outputs())
    if (y->is_exposed()) listed.ports.push_back(cat("gives output ", in_quotes(y->name)));
  return listed;
}

}  // namespace

std::vector<ListedOperator> list_operators(const Model& model) {
  std::vector<ListedOperator> all;
  std::unordered_map<const Node*, size_t> positions;
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph)
    for (const Node& node : model.subgraphs[subgraph].nodes()) {
      positions[&node] = all.size();
      ListedOperator& listed = all.emplace_back(listed_node(node, subgraph));
      for (const Tensor* x : node.inputs())
        if (x != nullptr && positions.contains(x->producer())) listed.sources.push_back(positions[x->producer()]);
      std::ranges::sort(listed.sources);
      listed.sources.erase(std::unique(listed.sources.begin(), listed.sources.end()), listed.sources.end());
    }
  for (size_t i = 0; const size_t bytes : live_bytes_by_node(model)) all.at(i++).live_bytes = bytes;
  return all;
}

void add_errors(std::vector<ListedOperator>& operators, size_t subgraph, const Accuracy& accuracy) {
  std::unordered_map<std::string_view, double> ratios;
  for (const TensorAccuracy& layer : accuracy.layers)
    if (layer.added.count > 0) ratios[layer.name] = layer.added.snr();
  for (ListedOperator& listed : operators) {
    std::string_view name = listed.name;
    if (name.ends_with(ops::equalized_suffix)) name.remove_suffix(ops::equalized_suffix.size());
    if (listed.subgraph == subgraph && ratios.contains(name)) listed.snr = ratios[name];
  }
}

}  // namespace opfit
