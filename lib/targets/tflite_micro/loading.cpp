#include "targets/tflite_micro/loading.hpp"

#include <algorithm>
#include <set>

#include "ops/control/variables.hpp"

namespace opfit::targets::micro {
namespace {

// Of the interpreter's structures.
struct Sizes {
  size_t pointer;
  size_t allocators;  // with the planner
  size_t options_allocator;
  size_t variable_table;
  size_t variable;
  size_t subgraph;
  size_t node;
  size_t eval_tensor;
  size_t full_tensor;
  size_t quantization;
  size_t allocation_info;
  size_t scratch_request = 16;
  size_t planner_entry = 40;
};

// Those for 64 bits are of Python's interpreter, which also records its allocations. The others are for 32-bit ARM.
constexpr Sizes sizes_64{8, 448, 16, 16, 40, 24, node_record_bytes, tensor_record_bytes, 64, 24, 32};
constexpr Sizes sizes_32{4, 128, 8, 16, 20, 8, 32, 12, 40, 12, 24, 12};

// Space for this many more scratch requests is reserved while the model loads.
constexpr size_t spare_requests = 12;

size_t zero_points_bytes(const Tensor& tensor) { return sizeof(int32_t) * (1 + tensor.quant().scales.size()); }

// Repeats the interpreter's allocations, other than the planned buffers, in its order.
class Loading {
 public:
  Loading(const Model& model, const TensorOffsets& offline, size_t planned_buffers, Width width)
      : model_(model), size_(width == Width::bits_64 ? sizes_64 : sizes_32) {
    for (const Graph& graph : model.subgraphs)
      for (const Node& node : graph.nodes()) kernels_.emplace_back(&node, kernel_memory(node, width));
    create_interpreter();
    prepare_kernels();
    plan_buffers(offline, planned_buffers);
    expose(model.subgraphs.front().inputs());
    expose(model.subgraphs.front().outputs());
  }

  LoadingBytes bytes() const { return {kept_, peak_}; }

 private:
  void keep(size_t bytes, size_t alignment = arena_alignment) {
    if (bytes > 0) kept_ = aligned(kept_ + bytes, alignment);
  }

  size_t requests_bytes() const { return size_.scratch_request * (requests_ + spare_requests); }

  void create_interpreter() {
    keep(size_.allocators);
    std::set<std::string> variables;
    for (const auto& [node, memory] : kernels_)
      if (node->op == Op::VAR_HANDLE) variables.insert(ops::variable_key(*node));
    if (!variables.empty()) keep(size_.variable_table + aligned(size_.variable * variables.size()));
    keep(size_.options_allocator + size_.subgraph * model_.subgraphs.size(), size_.pointer);
    for (const Graph& graph : model_.subgraphs)
      tensors_ += std::ranges::count(graph.tensors(), false, &Tensor::is_retired);
    keep(size_.eval_tensor * tensors_ + size_.node * kernels_.size(), size_.pointer);
    for (const auto& [node, memory] : kernels_) keep(memory.options, memory.options_alignment);
    for (const auto& [node, memory] : kernels_) keep(memory.state);
  }

  void prepare_kernels() {
    std::set<std::string> assigned;
    for (const auto& [node, memory] : kernels_) {
      for (const size_t bytes : memory.persistent) keep(bytes);
      if (node->op == Op::ASSIGN_VARIABLE) {
        const Node* handle = node->input(In::resource)->producer();
        if (handle == nullptr || handle->op != Op::VAR_HANDLE || assigned.insert(ops::variable_key(*handle)).second)
          keep(tensor_bytes(*node->input(In::value)));
      }
      size_t temporary = requests_bytes();
      for (const Tensor* tensor : memory.inspected) {
        temporary = aligned(temporary, size_.pointer) + size_.full_tensor;
        if (!tensor->quant().empty()) temporary += size_.quantization + zero_points_bytes(*tensor);
      }
      peak_ = std::max(peak_, kept_ + temporary);
      requests_ += memory.scratch.size();
    }
  }

  void plan_buffers(const TensorOffsets& offline, size_t planned_buffers) {
    keep(size_.pointer * requests_, size_.pointer);
    for (const Graph& graph : model_.subgraphs)
      for (const Tensor& tensor : graph.tensors())
        if (tensor.is_variable && !tensor.is_retired() && !offline.contains(&tensor)) keep(tensor_bytes(tensor));
    const size_t lifetimes =
        requests_bytes() + size_.pointer * model_.subgraphs.size() + size_.allocation_info * (tensors_ + requests_);
    peak_ = std::max(peak_, aligned(lifetimes) + size_.planner_entry * planned_buffers + aligned(kept_));
  }

  // The application sees each input and output as a full TfLiteTensor.
  void expose(const Tensors& ports) {
    kept_ = aligned(kept_ + size_.pointer * ports.size());  // even an empty list is aligned
    for (const Tensor* port : ports) {
      keep(size_.full_tensor, size_.pointer);
      if (!port->quant().empty()) keep(size_.quantization + zero_points_bytes(*port), sizeof(int32_t));
    }
  }

  const Model& model_;
  const Sizes& size_;
  std::vector<std::pair<const Node*, KernelMemory>> kernels_;
  size_t tensors_ = 0;
  size_t requests_ = 0;
  size_t kept_ = 0;
  size_t peak_ = 0;
};

}  // namespace

LoadingBytes loading_bytes(const Model& model, const TensorOffsets& offline, size_t planned_buffers, Width width) {
  return Loading(model, offline, planned_buffers, width).bytes();
}

}  // namespace opfit::targets::micro
