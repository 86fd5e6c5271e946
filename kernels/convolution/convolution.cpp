// Chooses a convolution's kernel and shares its blocks among threads.
#include "kernels/convolution/convolution.hpp"

#include <algorithm>

#include "kernels/convolution/blocking.hpp"
#include "kernels/convolution/byte_winograd.hpp"
#include "kernels/convolution/convolution_scalar.hpp"
#include "kernels/convolution/direct_depthwise.hpp"
#include "kernels/convolution/dot_depthwise.hpp"
#include "kernels/convolution/packed_weights.hpp"

namespace opfit::kernels {
namespace {

// A depth multiplier that fills a vector does better as a grouped convolution.
bool suits_depthwise_kernel(const ConvolutionSpec& spec, size_t lanes) {
  constexpr size_t max_exact_taps = (1 << 24) / (255 * 255);  // That kernel adds 8-bit products as floats.
  return spec.groups > 1 && spec.group_inputs() == 1 && spec.group_outputs() < lanes &&
         (spec.element == Element::float32 || spec.window.taps() <= max_exact_taps);
}

// AMX does not repay gathering the windows of a small layer.
bool suits_amx(const ConvolutionSpec& spec, size_t lanes) {
  return spec.element != Element::float32 && spec.depth() >= amx_depth && spec.group_outputs() >= lanes;
}

// Adding up the pairs must cost less than they save. Matrix products are left out: many pack their weights for each
// run, which is slower in pairs.
bool suits_pairs(const ConvolutionSpec& spec, const ConvolutionKernels& vector, const Microkernel& paired) {
  if (!paired.run || spec.groups > 1 || spec.window.y.input * spec.window.x.input == 1) return false;
  if (vector.gemm_amx && suits_amx(spec, vector.lanes)) return false;
  return 2 * spec.output_channels <= max_paired_panels * vector.lanes &&
         spec.input_channels * (spec.window.x.dilation == 1 ? spec.window.x.size : 1) >= 2 * paired.depth;
}

const ConvolutionKernels& kernels_that_fill_vectors(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const bool is_narrow =
      spec.element == Element::float32 && vector.narrower && spec.output_channels <= vector.narrower->lanes;
  return is_narrow ? *vector.narrower : vector;
}

// The inner product saves a share of the products, and costs something for each input, output and pixel.
bool repays_balancing(const ConvolutionSpec& spec) {
  const size_t inputs = spec.depth(), outputs = spec.output_channels;
  return spec.element == Element::float32 && spec.groups == 1 && inputs * outputs > 34 * inputs + 13 * outputs + 4600;
}

// Channels are taken in slices: a group, or some depthwise channels.
size_t slice_inputs_of(const ConvolutionSpec& spec, bool depthwise) {
  if (!depthwise) return spec.group_inputs();
  return spec.output_channels < 2 * depthwise_slice ? spec.groups : depthwise_slice / spec.group_outputs();
}

class VectorConvolution final : public Convolution {
 public:
  VectorConvolution(const ConvolutionSpec& spec, const ConvolutionKernels& vector, const Microkernel& kernel,
                    bool depthwise)
      : kernel_(kernel),
        lanes_(vector.lanes),
        depthwise_(depthwise),
        result_size_(spec.result_size()),
        input_channels_(spec.input_channels),
        output_channels_(spec.output_channels),
        slice_inputs_(slice_inputs_of(spec, depthwise)),
        slice_outputs_((depthwise ? slice_inputs_ : 1) * spec.group_outputs()),
        slices_(divide_up(output_channels_, slice_outputs_)),
        cost_of_a_vector_(divide_up(spec.depth(), kernel.depth) + (spec.element == Element::float32 ? 4 : 16)),
        blocking_(spec, kernel, slice_inputs_, depthwise),
        weights_(spec, vector, kernel, {blocking_.runs(), blocking_.run_length(), slice_outputs_}),
        vectors_(spec.window.output_pixels() * slices_ * divide_up(slice_outputs_, lanes_)),
        undivided_(grid_for(1, 1)) {
    const size_t depth = blocking_.runs() * round_up(blocking_.run_length(), kernel.depth);
    if (kernel.run == vector.gemm_amx) windows_bytes_ = amx_strip * amx_window_pitch(depth);
    if (!vector.balance_weights || !repays_balancing(spec) || blocking_.run_length() < lanes_) return;
    uses_inner_products_ = spec.allows_inner_products && spec.window.output_pixels() >= strip_pixels;
    run_balanced_ = uses_inner_products_ ? vector.gemm_inner_products : vector.gemm_balanced;
    if (uses_inner_products_ || spec.shared_panels)
      windows_bytes_ = std::clamp(blocking_.max_rows() * blocking_.max_columns(), tallest_tile, longest_strip) *
                       balanced_window_pitch(depth) * sizeof(float);
  }

  void set_weights(const void* weights, const void* bias) override {
    weights_.pack(weights, bias);
    if (uses_inner_products_) weights_.try_to_balance();
  }

  std::string_view name() const override { return depthwise_ ? "depthwise" : "gemm"; }

  size_t scratch_bytes() const override { return windows_bytes_ + blocking_.scratch_bytes(); }

  void run(const void* input, void* output, ThreadPool& pool) const override { run_with(input, output, pool, {}); }

  void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const override {
    pool.reserve_scratch(scratch_bytes());
    const size_t parts = pool.parts_for(vectors_, cost_of_a_vector_);
    const Grid grid = parts == 1 ? undivided_ : grid_for(parts, pool.size());
    const size_t tasks = blocking_.window().batch * grid.down * grid.across * slices_ * grid.shares;
    const bool finishes_blocks = epilogue.run && slices_ == 1 && grid.shares == 1;
    const auto run_tasks = [&](size_t begin, size_t end, int thread) {
      for (size_t task = begin; task < end; ++task) {
        const Block block = run_task(grid, task, input, output, pool.scratch(thread));
        if (finishes_blocks) finish(block, epilogue);
      }
    };
    parts == 1 ? run_tasks(0, tasks, 0) : pool.run_ranges(tasks, vectors_ / tasks * cost_of_a_vector_, run_tasks);
    if (!finishes_blocks) epilogue.run_on_all(pool);
  }

 private:
  struct Grid {
    size_t rows;  // In a block.
    size_t down;  // Blocks in an image.
    size_t across;
    size_t panels;  // In a share of a slice.
    size_t shares;
  };

  // Makes about `parts` tasks or more. Work is split by pixels, or by channels if the weights are the larger operand.
  Grid grid_for(size_t parts, size_t threads) const {
    constexpr size_t panels_in_a_tile = 4;
    const Window& window = blocking_.window();
    const size_t height = window.y.output(), panels = divide_up(slice_outputs_, lanes_);
    Grid grid{.across = divide_up(window.x.output(), blocking_.max_columns()), .panels = panels};
    if (!depthwise_ && slice_outputs_ > window.output_pixels()) {
      grid.panels = round_up(divide_up(panels, std::min(parts, threads)), panels_in_a_tile);
    }
    grid.shares = divide_up(panels, grid.panels);
    const size_t for_threads = grid.shares > 1 ? 1 : divide_up(parts, window.batch * grid.across * slices_);
    const size_t down = std::max(divide_up(height, blocking_.max_rows()), for_threads);
    grid.rows = std::min(round_up(divide_up(height, down), blocking_.row_unit()), blocking_.max_rows());
    grid.down = divide_up(height, grid.rows);
    return grid;
  }

  void finish(Block block, const Epilogue& epilogue) const {
    const size_t rows_at_once = block.columns == static_cast<size_t>(blocking_.window().x.output()) ? block.rows : 1;
    for (const size_t end = block.row + block.rows; block.row < end; block.row += rows_at_once)
      epilogue.run(blocking_.output_offset(block), rows_at_once * block.columns * output_channels_);
  }

  Block run_task(const Grid& grid, size_t task, const void* input, void* output, void* scratch) const {
    const Window& window = blocking_.window();
    const size_t height = window.y.output(), width = window.x.output();
    const auto next_digit = [&](size_t base) {
      if (task == 0) return task;  // The divisions would take longer than a small layer.
      const size_t digit = task % base;
      task /= base;
      return digit;
    };
    const size_t slice = next_digit(slices_);
    const size_t column = next_digit(grid.across) * blocking_.max_columns();
    const size_t row = next_digit(grid.down) * grid.rows;
    const size_t image = next_digit(window.batch);
    const size_t panel = task * grid.panels;
    const Block block{.image = image,
                      .row = row,
                      .rows = std::min(grid.rows, height - row),
                      .column = column,
                      .columns = std::min(blocking_.max_columns(), width - column),
                      .channel = slice * slice_inputs_,
                      .channels = std::min(slice_inputs_, input_channels_ - slice * slice_inputs_)};
    const size_t channel = slice * slice_outputs_ + panel * lanes_;

    ConvolutionJob job{};
    job.windows = static_cast<uint8_t*>(scratch);
    job.input = blocking_.stage(block, input, job.windows + windows_bytes_);
    job.output = static_cast<std::byte*>(output) + (blocking_.output_offset(block) + channel) * result_size_;
    job.channels = std::min({grid.panels * lanes_, slice_outputs_ - panel * lanes_, output_channels_ - channel});
    blocking_.describe(block, job);
    weights_.describe(slice, panel, job);
    (weights_.is_balanced() ? run_balanced_ : kernel_.run)(job);
    return block;
  }

  Microkernel kernel_;
  size_t lanes_;
  bool depthwise_;
  size_t result_size_;
  size_t input_channels_;
  size_t output_channels_;
  size_t slice_inputs_;
  size_t slice_outputs_;
  size_t slices_;
  size_t cost_of_a_vector_;
  Blocking blocking_;
  PackedWeights weights_;
  size_t vectors_;  // Of results.
  Grid undivided_;  // For one thread.
  size_t windows_bytes_ = 0;
  bool uses_inner_products_ = false;
  void (*run_balanced_)(const ConvolutionJob&) = nullptr;
};

}  // namespace

bool runs_by_rows(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  return spec.window.output_pixels() > 0 &&
         (suits_dot_depthwise(spec, vector) || suits_direct_depthwise(spec, kernels_that_fill_vectors(spec, vector)));
}

std::unique_ptr<Convolution> make_convolution(const ConvolutionSpec& spec, const ConvolutionKernels* vector) {
  if (!vector || spec.window.output_pixels() == 0) return make_scalar_convolution(spec);
  const bool is_float = spec.element == Element::float32;
  if (const Microkernel& paired = is_float ? vector->paired_float : vector->paired_bytes;
      suits_pairs(spec, *vector, paired))
    return std::make_unique<VectorConvolution>(spec, *vector, paired, false);
  vector = &kernels_that_fill_vectors(spec, *vector);
  if (auto winograd = make_byte_winograd(spec, *vector)) return winograd;
  if (suits_dot_depthwise(spec, *vector)) return make_dot_depthwise(spec, *vector);
  if (suits_direct_depthwise(spec, *vector)) return make_direct_depthwise(spec, *vector);
  const bool depthwise = suits_depthwise_kernel(spec, vector->lanes);
  Microkernel kernel = depthwise ? (is_float ? vector->depthwise_float : vector->depthwise_bytes)
                                 : (is_float ? vector->gemm_float : vector->gemm_bytes);
  constexpr size_t min_amx_pixels = 8;
  if (vector->gemm_amx && !depthwise && suits_amx(spec, vector->lanes) && spec.window.output_pixels() >= min_amx_pixels)
    kernel.run = vector->gemm_amx;
  return std::make_unique<VectorConvolution>(spec, *vector, kernel, depthwise);
}

}  // namespace opfit::kernels
