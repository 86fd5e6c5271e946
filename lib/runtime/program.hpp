#pragma once

#include "runtime/instruction.hpp"
#include "runtime/observer.hpp"

namespace opfit::runtime {

// One subgraph, planned for the shapes of its latest inputs.
//
// Planning takes the nodes in order. A node with constant results is computed at once. A node with static shapes is
// prepared, and its outputs go in the arena. The rest are dynamic: they are prepared as the graph runs.
class Program final : public ops::Subroutine {
 public:
  // The context's program for that subgraph.
  static Program& of(Context& context, int64_t subgraph);
  Program(Context& context, const Graph& graph) : context_(context), graph_(graph) {}

  // Copies the arguments in, planning first if their shapes are new.
  void set_inputs(std::span<const ops::Operand* const> arguments);
  void run(const Observer& observer = {});
  std::span<const ops::Operand* const> outputs() const { return outputs_; }
  size_t arena_size() const { return arena_.capacity(); }

  const Graph& graph() const override { return graph_; }
  std::span<const ops::Operand* const> call(std::span<const ops::Operand* const> arguments) override;

 private:
  struct Planned {
    std::unique_ptr<Instruction> instruction;
    bool is_dynamic;
  };

  void plan(const std::vector<Shape>& input_shapes);
  void bind_source(Slot& slot);
  void apply_rounding(Slot& slot) {
    if (context_.rounds_to_float16) slot.round_to_float16(context_.memory);
  }
  ops::Call call_of(const Node& node);
  void plan_node(const Node& node);
  void fuse_kernels();
  void place_in_arena();

  Context& context_;
  const Graph& graph_;
  std::optional<std::vector<Shape>> planned_for_;
  std::vector<Slot> slots_;      // by tensor id
  std::list<Node> fused_nodes_;  // copies with a fused activation
  std::set<const Node*> fused_away_;
  std::map<const Tensor*, std::pair<ops::Operand*, ops::ImagePaddings>> unpadded_;  // by the output of a fused PAD
  std::vector<bool> may_break_ties_;                                                // by tensor id
  std::vector<ops::Call> constant_calls_;
  std::vector<Planned> steps_;
  std::vector<const ops::Operand*> outputs_;
  Buffer arena_;
  Buffer staged_arguments_;
  bool is_running_ = false;
};

}  // namespace opfit::runtime
