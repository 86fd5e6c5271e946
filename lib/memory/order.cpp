#include "memory/order.hpp"

#include <algorithm>
#include <bitset>
#include <unordered_map>

#include "base/interrupt.hpp"
#include "ops/operators.hpp"

namespace opfit::memory {
namespace {

constexpr size_t reach = 128;
constexpr size_t beam_width = 48;

// The nodes that have run: all before `first`, and some of the next.
struct Progress {
  size_t first = 0;
  std::bitset<reach> ahead;

  bool has(size_t node) const { return node < first || (node < first + reach && ahead[node - first]); }

  Progress with(size_t node) const {
    Progress next = *this;
    for (next.ahead.set(node - first); next.ahead[0]; next.ahead >>= 1) ++next.first;
    return next;
  }
};

struct Path {
  Progress done;
  size_t live = 0;
  double cost = 0;  // a high power of the live bytes, summed, so that every peak counts and the highest most
  size_t parent = 0;
  size_t node = 0;
};

// A beam search over the sets of nodes that have run.
class OrderSearch {
 public:
  OrderSearch(const Graph& graph, const ArenaRules& rules) : readers_(graph.tensors().size()) {
    std::unordered_map<const Node*, size_t> positions;
    std::optional<size_t> last_with_effects;
    for (const Node& node : graph.nodes()) {
      const size_t at = positions[&node] = tasks_.size();
      Task& task = tasks_.emplace_back();
      bool has_effects = ops::may_have_effects(node);
      for (const Tensor* input : node.inputs()) {
        if (input == nullptr || input->is_constant()) continue;
        has_effects |= input->is_variable;
        std::vector<size_t>& readers = readers_[input->id()];
        if (!readers.empty() && readers.back() == at) continue;
        readers.push_back(at);
        if (input->producer() != nullptr) task.after.push_back(positions.at(input->producer()));
        if (!input->is_exposed()) task.frees.emplace_back(input->id(), rules.tensor_bytes(*input));
      }
      for (const Tensor* output : node.outputs()) task.writes += rules.tensor_bytes(*output);
      if (has_effects && last_with_effects) task.after.push_back(*last_with_effects);
      if (has_effects) last_with_effects = at;
      const Sharing sharing = rules.shares != nullptr && rules.shares(node) ? sharing_of(node).sharing : Sharing::none;
      task.reuses = sharing != Sharing::none;
    }
    for (const Tensor* input : graph.inputs()) input_bytes_ += rules.tensor_bytes(*input);
  }

  std::vector<size_t> best_order() const {
    std::vector<std::vector<Path>> beams{{{.live = input_bytes_}}};
    while (beams.size() <= tasks_.size()) beams.push_back(extended(beams.back()));
    std::vector<size_t> order(tasks_.size());
    for (size_t count = tasks_.size(), path = 0; count > 0; path = beams[count--][path].parent)
      order[count - 1] = beams[count][path].node;
    return order;
  }

 private:
  struct Task {
    std::vector<size_t> after;
    std::vector<std::pair<size_t, size_t>> frees;  // tensors and their bytes, if it is the last to read them
    size_t writes = 0;
    bool reuses = false;
  };

  std::vector<Path> extended(const std::vector<Path>& beam) const {
    allow_interrupt();
    std::vector<Path> paths;
    for (size_t i = 0; i < beam.size(); ++i) {
      const Progress& done = beam[i].done;
      for (size_t node = done.first; node < std::min(done.first + reach, tasks_.size()); ++node)
        if (!done.has(node) && std::ranges::all_of(tasks_[node].after, [&](size_t other) { return done.has(other); }))
          paths.push_back(extended(beam[i], i, node));
    }
    // What is still live will count again, so it is part of a path's promise.
    std::ranges::stable_sort(paths, {}, [](const Path& path) { return path.cost + 2 * weight_of(path.live); });
    std::vector<Path> best;
    for (size_t i = 0; i < paths.size() && best.size() < beam_width; ++i)
      if (std::ranges::none_of(best, [&](const Path& other) {
            return other.done.first == paths[i].done.first && other.done.ahead == paths[i].done.ahead;
          }))
        best.push_back(paths[i]);
    return best;
  }

  Path extended(const Path& path, size_t index, size_t node) const {
    const Task& task = tasks_[node];
    const Progress done = path.done.with(node);
    size_t freed = 0;
    for (const auto& [tensor, bytes] : task.frees)
      if (std::all_of(readers_[tensor].rbegin(), readers_[tensor].rend(), [&](size_t i) { return done.has(i); }))
        freed += bytes;
    const size_t during = path.live + task.writes - (task.reuses ? std::min(freed, task.writes) : 0);
    return {done, path.live + task.writes - freed, path.cost + weight_of(during), index, node};
  }

  static double weight_of(size_t bytes) {
    const double square = static_cast<double>(bytes) * static_cast<double>(bytes);
    return square * square * square;
  }

  std::vector<Task> tasks_;
  std::vector<std::vector<size_t>> readers_;  // by tensor
  size_t input_bytes_ = 0;
};

}  // namespace

std::vector<size_t> frugal_order(const Graph& graph, const ArenaRules& rules) {
  return OrderSearch(graph, rules).best_order();
}

void reorder(Graph& graph, const std::vector<size_t>& order) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  for (const size_t i : order) graph.move_to_end(nodes[i]);
}

}  // namespace opfit::memory
