#include "targets/tflite_micro/liveness.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/operators.hpp"
#include "targets/tflite_micro/kernel_memory.hpp"

namespace opfit::targets::micro {
namespace {

struct Steps {
  size_t first = 0;
  size_t last = 0;
};

// Walks the operators in the order in which they run, and notes when each tensor is first written and last used.
class Liveness {
 public:
  explicit Liveness(const Model& model) : model_(model), subgraphs_(model.subgraphs.size()) { visit(0, 0); }

  Steps of(size_t subgraph, const Tensor& tensor) const {
    const Visit& known = subgraphs_[subgraph];
    return known.is_reached ? until_last_call(known, known.tensors[tensor.id()]) : Steps{};
  }

  Steps of(size_t subgraph, const Node& node) const {
    const Visit& known = subgraphs_[subgraph];
    return known.is_reached ? until_last_call(known, known.nodes.at(&node)) : Steps{};
  }

 private:
  struct Visit {
    bool is_reached = false;
    size_t last_call = 0;  // if it is called again
    std::vector<Steps> tensors;
    std::map<const Node*, Steps> nodes;
    std::vector<size_t> callees;
  };

  static Steps until_last_call(const Visit& known, Steps steps) {
    return {steps.first, steps.last == 0 ? 0 : std::max(steps.last, known.last_call)};
  }

  void visit(size_t subgraph, int depth) {
    constexpr int max_depth = 256;
    require(depth <= max_depth, "subgraphs call each other more than ", max_depth, " deep");
    Visit& known = subgraphs_[subgraph];
    if (known.is_reached) {
      if (std::exchange(known.last_call, step_) != step_)
        for (const size_t callee : known.callees) visit(callee, depth + 1);
      return;
    }
    const Graph& graph = model_.subgraphs[subgraph];
    known.is_reached = true;
    known.tensors.resize(graph.tensors().size());
    write(known, graph.inputs());
    for (const Node& node : graph.nodes()) {
      const size_t start = ++step_;
      write(known, node.outputs());
      for (const size_t callee : ops::called_subgraphs(node)) {
        if (callee >= subgraphs_.size()) continue;
        known.callees.push_back(callee);
        ++step_;
        visit(callee, depth + 1);
      }
      use(known, node.inputs());
      use(known, node.outputs());
      known.nodes[&node] = {start, step_};
    }
    write(known, graph.outputs());
  }

  void write(Visit& known, const Tensors& tensors) const {
    for (const Tensor* tensor : tensors)
      if (size_t& first = known.tensors[tensor->id()].first; first == 0) first = step_;
    use(known, tensors);
  }

  void use(Visit& known, const Tensors& tensors) const {
    for (const Tensor* tensor : tensors)
      if (tensor != nullptr) known.tensors[tensor->id()].last = step_;
  }

  const Model& model_;
  std::vector<Visit> subgraphs_;
  size_t step_ = 1;
};

// A variable tensor is kept apart unless the offline plan places it, and a handle lies in its kernel's own data.
bool is_planned(const Tensor& tensor, bool has_offset) {
  const bool is_handle = tensor.producer() != nullptr && tensor.producer()->op == Op::VAR_HANDLE;
  return !tensor.is_retired() && tensor.data.empty() && !is_handle && (has_offset || !tensor.is_variable) &&
         tensor_bytes(tensor) > 0;
}

}  // namespace

// The entry is a version, a subgraph index that is not read, a count, and that many offsets, all of 32 bits.
OfflinePlan::OfflinePlan(const Model& model) {
  constexpr size_t header = 3;
  const auto entry =
      std::ranges::find(model.metadata.rbegin(), model.metadata.rend(), "OfflineMemoryAllocation", &Metadata::name);
  if (entry == model.metadata.rend()) return;
  const size_t words = entry->data.size() / sizeof(int32_t);
  const auto word = [&](size_t index) {
    return index < words ? static_cast<int32_t>(load_integer(DType::INT32, entry->data.data(), index)) : 0;
  };
  size_t count = 0;
  for (const Graph& graph : model.subgraphs) {
    std::vector<int32_t>& offsets = offsets_.emplace_back();
    for (const Tensor& tensor : graph.tensors()) {
      offsets.push_back(tensor.is_retired() ? -1 : word(header + count++));
      require(offsets.back() >= -1, "it puts ", in_quotes(tensor.name), " at offset ", offsets.back());
    }
  }
  require(words >= header + count && std::cmp_equal(word(header - 1), count), "it does not list the model's ",
          count_of(count, "tensor"));
}

std::optional<size_t> OfflinePlan::offset_of(size_t subgraph, const Tensor& tensor) const {
  if (offsets_.empty() || offsets_[subgraph][tensor.id()] < 0) return std::nullopt;
  return offsets_[subgraph][tensor.id()];
}

std::vector<ArenaBuffer> live_buffers(const Model& model, const OfflinePlan& offline) {
  const Liveness liveness(model);
  std::vector<ArenaBuffer> buffers;
  for (size_t i = 0; i < model.subgraphs.size(); ++i)
    for (const Tensor& tensor : model.subgraphs[i].tensors())
      if (const auto offset = offline.offset_of(i, tensor); is_planned(tensor, offset.has_value())) {
        const auto [first, last] = liveness.of(i, tensor);
        buffers.push_back({aligned(tensor_bytes(tensor)), first, last, offset, &tensor});
      }
  for (size_t i = 0; i < model.subgraphs.size(); ++i)
    for (const Node& node : model.subgraphs[i].nodes())
      for (const size_t bytes : kernel_memory(node).scratch) {
        const auto [first, last] = liveness.of(i, node);
        buffers.push_back({.bytes = aligned(bytes), .first = first, .last = last, .scratch_of = &node});
      }
  return buffers;
}

}  // namespace opfit::targets::micro
