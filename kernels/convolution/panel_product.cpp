#include "kernels/convolution/panel_product.hpp"

#include <algorithm>

namespace opfit::kernels {

void pack_float_panel(const ConvolutionKernels& vector, const float* first, size_t count, size_t depth, size_t pitch,
                      WeightOrder order, float* panel) {
  const auto bytes = [](size_t floats) { return static_cast<int64_t>(floats * sizeof(float)); };
  const auto* from = reinterpret_cast<const std::byte*>(first);
  auto* to = reinterpret_cast<std::byte*>(panel);
  const auto steps = static_cast<int64_t>(depth);
  if (order == WeightOrder::outputs_last)
    return vector.movement->copy_runs(
        {.columns = {steps, bytes(pitch), bytes(vector.lanes)}, .unit = bytes(count), .from = from, .to = to});
  vector.movement->transpose({.rows = {steps, bytes(1), bytes(vector.lanes)},
                              .columns = {static_cast<int64_t>(count), bytes(pitch), bytes(1)},
                              .unit = bytes(1),
                              .from = from,
                              .to = to});
}

PanelProduct::PanelProduct(const ConvolutionKernels& vector, size_t depth, size_t max_rows, size_t left_pitch,
                           size_t result_pitch)
    : vector_(vector), depth_(depth) {
  for (size_t row = 0; row < max_rows; ++row) {
    left_offsets_.push_back(row * left_pitch);
    result_offsets_.push_back(row * result_pitch);
  }
}

void PanelProduct::pack(const float* right, size_t columns, WeightOrder order, size_t pitch, float* panels) const {
  for (size_t column = 0; column < columns; column += vector_.lanes, panels += panel_pitch()) {
    const size_t count = std::min(vector_.lanes, columns - column);
    if (count < vector_.lanes) std::fill_n(panels, panel_pitch(), 0.0F);  // Stale lanes could be subnormal, and slow.
    pack_float_panel(vector_, right + column * (order == WeightOrder::outputs_first ? pitch : 1), count, depth_, pitch,
                     order, panels);
  }
}

void PanelProduct::run(const float* left, size_t rows, const float* panels, size_t columns, float* result) const {
  const size_t run_offset = 0;
  ConvolutionJob job;  // Clearing all of it would take as long as a small product.
  job.input = left;
  job.output = result;
  job.pixels = rows;
  job.input_offsets = left_offsets_.data();
  job.output_offsets = result_offsets_.data();
  job.run_offsets = &run_offset;
  job.runs = 1;
  job.run_length = depth_;
  job.channels = columns;
  job.panels = panels;
  job.panel_pitch = panel_pitch();
  job.bias = nullptr;
  job.clamp = {};
  vector_.gemm_float.run(job);
}

}  // namespace opfit::kernels
