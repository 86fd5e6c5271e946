#include "runtime/program.hpp"

#include <algorithm>
#include <utility>

#include "base/interrupt.hpp"
#include "memory/plan.hpp"
#include "runtime/fusion.hpp"

namespace opfit::runtime {
namespace {

constexpr int deepest_nesting = 64;

template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

}  // namespace

Program& Program::of(Context& context, int64_t subgraph) {
  require(context.model != nullptr && subgraph >= 0 && subgraph < std::ssize(context.model->subgraphs), "subgraph ",
          subgraph, " does not exist");
  auto& program = context.programs[subgraph];
  if (!program) program = std::make_unique<Program>(context, context.model->subgraphs[subgraph]);
  return static_cast<Program&>(*program);
}

bool Program::is_planned_for(std::span<const ops::Operand* const> arguments) const {
  return planned_for_ && std::ranges::equal(arguments, *planned_for_, {}, &ops::Operand::shape);
}

void Program::set_inputs(std::span<const ops::Operand* const> arguments) {
  const Tensors& inputs = graph_.inputs();
  if (arguments.size() != inputs.size())
    fail("the graph takes ", count_of(inputs.size(), "input"), " but was given ", arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (arguments[i]->dtype() != inputs[i]->dtype())
      fail("input ", in_quotes(inputs[i]->name), " takes ", inputs[i]->dtype(), " but was given ",
           arguments[i]->dtype());
  }

  if (!is_planned_for(arguments)) {
    std::vector<Shape> shapes;
    for (const ops::Operand* argument : arguments) shapes.push_back(argument->shape());
    plan(shapes);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Slot& slot = slots_[inputs[i]->id()];
    if (slot.bytes != arguments[i]->bytes) std::copy_n(arguments[i]->bytes, slot.footprint(), slot.bytes);
    apply_rounding(slot);
  }
}

void Program::run(const Observer& observer) {
  require(planned_for_.has_value(), "the inputs have not been set");
  const ScopedValue running(is_running_, true);
  if (observer)
    for (const ops::Call& call : constant_calls_) observer({call, "", 0, true});
  for (const auto& step : steps_) {
    allow_interrupt();
    Instruction& instruction = *step;
    within([&] { return instruction.call().node.label(); },
           [&] { instruction.is_dynamic() ? instruction.run_dynamically() : instruction.run(); });
    for (ops::Operand* output : instruction.call().outputs) apply_rounding(slot_of(output));
    if (observer) observer({instruction.whole_call(), instruction.kernel(), instruction.macs()});
  }
}

std::span<const ops::Operand* const> Program::call(std::span<const ops::Operand* const> arguments) {
  require(!is_running_, "a subgraph calls itself");
  require(context_.depth < deepest_nesting, "subgraphs nest deeper than the limit of ", deepest_nesting);
  require(++context_.calls <= context_.settings.loop_limit, "the run is over the loop limit of ",
          context_.settings.loop_limit, " subgraph calls (--loop-limit)");
  context_.work.spend(ops::work_per_step);
  const ScopedValue depth(context_.depth, context_.depth + 1);
  if (context_.on_call) context_.on_call(graph_, arguments);
  set_inputs(arguments);
  run();
  return outputs_;
}

void Program::plan(const std::vector<Shape>& input_shapes) {
  planned_for_.reset();
  constant_calls_.clear();
  steps_.clear();
  outputs_.clear();
  slots_ = std::vector<Slot>(graph_.tensors().size());
  for (const Tensor& tensor : graph_.tensors()) {
    Slot& slot = slots_[tensor.id()];
    slot.type = tensor.type;
    slot.tensor = &tensor;
    slot.is_used = tensor.is_used();
  }
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    Slot& slot = slots_[graph_.inputs()[i]->id()];
    slot.type.shape = input_shapes[i];
    slot.allocate(context_.memory);
  }
  for (Slot& slot : slots_)
    if (slot.is_used && slot.tensor->producer() == nullptr && !slot.tensor->is_input())
      within([&] { return cat("tensor ", in_quotes(slot.tensor->name)); }, [&] { bind_source(slot); });
  const bool is_outermost = context_.depth == 0;  // a subgraph cannot see what becomes of its outputs
  const std::vector<bool> may_break_ties =
      context_.settings.fuses && is_outermost ? tensors_without_ties(graph_) : std::vector<bool>(slots_.size());
  std::list<Stage> stages;
  for (const Node& node : graph_.nodes())
    within([&] { return node.label(); },
           [&] { add_stage(node, !node.outputs().empty() && may_break_ties[node.outputs().back()->id()], stages); });
  if (std::ranges::any_of(stages, [&](const Stage& stage) { return reshapes_a_variable(stage); })) {
    variables_ = {};
    return plan(input_shapes);
  }
  if (context_.settings.fuses) fuse(stages, context_.settings.isa);
  for (const Stage& stage : stages) within([&] { return stage.call.node.label(); }, [&] { add_step(stage); });
  double work = 0;
  for (const auto& step : steps_) work += step->work();
  context_.work.require_room(work);
  place_in_arena();
  for (const Tensor* output : graph_.outputs()) outputs_.push_back(&slots_[output->id()]);
  planned_for_ = input_shapes;
}

bool Program::reshapes_a_variable(const Stage& stage) const {
  const Shape* shape = stage.call.node.op == Op::ASSIGN_VARIABLE ? variables_.of(stage.call.node) : nullptr;
  return shape != nullptr && (slot_of(stage.call.inputs[1]).is_dynamic || stage.call.in(In::value).shape() != *shape);
}

void Program::bind_source(Slot& slot) {
  const Tensor& tensor = *slot.tensor;
  if (tensor.is_constant()) {
    slot.bind_constant(context_.memory);
    return apply_rounding(slot);
  }
  require(tensor.is_variable, "it is read but never written");
  slot.allocate(context_.memory);
  const int64_t zero = tensor.dtype() == DType::INT8 ? tensor.quant().zero_point() : 0;
  std::fill_n(slot.bytes, slot.footprint(), static_cast<std::byte>(zero));
}

void Program::add_stage(const Node& node, bool may_break_ties, std::list<Stage>& stages) {
  ops::Call call{.node = node, .may_break_ties = may_break_ties};
  for (const Tensor* input : node.inputs()) call.inputs.push_back(input != nullptr ? &slots_[input->id()] : nullptr);
  for (const Tensor* output : node.outputs()) {
    if (output->is_input()) fail("it writes the graph's input ", in_quotes(output->name));
    call.outputs.push_back(&slots_[output->id()]);
  }
  Instruction instruction(context_, {.call = call, .is_dynamic = true});
  if (instruction.is_constant()) {
    instruction.run_dynamically();
    for (ops::Operand* output : call.outputs) {
      output->is_constant = true;
      apply_rounding(slot_of(output));
    }
    constant_calls_.push_back(std::move(call));
    return;
  }
  const Shape* stored = variables_.of(node);
  if (stored != nullptr && node.op == Op::READ_VARIABLE) call.out().type.shape = *stored;
  const bool is_dynamic = stored == nullptr
                              ? !instruction.has_static_shapes()
                              : std::ranges::any_of(call.inputs, [](ops::Operand* x) { return slot_of(x).is_dynamic; });
  if (!is_dynamic) instruction.infer();
  for (ops::Operand* output : call.outputs) slot_of(output).is_dynamic = is_dynamic;
  stages.push_back({std::move(call), is_dynamic});
}

void Program::add_step(Stage stage) {
  auto step = std::make_unique<Instruction>(context_, std::move(stage));
  if (!step->is_dynamic()) step->plan();
  const bool can_fuse = context_.settings.fuses && !steps_.empty() && !step->is_dynamic();
  if (can_fuse) steps_.back()->try_to_append(step);
  if (!step) return;
  // A view of something else goes first, so that it does not part the last step from its next follower.
  const bool goes_first = can_fuse && step->is_alias() && !steps_.back()->writes(step->call().in());
  steps_.insert(steps_.end() - (goes_first ? 1 : 0), std::move(step));
}

// As a KV cache is updated. Without state, another run on the same inputs writes the same values to the same place.
bool Program::updates_an_input(const Instruction& step) const {
  if (step.definition().aliasing != ops::Aliasing::update || !context_.updates_inputs) return false;
  const Tensor& cache = *step.call().in().tensor;
  return cache.is_input() && cache.uses().size() == 1 && std::ranges::count(graph_.outputs(), &cache) == 0;
}

void Program::place_in_arena() {
  memory::Schedule schedule{alignment};
  std::map<ops::Operand*, size_t> buffer_of;
  std::vector<std::pair<ops::Operand*, const ops::Operand*>> views;
  const auto read = [&](ops::Operand* operand) {
    if (const auto found = buffer_of.find(operand); found != buffer_of.end())
      schedule.steps.back().inputs.push_back(found->second);
  };
  const auto write = [&](Slot& slot) {
    schedule.steps.back().outputs.push_back(buffer_of[&slot] =
                                                schedule.add_buffer(std::max<size_t>(slot.footprint(), 1)));
  };

  for (const auto& step : steps_) {
    const ops::Call& call = step->call();
    schedule.steps.emplace_back();
    std::ranges::for_each(call.inputs, read);
    if (step->is_dynamic()) continue;

    if (step->is_alias() || updates_an_input(*step)) {
      views.emplace_back(&call.out(), &call.in());
      if (buffer_of.contains(call.inputs[0])) buffer_of[&call.out()] = buffer_of[call.inputs[0]];
    } else {
      for (ops::Operand* output : call.outputs) write(slot_of(output));
    }
    std::ranges::for_each(step->scratch_slots(), write);

    // Followers run in turns with the step, so all their operands are live at once. Each may overwrite the last result.
    ops::Operand* result = call.outputs.empty() ? nullptr : call.outputs[0];
    bool is_needed = false;
    for (const auto& follower : step->followers()) {
      ops::Operand* next = &follower->call().out();
      std::ranges::for_each(follower->call().inputs, read);
      is_needed = is_needed || !follower->is_only_reader_of(*result);
      if (follower->is_alias() || (!is_needed && footprint_of(next->type) == footprint_of(result->type))) {
        buffer_of[next] = buffer_of[result];
      } else {
        write(slot_of(next));
        is_needed = false;
      }
      result = next;
    }
    if (context_.settings.fuses && step->runs_in_parts() && step->followers().empty())
      schedule.steps.back().sharing = memory::Sharing::in_place;
  }
  schedule.steps.emplace_back();
  for (const Tensor* output : graph_.outputs()) read(&slots_[output->id()]);

  const memory::MemoryPlan plan = memory::place_greedily(memory::analyze(schedule));
  std::byte* base = arena_.reserve(plan.bytes, context_.memory);
  for (const auto& [operand, buffer] : buffer_of) operand->bytes = base + plan.offsets[buffer];
  for (const auto& [view, source] : views) view->bytes = source->bytes;
}

}  // namespace opfit::runtime
