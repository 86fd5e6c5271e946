// What the depthwise kernels that read their input in place have in common.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// Some rows of an image's output, `RowConvolution::spacing` apart.
struct RowWalk {
  size_t image;
  int64_t first;
  size_t count;
};

// The rows of input that a walk reads, in order. Null is padding.
struct WalkInput {
  std::span<const std::byte*> rows;
  std::span<const std::byte> memory;  // It holds all of them, and a kernel may read any of it.
};

// A convolution that is given the address of each row of its input, so the rows may lie anywhere.
class RowConvolution : public Convolution {
 public:
  static constexpr size_t max_input_rows = 256;  // Of a walk.

  void run(const void* input, void* output, ThreadPool& pool) const final { run_with(input, output, pool, {}); }
  void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const final;
  std::string_view name() const final { return "depthwise"; }

  // `pitch` is the distance between the walk's rows of output, in elements. It may overwrite `input.rows`.
  virtual void run_walk(const WalkInput& input, size_t count, void* output, size_t pitch, void* scratch) const = 0;

  // Covers the output with walks of at most `longest` rows. Each thread takes one share, since long walks are the
  // quickest. `cost` is a row's.
  template <class Function>
  void for_each_walk(ThreadPool& pool, size_t longest, size_t cost, const Function& f) const {
    const size_t height = spec.window.y.output(), rows = spec.window.batch * height;
    const size_t parts = std::min<size_t>(pool.parts_for(rows, cost), pool.size());
    pool.run(parts, [&](size_t part, int thread) {
      for (size_t next = rows * part / parts, end = rows * (part + 1) / parts; next < end;) {
        RowWalk walk = walk_from(next);
        walk.count = std::min(walk.count, end - next);
        if (walk.count > longest) walk.count = divide_up(walk.count, divide_up(walk.count, longest));
        f(walk, thread);
        next += walk.count;
      }
    });
  }

  size_t input_rows(size_t count) const {
    return (count - 1) * (shares_rows ? spec.window.y.stride : spec.window.y.size) + spec.window.y.size;
  }
  // It may lie in the padding.
  int64_t input_row(const RowWalk& walk, int64_t index) const;

  const ConvolutionSpec spec;
  const bool shares_rows;  // Whether a row of input is listed once, or for each window that covers it.
  const int64_t spacing;
  const size_t longest_walk;
  const size_t row_cost;

 protected:
  RowConvolution(const ConvolutionSpec& layer, bool shares, size_t longest, size_t cost)
      : spec(layer),
        shares_rows(shares),
        spacing(shares ? layer.window.y.dilation : 1),
        longest_walk(longest),
        row_cost(cost) {}

 private:
  // Rows are counted by image, then by their remainder over the spacing. The walk takes all that have this one's.
  RowWalk walk_from(size_t index) const;
};

inline bool can_share_rows(const WindowAxis& y) { return y.stride == 1 || (y.stride == 2 && y.dilation == 1); }

}  // namespace opfit::kernels
