#include "runtime/instruction.hpp"

#include <algorithm>

#include "ops/device_rounding.hpp"
#include "ops/operators.hpp"
#include "runtime/program.hpp"

namespace opfit::runtime {

void Slot::bind_constant(MemoryBudget& budget) {
  const Bytes& stored = tensor->data;
  is_constant = true;
  bytes = const_cast<std::byte*>(stored.data());
  const size_t natural = std::clamp(bit_width(dtype()) / 8, 1, 8);
  const bool has_bad_bools =
      dtype() == DType::BOOL && std::ranges::any_of(stored.span(), [](std::byte b) { return b > std::byte{1}; });
  if (!stored.empty() && reinterpret_cast<uintptr_t>(bytes) % natural == 0 && !has_bad_bools) return;
  bytes = own.reserve(stored.size(), budget);
  std::ranges::transform(stored.span(), bytes,
                         [&](std::byte b) { return has_bad_bools ? std::min(b, std::byte{1}) : b; });
}

void Slot::round_to_float16(MemoryBudget& budget) {
  if (dtype() != DType::FLOAT32 || !is_used) return;
  std::span<const float> values(data<float>(), size());
  if (tensor->is_constant()) {
    values = values.first(tensor->is_plain_constant() ? size() : 0);
    if (!values.empty() && bytes == tensor->data.data()) allocate(budget);
  }
  std::ranges::transform(values, data<float>(), [](float value) { return static_cast<float>(Float16(value)); });
}

Instruction::Instruction(Context& context, Stage stage)
    : context_(context), stage_(std::move(stage)), definition_(*ops::find_definition(call_.node)) {}

bool Instruction::is_constant() const {
  if (definition_.kind == ops::OperatorKind::stateful) return false;
  return std::ranges::all_of(call_.inputs, [&](ops::Operand* input) {
    if (input == nullptr) return true;
    return definition_.kind == ops::OperatorKind::shape_only ? !slot_of(input).is_dynamic : input->is_constant;
  });
}

bool Instruction::has_static_shapes() const {
  const auto is_dynamic = [](ops::Operand* input) { return input != nullptr && slot_of(input).is_dynamic; };
  const auto is_computed = [&](In name) { return call_.optional_in(name) != nullptr && !call_.in(name).is_constant; };
  return definition_.infer != nullptr && std::ranges::none_of(call_.inputs, is_dynamic) &&
         std::ranges::none_of(definition_.shape_operands, is_computed);
}

bool Instruction::is_alias() const {
  return definition_.aliasing == ops::Aliasing::view && !call_.in().is_constant && !call_.in().tensor->is_variable;
}

void Instruction::infer() {
  if (definition_.infer == nullptr || stage_.prepare) return;
  const ops::Shapes shapes = definition_.infer(call_);
  ops::check_inferred(shapes, call_.outputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) set_shape(call_.out(i), shapes[i]);
}

void Instruction::plan() {
  step_ = nullptr;
  scratch_.clear();
  held_.release();
  infer();
  count_operand_visits();
  context_.work.require_room(work_);
  step_ = stage_.prepare ? stage_.prepare(call_, *this) : prepare();
  context_.work.require_room(work_);
}

void Instruction::try_to_append(std::unique_ptr<Instruction>& next) {
  constexpr size_t max_followers = 16;
  if ((!epilogue_ && !part_) || is_dynamic() || followers_.size() == max_followers) return;
  const ops::Operand& result = whole_call().out();
  const ops::Call& call = next->call();
  const bool continues = next->is_alias() ? &call.in() == &result
                                          : next->part_ && std::ranges::count(call.inputs, &result) > 0 &&
                                                call.out().size() == result.size();
  if (!continues || result.tensor->is_variable || call.out().tensor->is_variable) return;

  whole_call_.emplace(call_).outputs = call.outputs;
  work_ += next->work_;
  const bool computes = !next->is_alias();
  followers_.push_back(std::move(next));
  if (!computes) return;
  kernel_ += cat(" + ", call.node.op_name());
  epilogue_ = {result.size(), [this](size_t first, size_t count) { run_followers(first, count); }};
  if (part_) step_ = [this] { epilogue_->run_on_all(context_.threads); };
}

bool Instruction::writes(const ops::Operand& operand) const {
  return std::ranges::count(call_.outputs, &operand) > 0 ||
         std::ranges::any_of(followers_, [&](const auto& follower) { return follower->writes(operand); });
}

void Instruction::run_followers(size_t first, size_t count) const {
  constexpr size_t piece_bytes = 16 << 10;  // it stays in the first-level cache from one follower to the next
  const size_t piece = piece_bytes / element_size(call_.out().dtype());
  for (const size_t end = first + count; first < end; first += piece) {
    if (part_) part_(first, std::min(piece, end - first));
    for (const auto& follower : followers_)
      if (follower->part_) follower->part_(first, std::min(piece, end - first));
  }
}

void Instruction::count_operand_visits() {
  work_ = ops::work_per_step;
  if (definition_.kind != ops::OperatorKind::shape_only)
    for (const ops::Operand* input : call_.inputs)
      if (input != nullptr) add_work(static_cast<double>(input->size()));
  if (definition_.infer != nullptr)
    for (const ops::Operand* output : call_.outputs) add_work(static_cast<double>(output->size()));
}

ops::Step Instruction::prepare() {
  const auto is_empty = [](const ops::Operand* output) { return footprint_of(output->type) == 0; };
  if (definition_.infer != nullptr && definition_.kind != ops::OperatorKind::stateful &&
      std::ranges::all_of(call_.outputs, is_empty))
    return [] {};
  if (ops::Step step = ops::step_with_device_rounding(call_, *this)) return step;
  if (definition_.aliasing != ops::Aliasing::view) return definition_.prepare(call_, *this);
  return [&in = call_.in(), &out = call_.out(), size = call_.out().type.byte_size()] {
    if (in.bytes != out.bytes) std::copy_n(in.bytes, size, out.bytes);
  };
}

void Instruction::run_dynamically() {
  if (inputs_changed() || !step_) {
    plan();
    for (Slot& slot : scratch_) slot.allocate(context_.memory);
    if (definition_.infer != nullptr)
      for (ops::Operand* output : call_.outputs) slot_of(output).allocate(context_.memory);
  }
  run();
}

bool Instruction::inputs_changed() {
  std::string key;
  const auto append = [&](const void* data, size_t size) { key.append(static_cast<const char*>(data), size); };
  for (const ops::Operand* input : call_.inputs) {
    if (input == nullptr) continue;
    key += static_cast<char>(input->rank());
    if (input->rank() > 0) append(input->shape().data(), input->rank() * sizeof(Dim));
  }
  for (const In name : definition_.shape_operands)
    if (const ops::Operand* input = call_.optional_in(name); input != nullptr && !input->is_constant)
      append(input->bytes, input->type.byte_size());
  std::swap(key, planned_for_);
  return key != planned_for_;
}

void Instruction::set_shape(ops::Operand& output, const Shape& shape) const {
  output.type.shape = shape;
  // Checked here, before a kernel allocates buffers in proportion to the output.
  require(slot_of(&output).footprint() <= context_.memory.limit, "the output ", output.type, " is over ",
          context_.memory);
}

ops::Subroutine& Instruction::subroutine(int64_t subgraph) { return Program::of(context_, subgraph); }

const ops::Operand& Instruction::scratch(size_t bytes) {
  require(bytes <= context_.memory.limit, "its scratch memory is over ", context_.memory);
  Slot& slot = scratch_.emplace_back();
  slot.type = {DType::UINT8, {static_cast<Dim>(bytes)}};
  return slot;
}

void Instruction::resize(ops::Operand& output, const Shape& shape) {
  if (!is_dynamic()) {
    if (shape != output.shape()) fail("its result has shape ", shape, ", but was planned as ", output.shape());
    return;
  }
  ops::check_output_shape(shape);
  set_shape(output, shape);
  context_.work.spend(ops::work_per_visit * static_cast<double>(output.size()));
  slot_of(&output).allocate(context_.memory);
}

void Instruction::describe(std::string kernel, int64_t macs) {
  kernel_ = std::move(kernel);
  macs_ = macs;
  work_ += static_cast<double>(macs);
}

}  // namespace opfit::runtime
