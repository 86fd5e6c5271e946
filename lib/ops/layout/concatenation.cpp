#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// Scalars are concatenated as vectors of one element.
Shape joined_part(const Operand& input) { return input.rank() == 0 ? Shape{1} : input.shape(); }

int concatenation_axis(const Call& call) { return joined_part(call.in()).axis(call.options()[opt::axis]); }

Shapes infer_concatenation(const Call& call) {
  const int axis = concatenation_axis(call);
  const Shape across = joined_part(call.in()).with(axis, 0);
  Dim length = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    require_dtype(call.in(i), call.out().dtype(), "an input");
    const Shape part = joined_part(call.in(i));
    require(call.in(i).rank() == call.in().rank() && part.with(axis, 0) == across, "shapes ", call.in().shape(),
            " and ", call.in(i).shape(), " cannot be concatenated along axis ", axis);
    length = checked_add(length, part[axis]);
  }
  return {across.with(axis, length)};
}

AxisMap concatenation_axes(const Call& call) {
  return call.in().rank() == 0 ? AxisMap(1)
                               : aligned_axes(call, call.in().rank()).with(concatenation_axis(call), Link::resized);
}

// A uint8 input whose quantisation differs from the output's.
struct RescaledPart {
  const Operand* input;
  Dim start;  // within a row of the output
  Dim length;
  std::array<uint8_t, 256> table;
};

std::array<uint8_t, 256> rescaling_table(const Type& from, const Type& to) {
  require_per_tensor(from, "an input");
  require_per_tensor(to, "the output");
  const float scale = from.quant.scale() * (1 / to.quant.scale());
  const float bias = static_cast<float>(-from.quant.zero_point()) * scale;
  require(std::isfinite(scale * 255), "an input's scale is too far from the output's");
  std::array<uint8_t, 256> table{};
  for (size_t value = 0; value < table.size(); ++value) {
    const float steps = std::round(static_cast<float>(value) * scale + bias);
    table[value] = static_cast<uint8_t>(std::clamp(steps + static_cast<float>(to.quant.zero_point()), 0.F, 255.F));
  }
  return table;
}

Step prepare_concatenation(const Call& call, Planner& planner) {
  require(call.options().activation() == Activation::NONE, "a fused activation is not supported, here or in LiteRT");
  const Operand& out = call.out();
  const int axis = concatenation_axis(call);
  const Dim rows = out.shape().elements(0, axis);
  const Dim row_length = out.shape().elements(axis, out.rank());
  CopyPlan copies(out.dtype(), planner);
  std::vector<RescaledPart> rescaled;
  Dim start = 0;
  for (const Operand* input : call.inputs) {
    const Dim length = input->shape().elements() / rows;
    if (out.dtype() == INT8) require_same_quantization(*input, out);
    if (out.dtype() == UINT8 && input->quant() != out.quant())
      rescaled.push_back({input, start, length, rescaling_table(input->type, out.type)});
    else
      copies.copy({rows, length}, *input, {0, {length, 1}}, out, {start, {row_length, 1}});
    start += length;
  }
  return [=, &out] {
    copies();
    for (const RescaledPart& part : rescaled)
      for (Dim row = 0; row < rows; ++row) {
        const uint8_t* from = part.input->data<uint8_t>() + row * part.length;
        std::transform(from, from + part.length, out.data<uint8_t>() + row * row_length + part.start,
                       [&](uint8_t value) { return part.table[value]; });
      }
  };
}

int pack_axis(const Call& call) { return call.in().shape().with_inserted(0, 1).axis(call.options()[opt::axis]); }

Shapes infer_pack(const Call& call) {
  const auto count = static_cast<Dim>(call.inputs.size());
  const int64_t declared = call.options()[opt::values_count];
  if (declared != count) fail("values_count is ", declared, ", but it has ", count_of(count, "input"));
  for (Dim i = 0; i < count; ++i) {
    require_dtype(call.in(i), call.out().dtype(), "an input");
    require(call.in(i).shape() == call.in().shape(), "input ", i, " has shape ", call.in(i).shape(), ", expected ",
            call.in().shape());
  }
  return {call.in().shape().with_inserted(pack_axis(call), count)};
}

AxisMap pack_axes(const Call& call) { return aligned_axes(call, call.in().rank()).with_inserted(pack_axis(call)); }

Step prepare_pack(const Call& call, Planner& planner) {
  const Operand& out = call.out();
  const int axis = pack_axis(call);
  const Shape part = out.shape().with(axis, 1);
  CopyPlan copies(out.dtype(), planner);
  View place = view_of(out.shape());
  for (const Operand* input : call.inputs) {
    require_same_quantization(*input, out);
    copies.copy(part, *input, view_of(part), out, place);
    place.offset += place.strides[axis];
  }
  return copies;
}

}  // namespace

Definition concatenation() {
  return {.op = Op::CONCATENATION,
          .traits = data_movement,
          .options_table = "ConcatenationOptions",
          .inputs = {1, many},
          .types = movable_types(),
          .infer = infer_concatenation,
          .axes = {concatenation_axes, in_any_order},
          .quantization = {.gain = Gain::side_by_side},
          .prepare = prepare_concatenation,
          .type_versions = {{INT8, 2}, {INT16, 3}, {UINT32, 4}, {INT4, 5}, {FLOAT16, 6}}};
}

Definition pack() {
  return {.op = Op::PACK,
          .traits = data_movement,
          .options_table = "PackOptions",
          .inputs = {1, many},
          .types = movable_types(),
          .infer = infer_pack,
          .axes = {pack_axes},
          .prepare = prepare_pack,
          .type_versions = {{INT8, 2}, {INT16, 3}, {UINT32, 4}}};
}

}  // namespace opfit::ops
