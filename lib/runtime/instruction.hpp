#pragma once

#include <list>

#include "kernels/convolution/interface.hpp"
#include "ops/definition.hpp"
#include "ops/footprint.hpp"
#include "runtime/context.hpp"
#include "runtime/fusion.hpp"

namespace opfit::runtime {

using ops::footprint_of;

// An operand and, unless it lies in the arena or the model file, its memory.
struct Slot : ops::Operand {
  Buffer own;
  bool is_dynamic = false;  // its shape is known only while the graph runs

  size_t footprint() const { return footprint_of(type); }
  void allocate(MemoryBudget& budget) { bytes = own.reserve(footprint(), budget); }
  // Points at a constant's data, or at a copy where that is misaligned.
  void bind_constant(MemoryBudget& budget);
  // Gives each float32 element the nearest value that float16 has. A constant is copied first.
  void round_to_float16(MemoryBudget& budget);
};

inline Slot& slot_of(ops::Operand* operand) { return static_cast<Slot&>(*operand); }

// One node, which it infers, prepares and runs. All its operands are Slots.
class Instruction final : public ops::Planner {
 public:
  Instruction(Context& context, Stage stage);

  const ops::Call& call() const { return call_; }
  bool is_dynamic() const { return stage_.is_dynamic; }
  const ops::Definition& definition() const { return definition_; }
  const std::string& kernel() const { return kernel_; }
  int64_t macs() const { return macs_; }
  double work() const { return work_; }
  std::list<Slot>& scratch_slots() { return scratch_; }

  // Whether the outputs can be computed while planning (constant folding).
  bool is_constant() const;
  // Whether the outputs' shapes are known while planning.
  bool has_static_shapes() const;
  // Whether the output can simply be the first input's memory.
  bool is_alias() const;

  // Sets the outputs' shapes.
  void infer();
  // Infers and prepares once, leaving the caller to place the outputs and the scratch space.
  void plan();

  // After `plan`: whether it is elementwise, and right when its output replaces an input.
  bool runs_in_parts() const { return part_ != nullptr; }
  // After `plan`: takes over the instruction that runs next, if that can work on this one's results as they come.
  void try_to_append(std::unique_ptr<Instruction>& next);
  const std::vector<std::unique_ptr<Instruction>>& followers() const { return followers_; }
  bool writes(const ops::Operand& operand) const;
  bool is_only_reader_of(const ops::Operand& operand) const {
    return !operand.tensor->is_exposed() && operand.tensor->uses().size() == stage_.uses_of_input;
  }
  // What observers are told. It has the last follower's output.
  const ops::Call& whole_call() const { return whole_call_ ? *whole_call_ : call_; }

  void run() {
    context_.work.spend(work_);
    step_();
  }
  // Plans again if shapes or shape operands have changed, gives the outputs memory of their own, and runs.
  void run_dynamically();

  const ops::RunSettings& settings() const override { return context_.settings; }
  kernels::ThreadPool& threads() override { return context_.threads; }
  ops::ModelState& state() override { return context_.state; }
  ops::Subroutine& subroutine(int64_t subgraph) override;
  const ops::Operand& scratch(size_t bytes) override;
  void hold(size_t bytes) override { held_.add(bytes, context_.memory); }
  void add_work(double visits) override { work_ += ops::work_per_visit * visits; }
  void resize(ops::Operand& output, const Shape& shape) override;
  void offer_parts(ops::Part part) override { part_ = std::move(part); }
  const kernels::Epilogue& take_epilogue() override { return epilogue_.emplace(); }
  void describe(std::string kernel, int64_t macs) override;

 private:
  void set_shape(ops::Operand& output, const Shape& shape) const;
  void count_operand_visits();
  ops::Step prepare();
  bool inputs_changed();
  void run_followers(size_t first, size_t count) const;

  Context& context_;
  Stage stage_;
  ops::Call& call_ = stage_.call;
  const ops::Definition& definition_;
  ops::Step step_;
  ops::Part part_;
  std::optional<kernels::Epilogue> epilogue_;
  std::vector<std::unique_ptr<Instruction>> followers_;
  std::optional<ops::Call> whole_call_;
  std::list<Slot> scratch_;
  std::string planned_for_;
  std::string kernel_;
  int64_t macs_ = 0;
  double work_ = 0;
  Reservation held_;
};

}  // namespace opfit::runtime
