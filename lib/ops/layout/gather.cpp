#include <algorithm>
#include <cstring>

#include "kernels/elementwise/vector_kernels.hpp"
#include "ops/layout/copy_plan.hpp"
#include "ops/weights.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct GatheredAxis {
  int axis;
  int batch;  // how many leading axes the data and the indices share
};

GatheredAxis gathered_axis(const Call& call) {
  const Shape& data = call.in().shape();
  const Shape& indices = call.in(In::indices).shape();
  const int axis = data.axis(call.options()[opt::axis]);
  const int64_t given = call.options()[opt::batch_dims];
  const int64_t batch = given < 0 ? given + indices.rank() : given;
  require(batch >= 0 && batch <= std::min(axis, indices.rank()) &&
              std::equal(data.begin(), data.begin() + batch, indices.begin()),
          "batch_dims ", given, " is invalid for data ", data, ", indices ", indices, " and axis ", axis);
  return {axis, static_cast<int>(batch)};
}

Shapes infer_gather(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const auto [axis, batch] = gathered_axis(call);
  const Shape& indices = call.in(In::indices).shape();
  Shape shape = call.in().shape().without(axis);
  shape.insert(shape.begin() + axis, indices.begin() + batch, indices.end());
  return {shape};
}

AxisMap gather_axes(const Call& call) {
  const auto [axis, batch] = gathered_axis(call);
  const AxisMap data = same_axes(call), indices = same_axes(call, In::indices);
  AxisMap map = data.first(axis) + indices.from(batch) + data.from(axis + 1);
  for (int i = 0; i < batch; ++i) map[i].push_back(indices[i].front());
  return map;
}

// Slices of `size` bytes, out of `length`. A non-zero `Size` is `size` at compile time, so each copy is one
// instruction.
template <class Index, size_t Size>
void pick_slices(const std::byte* from, Dim length, std::span<const Index> indices, size_t size, std::byte* out) {
  if (Size != 0) size = Size;
  for (const Dim index : indices) {
    require_index(index, length);
    std::memcpy(out, from + index * size, size);
    out += size;
  }
}

template <class Index>
auto* slice_picker(size_t size) {
  switch (size) {
    case 1:
      return pick_slices<Index, 1>;
    case 2:
      return pick_slices<Index, 2>;
    case 4:
      return pick_slices<Index, 4>;
    case 8:
      return pick_slices<Index, 8>;
    default:
      return pick_slices<Index, 0>;
  }
}

Step gather_step(const Operand& data, const Operand& indices, GatheredAxis axes, const Operand& out) {
  const Shape& shape = data.shape();
  const Dim batches = shape.elements(0, axes.batch);
  const Dim outer = shape.elements(axes.batch, axes.axis);
  const Dim length = shape[axes.axis];
  const size_t picks = indices.shape().elements(axes.batch, indices.rank());
  const size_t slice = shape.elements(axes.axis + 1, shape.rank()) * element_size(data.dtype());
  return dispatch<int16_t, int32_t, int64_t>(indices.dtype(), [&]<class Index>(Index) -> Step {
    return [=, &data, &indices, &out, pick = slice_picker<Index>(slice)] {
      for (Dim batch = 0; batch < batches; ++batch)
        for (Dim line = batch * outer; line < (batch + 1) * outer; ++line)
          pick(data.bytes + line * length * slice, length, {indices.data<Index>() + batch * picks, picks}, slice,
               out.bytes + line * picks * slice);
    };
  });
}

Step prepare_gather(const Call& call, Planner& /*planner*/) {
  return gather_step(call.in(), call.in(In::indices), gathered_axis(call), call.out());
}

int gather_version(const Node& node) {
  if (node.input(In::indices)->dtype() == INT16) return 6;
  return node.options[opt::batch_dims] != 0 ? 5 : 1;
}

Shapes infer_gather_nd(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& data = call.in().shape();
  const Shape& indices = call.in(In::indices).shape();
  require(indices.rank() >= 1 && indices.back() <= data.rank(), "indices ", indices, " cannot index shape ", data);
  Shape shape = indices.without(indices.rank() - 1);
  shape.insert(shape.end(), data.begin() + indices.back(), data.end());
  return {shape};
}

AxisMap gather_nd_axes(const Call& call) {
  const Shape& indices = call.in(In::indices).shape();
  if (call.in(In::indices).tensor->is_dynamic(indices.rank() - 1)) return {};
  return same_axes(call, In::indices).first(indices.rank() - 1) + same_axes(call).from(indices.back());
}

Step prepare_gather_nd(const Call& call, Planner& /*planner*/) {
  const Operand& data = call.in();
  const Operand& indices = call.in(In::indices);
  const int depth = static_cast<int>(indices.shape().back());
  const Dim count = indices.shape().elements(0, indices.rank() - 1);
  const size_t slice = data.shape().elements(depth, data.rank()) * element_size(data.dtype());
  return dispatch<int16_t, int32_t, int64_t>(indices.dtype(), [&]<class Index>(Index) -> Step {
    return [=, &data, &indices, &out = call.out()] {
      const Index* index = indices.data<Index>();
      for (Dim i = 0; i < count; ++i) {
        size_t place = 0;
        for (const Dim length : std::span(data.shape()).first(depth)) {
          require_index(*index, length);
          place = place * length + *index++;
        }
        std::memcpy(out.bytes + i * slice, data.bytes + place * slice, slice);
      }
    };
  });
}

Shapes infer_embedding_lookup(const Call& call) {
  const Operand& table = call.in(In::data);
  require_dtype(call.in(In::indices), INT32, "the index tensor");
  require_rank(call.in(In::indices), 1, "the index tensor");
  require(table.rank() >= 2, "the table has shape ", table.shape(), ", expected at least rank 2");
  if (!is_float(call.out().dtype())) require_dtype(call.out(), table.dtype(), "the output");
  return {table.shape().with(0, call.in(In::indices).shape()[0])};
}

AxisMap embedding_lookup_axes(const Call& call) { return same_axes(call, In::indices) + same_axes(call).from(1); }

// A table that is dequantised is symmetric, with one scale or one for each row.
Step prepare_embedding_lookup(const Call& call, Planner& planner) {
  const Operand& rows = call.in(In::indices);
  const Operand& table = call.in(In::data);
  const Operand& out = call.out();
  if (out.dtype() == table.dtype()) return gather_step(table, rows, {0, 0}, out);
  const Quantization& quant = table.quant();
  const Dim length = table.shape()[0];
  if (blocks_of(*table.tensor) != nullptr)
    return [&rows, &out, length, matrix = BlockwiseMatrix(*table.tensor), width = table.shape()[1]] {
      for (size_t i = 0; i < rows.size(); ++i) {
        require_index(rows.data<int32_t>()[i], length);
        matrix.dequantize_row(rows.data<int32_t>()[i], out.data<float>() + i * width);
      }
    };
  require(quant.scales.size() == 1 || (quant.axis == 0 && std::ssize(quant.scales) == length),
          "the table needs one scale, or one for each row");
  require(std::ranges::count(quant.zero_points, 0) == std::ssize(quant.zero_points),
          "the table has a zero point other than 0");
  const kernels::ElementwiseKernels* vector =
      table.dtype() == INT8 ? kernels::elementwise_kernels(planner.isa()) : nullptr;
  return [&rows, &table, &out, vector, length, width = table.shape().elements(1, table.rank())] {
    auto* result = out.data<float>();
    const int bits = bit_width(table.dtype());
    for (const Dim row : std::span(rows.data<int32_t>(), rows.size())) {
      require_index(row, length);
      const float scale = table.quant().scale(row);
      if (vector != nullptr) {
        vector->dequantize({.element = kernels::Element::int8, .scale = scale, .zero_point = 0},
                           table.data<uint8_t>() + row * width, width, result);
      } else {
        for (Dim i = 0; i < width; ++i)
          result[i] = static_cast<float>(packed_value(bits, table.bytes, row * width + i)) * scale;
      }
      result += width;
    }
  };
}

int embedding_lookup_version(const Node& node) {
  const Tensor& table = *node.input(In::data);
  return table.quant().is_per_channel() ? 4 : 1;
}

}  // namespace

Definition gather() {
  return {.op = Op::GATHER,
          .traits = data_movement,
          .options_table = "GatherOptions",
          .inputs = 2,
          .types = movable_types(),
          .infer = infer_gather,
          .axes = {gather_axes},
          .prepare = prepare_gather,
          .type_versions = {{INT8, 2}, {BOOL, 3}, {INT16, 4}},
          .feature_version = gather_version};
}

Definition gather_nd() {
  return {.op = Op::GATHER_ND,
          .traits = data_movement,
          .options_table = "GatherNdOptions",
          .inputs = 2,
          .types = movable_types(),
          .infer = infer_gather_nd,
          .axes = {gather_nd_axes},
          .prepare = prepare_gather_nd,
          .type_versions = {{STRING, 2}, {INT16, 3}, {BOOL, 5}},
          .feature_version = [](const Node& node) { return node.input(In::indices)->dtype() == INT16 ? 4 : 1; }};
}

Definition embedding_lookup() {
  TypeSignatures types{{INT8, std::nullopt, FLOAT32}, {INT4, std::nullopt, FLOAT32}, {INT2, std::nullopt, FLOAT32}};
  for (const DType dtype : {FLOAT32, INT8, UINT8, INT16, INT32}) types.emplace_back(dtype, std::nullopt, dtype);
  return {.op = Op::EMBEDDING_LOOKUP,
          .inputs = 2,
          .types = types,
          .infer = infer_embedding_lookup,
          .axes = {embedding_lookup_axes},
          .quantization = {.role = Role::keeps, .has_int16 = false},
          .prepare = prepare_embedding_lookup,
          .type_versions = {{INT4, 4}},
          .feature_version = embedding_lookup_version};
}

}  // namespace opfit::ops
