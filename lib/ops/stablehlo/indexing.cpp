// STABLEHLO_GATHER and STABLEHLO_SCATTER read and write the same way: a window of the operand for each index vector.
#include <algorithm>
#include <cstring>

#include "ops/definition.hpp"
#include "ops/stablehlo/stablehlo.hpp"

namespace opfit::ops {
namespace {

// "Windows" is the gather's result, or the scatter's updates.
struct WindowIndexing {
  Shape window_axes;     // of the windows; their other axes follow those of the indices
  Shape collapsed_axes;  // of the operand, on which a window has size 1 and no axis
  Shape start_axes;      // of the operand, one for each entry of an index vector
  Dim vector_axis;       // of the indices; their rank if each vector is one number

  static bool holds(const Shape& axes, Dim axis) { return std::ranges::count(axes, axis) > 0; }

  // The shape of the windows, given their size along every axis of the operand.
  Shape windows_shape(const Shape& sizes, const Shape& indices) const {
    require(vector_axis >= 0 && vector_axis <= indices.rank(), "index_vector_dim is ", vector_axis, " for ", indices);
    const bool has_vectors = vector_axis < indices.rank();
    require(start_axes.rank() == (has_vectors ? indices[vector_axis] : 1), "indices ", indices, " are for axes ",
            start_axes);
    for (const Dim axis : start_axes) require(axis >= 0 && axis < sizes.rank(), "it indexes axis ", axis);
    Shape shape = has_vectors ? indices.without(static_cast<int>(vector_axis)) : indices;
    int next = 0;
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      if (holds(collapsed_axes, axis)) continue;
      const Dim place = window_axes[next];
      require(place > (next > 0 ? window_axes[next - 1] : -1) && place <= shape.rank(), "the window axes are ",
              window_axes);
      shape = shape.with_inserted(static_cast<int>(place), sizes[axis]);
      ++next;
    }
    require(next == window_axes.rank(), "the window axes are ", window_axes, " for rank ", sizes.rank());
    return shape;
  }

  // Calls visit(element of the windows, its window's start, its offset in the window).
  template <class Visit>
  void for_each(int rank, const Shape& indices, const std::vector<int64_t>& starts, const Shape& windows,
                const Visit& visit) const {
    const Shape pitches = indices.with_inserted(indices.rank(), 1).strides();
    Shape index(windows.size(), 0), start(rank, 0), offset(rank, 0);
    for (Dim element = 0, count = windows.elements(); element < count; ++element, advance(index, windows)) {
      Dim vector = 0;
      for (int axis = 0, batch_axis = 0; axis < windows.rank(); ++axis) {
        if (holds(window_axes, axis)) continue;
        if (batch_axis == vector_axis) ++batch_axis;
        vector += index[axis] * pitches[batch_axis++];
      }
      for (int i = 0; i < start_axes.rank(); ++i) start[start_axes[i]] = starts[vector + i * pitches[vector_axis]];
      for (int axis = 0, next = 0; axis < rank; ++axis)
        if (!holds(collapsed_axes, axis)) offset[axis] = index[window_axes[next++]];
      visit(element, start, offset);
    }
  }
};

WindowIndexing indexing_in(const Options& options, opt::Field<std::vector<int64_t>> window,
                           opt::Field<std::vector<int64_t>> collapsed, opt::Field<std::vector<int64_t>> start) {
  return {Shape(options[window]), Shape(options[collapsed]), Shape(options[start]), options[opt::index_vector_dim]};
}

WindowIndexing gather_indexing(const Options& options) {
  return indexing_in(options, opt::offset_dims, opt::collapsed_slice_dims, opt::start_index_map);
}

WindowIndexing scatter_indexing(const Options& options) {
  return indexing_in(options, opt::update_window_dims, opt::inserted_window_dims, opt::scatter_dims_to_operand_dims);
}

Shapes infer_window_gather(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const WindowIndexing indexing = gather_indexing(call.options());
  const Shape sizes(call.options()[opt::slice_sizes]), &operand = call.in().shape();
  require(sizes.rank() == operand.rank(), "slices of ", sizes, " do not fit ", operand);
  for (int axis = 0; axis < sizes.rank(); ++axis)
    require(
        sizes[axis] >= (WindowIndexing::holds(indexing.collapsed_axes, axis) ? 1 : 0) && sizes[axis] <= operand[axis],
        "slices of ", sizes, " do not fit ", operand);
  return {indexing.windows_shape(sizes, call.in(In::indices).shape())};
}

// A window that would leave the operand is moved back inside.
Step prepare_window_gather(const Call& call, Planner& planner) {
  planner.add_work(static_cast<double>(call.out().size()) * (call.in().rank() + call.out().rank()));
  return [&call, indexing = gather_indexing(call.options()), sizes = call.options()[opt::slice_sizes]] {
    const Shape& operand = call.in().shape();
    const size_t width = element_size(call.in().dtype());
    indexing.for_each(operand.rank(), call.in(In::indices).shape(), call.in(In::indices).integers(), call.out().shape(),
                      [&](Dim element, const Shape& start, const Shape& offset) {
                        Dim place = 0;
                        for (int axis = 0; axis < operand.rank(); ++axis)
                          place = place * operand[axis] + std::clamp<Dim>(start[axis], 0, operand[axis] - sizes[axis]) +
                                  offset[axis];
                        std::memcpy(call.out().bytes + element * width, call.in().bytes + place * width, width);
                      });
  };
}

Shapes infer_window_scatter(const Call& call) {
  require_dtype(call.in(In::updates), call.in().dtype(), "the updates");
  const WindowIndexing indexing = scatter_indexing(call.options());
  const Shape& updates = call.in(In::updates).shape();
  Shape sizes(call.in().shape().size(), 1);
  for (int axis = 0, next = 0; axis < sizes.rank(); ++axis)
    if (!WindowIndexing::holds(indexing.collapsed_axes, axis)) sizes[axis] = updates[indexing.window_axes[next++]];
  const Shape expected = indexing.windows_shape(sizes, call.in(In::indices).shape());
  require(updates == expected, "the updates have shape ", updates, ", expected ", expected);
  return infer_same_type(call);
}

Step prepare_window_scatter(const Call& call, Planner& planner) {
  planner.add_work(static_cast<double>(call.in(In::updates).size()) * (call.in().rank() + call.in(In::updates).rank()));
  const Graph& body = planner.subroutine(call.options()[opt::update_computation_subgraph_index]).graph();
  return [&call, combiner = combiner_of(body)] {
    auto* out = call.out().data<float>();
    std::copy_n(call.in().data<float>(), call.in().size(), out);
    for_each_scattered(call.options(), call.in().shape(), call.in(In::indices).shape(), call.in(In::indices).integers(),
                       call.in(In::updates).shape(), [&](Dim update, Dim place) {
                         out[place] = combine(combiner, out[place], call.in(In::updates).data<float>()[update]);
                       });
  };
}

}  // namespace

void for_each_scattered(const Options& options, const Shape& operand, const Shape& indices,
                        const std::vector<int64_t>& starts, const Shape& updates,
                        const std::function<void(Dim, Dim)>& visit) {
  scatter_indexing(options).for_each(operand.rank(), indices, starts, updates,
                                     [&](Dim update, const Shape& start, const Shape& offset) {
                                       Dim place = 0;
                                       for (int axis = 0; axis < operand.rank(); ++axis) {
                                         if (start[axis] < -offset[axis] || start[axis] >= operand[axis] - offset[axis])
                                           return;
                                         place = place * operand[axis] + start[axis] + offset[axis];
                                       }
                                       visit(update, place);
                                     });
}

Definition stablehlo_gather() {
  return {.op = Op::STABLEHLO_GATHER,
          .options_table = "StablehloGatherOptions",
          .inputs = 2,
          .types = {DType::FLOAT32, DType::INT32, DType::INT64},
          .infer = infer_window_gather,
          .prepare = prepare_window_gather};
}

Definition stablehlo_scatter() {
  return {.op = Op::STABLEHLO_SCATTER,
          .options_table = "StablehloScatterOptions",
          .inputs = 3,
          .types = {DType::FLOAT32},
          .infer = infer_window_scatter,
          .axes = {mixed_axes},
          .prepare = prepare_window_scatter};
}

}  // namespace opfit::ops
