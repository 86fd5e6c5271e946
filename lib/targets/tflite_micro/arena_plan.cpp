#include "targets/tflite_micro/arena_plan.hpp"

#include <algorithm>
#include <set>

#include "targets/tflite_micro/kernel_memory.hpp"

namespace opfit::targets::micro {
namespace {

// The sizes of the interpreter's structures.
namespace size_of {
constexpr size_t pointer = 8;
constexpr size_t allocators = 448;  // with the planner, and the records that Python's interpreter keeps
constexpr size_t options_allocator = 16;
constexpr size_t variable_table = 16;
constexpr size_t variable = 40;
constexpr size_t subgraph = 24;
constexpr size_t node = 64;
constexpr size_t eval_tensor = 24;
constexpr size_t full_tensor = 64;
constexpr size_t quantization = 24;
constexpr size_t scratch_request = 16;
constexpr size_t allocation_info = 32;
constexpr size_t planner_entry = 40;
}  // namespace size_of

// Space for this many more scratch requests is reserved while the model loads.
constexpr size_t spare_requests = 12;

size_t zero_points_bytes(const Tensor& tensor) { return sizeof(int32_t) * (1 + tensor.quant().scales.size()); }

// Repeats the interpreter's allocations, other than the planned buffers, in its order.
class Loading {
 public:
  Loading(const Model& model, const OfflinePlan& offline, size_t planned_buffers) : model_(model) {
    for (const Graph& graph : model.subgraphs)
      for (const Node& node : graph.nodes()) kernels_.emplace_back(&node, kernel_memory(node));
    create_interpreter();
    prepare_kernels();
    plan_buffers(offline, planned_buffers);
    expose(model.subgraphs.front().inputs());
    expose(model.subgraphs.front().outputs());
  }

  size_t persistent_bytes() const { return kept_; }
  size_t peak_bytes() const { return peak_; }

 private:
  void keep(size_t bytes, size_t alignment = arena_alignment) {
    if (bytes > 0) kept_ = aligned(kept_ + bytes, alignment);
  }

  size_t requests_bytes() const { return size_of::scratch_request * (requests_ + spare_requests); }

  void create_interpreter() {
    keep(size_of::allocators);
    std::set<std::string> variables;
    for (const auto& [node, memory] : kernels_)
      if (node->op == Op::VAR_HANDLE) variables.insert(variable_name(*node));
    if (!variables.empty()) keep(size_of::variable_table + aligned(size_of::variable * variables.size()));
    keep(size_of::options_allocator + size_of::subgraph * model_.subgraphs.size(), size_of::pointer);
    for (const Graph& graph : model_.subgraphs)
      tensors_ += std::ranges::count(graph.tensors(), false, &Tensor::is_retired);
    keep(size_of::eval_tensor * tensors_ + size_of::node * kernels_.size(), size_of::pointer);
    for (const auto& [node, memory] : kernels_) keep(memory.options, memory.options_alignment);
    for (const auto& [node, memory] : kernels_) keep(memory.state);
  }

  void prepare_kernels() {
    std::set<std::string> assigned;
    for (const auto& [node, memory] : kernels_) {
      for (const size_t bytes : memory.persistent) keep(bytes);
      if (node->op == Op::ASSIGN_VARIABLE) {
        const Node* handle = node->input(In::resource)->producer();
        if (handle == nullptr || handle->op != Op::VAR_HANDLE || assigned.insert(variable_name(*handle)).second)
          keep(tensor_bytes(*node->input(In::value)));
      }
      size_t temporary = requests_bytes();
      for (const Tensor* tensor : memory.inspected) {
        temporary = aligned(temporary, size_of::pointer) + size_of::full_tensor;
        if (!tensor->quant().empty()) temporary += size_of::quantization + zero_points_bytes(*tensor);
      }
      peak_ = std::max(peak_, kept_ + temporary);
      requests_ += memory.scratch.size();
    }
  }

  void plan_buffers(const OfflinePlan& offline, size_t planned_buffers) {
    keep(size_of::pointer * requests_, size_of::pointer);
    for (size_t i = 0; i < model_.subgraphs.size(); ++i)
      for (const Tensor& tensor : model_.subgraphs[i].tensors())
        if (tensor.is_variable && !tensor.is_retired() && !offline.offset_of(i, tensor)) keep(tensor_bytes(tensor));
    const size_t lifetimes = requests_bytes() + size_of::pointer * model_.subgraphs.size() +
                             size_of::allocation_info * (tensors_ + requests_);
    peak_ = std::max(peak_, aligned(lifetimes) + size_of::planner_entry * planned_buffers + aligned(kept_));
  }

  // The application sees each input and output as a full TfLiteTensor.
  void expose(const Tensors& ports) {
    kept_ = aligned(kept_ + size_of::pointer * ports.size());  // even an empty list is aligned
    for (const Tensor* port : ports) {
      keep(size_of::full_tensor, size_of::pointer);
      if (!port->quant().empty()) keep(size_of::quantization + zero_points_bytes(*port), sizeof(int32_t));
    }
  }

  static std::string variable_name(const Node& handle) {
    return cat(handle.options[opt::container], "/", handle.options[opt::shared_name]);
  }

  const Model& model_;
  std::vector<std::pair<const Node*, KernelMemory>> kernels_;
  size_t tensors_ = 0;
  size_t requests_ = 0;
  size_t kept_ = 0;
  size_t peak_ = 0;
};

}  // namespace

size_t ArenaPlan::bytes() const { return aligned(std::max(layout.bytes + persistent_bytes, loading_bytes)); }

ArenaPlan plan_arena(const Model& model) {
  const OfflinePlan offline(model);
  ArenaPlan plan{.buffers = live_buffers(model, offline)};
  plan.layout = place_greedily(plan.buffers);
  const Loading loading(model, offline, plan.buffers.size());
  plan.persistent_bytes = loading.persistent_bytes();
  plan.loading_bytes = loading.peak_bytes();
  return plan;
}

}  // namespace opfit::targets::micro
