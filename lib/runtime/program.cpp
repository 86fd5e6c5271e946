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

// A fused kernel reads its inputs later than the nodes would have, so none may be a variable. Constants of type int32
// are shapes.
bool is_fusable(const ops::Call& call) {
  const auto suits = [](const ops::Operand* operand) {
    return operand != nullptr && !operand->tensor->is_variable &&
           (operand->dtype() == DType::FLOAT32 || (operand->dtype() == DType::INT32 && operand->is_constant));
  };
  return call.outputs.size() == 1 && suits(call.outputs[0]) && call.out().size() > 0 &&
         std::ranges::all_of(call.inputs, suits);
}

}  // namespace

Program& Program::of(Context& context, int64_t subgraph) {
  require(context.model != nullptr && subgraph >= 0 && subgraph < std::ssize(context.model->subgraphs), "subgraph ",
          subgraph, " does not exist");
  auto& program = context.programs[subgraph];
  if (!program) program = std::make_unique<Program>(context, context.model->subgraphs[subgraph]);
  return static_cast<Program&>(*program);
}

void Program::set_inputs(std::span<const ops::Operand* const> arguments) {
  const Tensors& inputs = graph_.inputs();
  if (arguments.size() != inputs.size())
    fail("the graph takes ", count_of(inputs.size(), "input"), " but was given ", arguments.size());
  bool same_shapes = planned_for_.has_value();
  size_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (arguments[i]->dtype() != inputs[i]->dtype())
      fail("input ", in_quotes(inputs[i]->name), " takes ", inputs[i]->dtype(), " but was given ",
           arguments[i]->dtype());
    same_shapes = same_shapes && arguments[i]->shape() == (*planned_for_)[i];
    total += footprint_of(arguments[i]->type);
  }

  // The arguments may be this program's own outputs, which the copy or a new plan would overwrite.
  std::byte* const staged = staged_arguments_.reserve(total, context_.memory);
  std::byte* next = staged;
  for (const ops::Operand* argument : arguments)
    next = std::copy_n(argument->bytes, footprint_of(argument->type), next);
  if (!same_shapes) {
    std::vector<Shape> shapes;
    for (const ops::Operand* argument : arguments) shapes.push_back(argument->shape());
    plan(shapes);
  }
  next = staged;
  for (const Tensor* input : inputs) {
    Slot& slot = slots_[input->id()];
    std::copy_n(next, slot.footprint(), slot.bytes);
    apply_rounding(slot);
    next += slot.footprint();
  }
}

void Program::run(const Observer& observer) {
  require(planned_for_.has_value(), "the inputs have not been set");
  const ScopedValue running(is_running_, true);
  if (observer)
    for (const ops::Call& call : constant_calls_) observer({call, "", 0, true});
  for (const Planned& step : steps_) {
    allow_interrupt();
    Instruction& instruction = *step.instruction;
    within([&] { return instruction.call().node.label(); },
           [&] { step.is_dynamic ? instruction.run_dynamically() : instruction.run(); });
    for (ops::Operand* output : instruction.call().outputs) apply_rounding(slot_of(output));
    if (observer) observer({instruction.call(), instruction.kernel(), instruction.macs()});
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
  fused_nodes_.clear();
  fused_away_.clear();
  unpadded_.clear();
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
  may_break_ties_ =
      context_.settings.fuses && is_outermost ? tensors_without_ties(graph_) : std::vector<bool>(slots_.size());
  for (const Node& node : graph_.nodes()) within([&] { return node.label(); }, [&] { plan_node(node); });
  if (context_.settings.fuses && context_.settings.isa != kernels::Isa::scalar) fuse_kernels();
  double work = 0;
  for (const Planned& step : steps_) work += step.instruction->work();
  context_.work.require_room(work);
  place_in_arena();
  for (const Tensor* output : graph_.outputs()) outputs_.push_back(&slots_[output->id()]);
  planned_for_ = input_shapes;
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

ops::Call Program::call_of(const Node& node) {
  const auto activation = context_.settings.fuses ? activation_after(node) : std::nullopt;
  if (activation) {
    fused_nodes_.emplace_back(node).options.set({opt::fused_activation_function, activation->activation});
    fused_away_.insert(activation->node);
  }
  ops::Call call{activation ? fused_nodes_.back() : node};
  for (const Tensor* input : node.inputs()) call.inputs.push_back(input != nullptr ? &slots_[input->id()] : nullptr);
  for (const Tensor* output : (activation ? *activation->node : node).outputs()) {
    if (output->is_input()) fail("it writes the graph's input ", in_quotes(output->name));
    call.outputs.push_back(&slots_[output->id()]);
    call.may_break_ties = may_break_ties_[output->id()];
  }
  if (const auto found = unpadded_.find(node.optional_input(0)); found != unpadded_.end())
    std::tie(call.inputs[0], call.paddings) = found->second;
  return call;
}

void Program::plan_node(const Node& node) {
  if (fused_away_.contains(&node)) return;
  auto instruction = std::make_unique<Instruction>(context_, call_of(node));
  const std::vector<ops::Operand*>& outputs = instruction->call().outputs;

  if (instruction->is_constant()) {
    instruction->run_dynamically();
    for (ops::Operand* output : outputs) {
      output->is_constant = true;
      apply_rounding(slot_of(output));
    }
    constant_calls_.push_back(instruction->call());
    return;
  }
  const bool is_dynamic = !instruction->has_static_shapes();
  if (!is_dynamic) instruction->plan();
  if (const auto paddings =
          context_.settings.fuses && !is_dynamic ? fusable_paddings(instruction->call()) : std::nullopt) {
    unpadded_[node.output()] = {instruction->call().inputs[0], *paddings};
    return;
  }
  for (ops::Operand* output : outputs) slot_of(output).is_dynamic = is_dynamic;
  steps_.push_back({std::move(instruction), is_dynamic});
}

void Program::fuse_kernels() {
  std::vector<const ops::Call*> writers(slots_.size());
  const PrivateWriter writer = [&](const ops::Operand& operand) {
    const Tensor& tensor = *operand.tensor;
    return !tensor.is_exposed() && tensor.uses().size() == 1 ? writers[tensor.id()] : nullptr;
  };
  std::set<const ops::Call*> absorbed;
  for (const Planned& step : steps_) {
    const ops::Call& call = step.instruction->call();
    if (step.is_dynamic || !is_fusable(call)) continue;
    std::optional<FusedKernel> fused = fuse_swish(call, writer);
    if (!fused) fused = fuse_attention(call, writer);
    if (fused) {
      absorbed.insert(fused->absorbed.begin(), fused->absorbed.end());
      step.instruction->replace_kernel(*fused);
    } else {
      writers[call.out().tensor->id()] = &call;
    }
  }
  std::erase_if(steps_, [&](const Planned& step) { return absorbed.contains(&step.instruction->call()); });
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

  for (const Planned& step : steps_) {
    const ops::Call& call = step.instruction->call();
    schedule.steps.emplace_back();
    std::ranges::for_each(call.inputs, read);
    if (step.is_dynamic) continue;
    if (step.instruction->is_alias()) {
      views.emplace_back(&call.out(), &call.in());
      if (buffer_of.contains(call.inputs[0])) buffer_of[&call.out()] = buffer_of[call.inputs[0]];
    } else {
      for (ops::Operand* output : call.outputs) write(slot_of(output));
    }
    std::ranges::for_each(step.instruction->scratch_slots(), write);
  }
  schedule.steps.emplace_back();
  for (const Tensor* output : graph_.outputs()) read(&slots_[output->id()]);

  const memory::MemoryPlan plan = memory::place_greedily(memory::analyze(schedule));
  std::byte* base = arena_.reserve(plan.bytes, context_.memory);
  for (const auto& [operand, buffer] : buffer_of) operand->bytes = base + plan.offsets[buffer];
  for (const auto& [view, source] : views) view->bytes = source->bytes;
}

}  // namespace opfit::runtime
