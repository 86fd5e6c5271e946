#pragma once

#include "runtime/instruction.hpp"
#include "runtime/observer.hpp"
#include "runtime/variable_shapes.hpp"

namespace opfit::runtime {

// One subgraph, planned for the shapes of its latest inputs.
//
// Planning takes the nodes in order. A node with constant results is computed at once. A node with static shapes is
// fused or prepared, and its outputs go in the arena. The rest are dynamic: they are prepared as the graph runs.
class Program final : public ops::Subroutine {
 public:
  // The context's program for that subgraph.
  static Program& of(Context& context, int64_t subgraph);
  Program(Context& context, const Graph& graph) : context_(context), graph_(graph), variables_(*context.model, graph) {}

  // Copies the arguments in, planning first if their shapes are new.
  void set_inputs(std::span<const ops::Operand* const> arguments);
  bool is_planned_for(std::span<const ops::Operand* const> arguments) const;
  const ops::Operand& input(size_t index) const { return slots_[graph_.inputs()[index]->id()]; }
  void run(const Observer& observer = {});
  std::span<const ops::Operand* const> outputs() const { return outputs_; }
  size_t arena_size() const { return arena_.capacity(); }

  const Graph& graph() const override { return graph_; }
  std::span<const ops::Operand* const> call(std::span<const ops::Operand* const> arguments) override;

 private:
  void plan(const std::vector<Shape>& input_shapes);
  bool reshapes_a_variable(const Stage& stage) const;
  void bind_source(Slot& slot);
  void apply_rounding(Slot& slot) {
    if (context_.rounds_to_float16) slot.round_to_float16(context_.memory);
  }
  void add_stage(const Node& node, bool may_break_ties, std::list<Stage>& stages);
  void add_step(Stage stage);
  bool updates_an_input(const Instruction& step) const;
  void place_in_arena();

  Context& context_;
  const Graph& graph_;
  VariableShapes variables_;
  std::optional<std::vector<Shape>> planned_for_;
  std::vector<Slot> slots_;  // by tensor id
  std::vector<ops::Call> constant_calls_;
  std::vector<std::unique_ptr<Instruction>> steps_;
  std::vector<const ops::Operand*> outputs_;
  Buffer arena_;
  bool is_running_ = false;
};

}  // namespace opfit::runtime
