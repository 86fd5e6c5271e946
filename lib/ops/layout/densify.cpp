#include <algorithm>
#include <cstring>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into blocks.
struct SparseLevel {
  const SparseDimension* stored;
  Dim length;
  Dim stride;  // in the dense tensor
};

constexpr size_t max_sparse_levels = 32;

std::vector<SparseLevel> sparse_levels(const Sparsity& sparsity, const Shape& shape) {
  const size_t count = shape.size() + sparsity.block_map.size();
  require(count <= max_sparse_levels, "the sparse input has ", count, " levels, more than ", max_sparse_levels);
  require(sparsity.traversal_order.size() == count && sparsity.dimensions.size() == count,
          "the sparse input does not describe each of its ", count, " levels once");
  std::vector<SparseLevel> by_axis(count);
  for (size_t level = 0; level < count; ++level) {
    const int32_t axis = sparsity.traversal_order[level];
    require(axis >= 0 && axis < std::ssize(by_axis) && by_axis[axis].stored == nullptr,
            "the sparse input's traversal order is not a permutation");
    by_axis[axis].stored = &sparsity.dimensions[level];
  }
  const Shape strides = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) by_axis[axis] = {by_axis[axis].stored, shape[axis], strides[axis]};
  for (size_t i = 0; i < sparsity.block_map.size(); ++i) {
    const int32_t axis = sparsity.block_map[i];
    require(axis >= 0 && axis < shape.rank(), "the sparse input has blocks along axis ", axis, " of ", shape);
    SparseLevel& blocks = by_axis[axis];
    SparseLevel& inside = by_axis[shape.size() + i];
    const Dim size = inside.stored->dense_size;
    require(size > 0 && blocks.length % size == 0, "blocks of ", size, " do not tile axis ", axis, " of ", shape);
    inside = {inside.stored, size, blocks.stride};
    blocks = {blocks.stored, blocks.length / size, blocks.stride * size};
  }
  std::vector<SparseLevel> levels;
  for (const int32_t axis : sparsity.traversal_order) {
    const SparseLevel& level = levels.emplace_back(by_axis[axis]);
    require(level.stored->compressed || level.stored->dense_size == level.length, "a dense level has size ",
            level.stored->dense_size, ", expected ", level.length);
  }
  return levels;
}

struct SparseExpansion {
  std::span<const SparseLevel> levels;
  std::span<const std::byte> values;
  size_t width;
  std::byte* dense;

  // `position` numbers the nodes of one level. At the leaves it is the index of a stored value.
  void expand(size_t depth, Dim position, Dim offset) const {
    if (depth == levels.size()) {
      require((position + 1) * width <= values.size(), "the sparse input has fewer values than indices");
      std::memcpy(dense + offset * width, values.data() + position * width, width);
      return;
    }
    const auto [stored, length, stride] = levels[depth];
    if (!stored->compressed) {
      for (Dim i = 0; i < length; ++i) expand(depth + 1, checked_mul(position, length) + i, offset + i * stride);
      return;
    }
    const std::vector<int32_t>& segments = stored->segments.values;
    const std::vector<int32_t>& indices = stored->indices.values;
    require(position + 1 < std::ssize(segments), "the sparse input has too few segments");
    const Dim first = segments[position];
    const Dim last = segments[position + 1];
    require(first >= 0 && first <= last && last <= std::ssize(indices), "sparse segment ", first, " to ", last,
            " is outside ", indices.size(), " indices");
    for (Dim i = first; i < last; ++i) {
      require_index(indices[i], length);
      expand(depth + 1, i, offset + indices[i] * stride);
    }
  }
};

// Missing elements become a raw 0, whatever the zero point.
Step prepare_densify(const Call& call, Planner& /*planner*/) {
  const Tensor& sparse = *call.in().tensor;
  require(sparse.annotations && sparse.annotations->sparsity && call.in().is_constant,
          "the input is not a sparse constant");
  return [&sparse, &out = call.out(), levels = sparse_levels(*sparse.annotations->sparsity, sparse.shape())] {
    std::fill_n(out.bytes, out.type.byte_size(), std::byte{});
    SparseExpansion{levels, sparse.data.span(), element_size(out.dtype()), out.bytes}.expand(0, 0, 0);
  };
}

}  // namespace

Definition densify() {
  return {.op = Op::DENSIFY,
          .options_table = "DensifyOptions",
          .types = {FLOAT32, FLOAT16, INT8},
          .infer = infer_same_type,
          .prepare = prepare_densify};
}

}  // namespace opfit::ops
