#pragma once

#include "ops/window.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/windows.hpp"

// Argmax using only arithmetic. Each cell gets a score: -index * `score_step` if it holds a maximum, and -1 or less
// otherwise. The highest score then encodes the index of the first maximum.
namespace opfit::transforms {

// Indices must be below this for the backend's floats to hold their scores exactly.
inline Dim max_scored_cells(const Builder& b) { return b.float_format().max_integer; }
inline float score_step(const Builder& b) { return 1 / static_cast<float>(max_scored_cells(b)); }

// Returns 0 where `x` equals `maxima`, which broadcasts to it, and -1 or less where `x` is lower.
using MaxPenalty = Tensor* (*)(Builder&, Tensor* x, Tensor* maxima);
// For float32 and quantised values. In float32, an infinity counts as the largest float of its sign.
Tensor* penalty_by_floor(Builder& b, Tensor* x, Tensor* maxima);
// For float32. It stays within [-1, 0], so no later step overflows.
Tensor* penalty_by_sign(Builder& b, Tensor* x, Tensor* maxima);
// For float32, with nothing but ADD, MUL and RELU6.
Tensor* penalty_by_scaling(Builder& b, Tensor* x, Tensor* maxima);

// Throws unless `x` has a static shape, and is float32 or has 8-bit values that stay distinct when dequantised.
void require_comparable(const Tensor* x);

// The maxima of windows that tile the image.
Tensor* tile_maxima(Builder& b, Tensor* image, Dim height, Dim width);
// Decodes the best scores to indices, as floats.
Tensor* indices_from_scores(Builder& b, Tensor* best);

// A cell's index is the sum of its image, row, column and channel, each times a step.
struct CellNumbering {
  Dim per_image = 0;
  Dim per_row = 0;
  Dim per_column = 0;
  Dim per_channel = 0;
  bool within_window = false;  // whether rows and columns count from the window's corner or from the image's

  static CellNumbering of_window(const ops::Window& window) { return {0, window.columns.size, 1, 0, true}; }
};

// An image with its pooling windows laid side by side, in strips of [batch * rows, height, columns, width * channels].
class TiledWindows {
 public:
  TiledWindows(Builder& b, Tensor* image, const ops::Window& window);

  Tensor* cells() const { return cells_; }
  // maxima() pools strips to the output shape; spread() repeats pooled values back into strips.
  Tensor* maxima(Tensor* strips) const;
  Tensor* spread(Tensor* pooled) const;
  // The score of every cell, given the maxima of cells(). Padding never wins.
  Tensor* scores(Tensor* pooled, MaxPenalty penalty, const CellNumbering& numbering) const;

 private:
  Builder& b_;
  ops::Window window_;
  Dim batch_;
  Dim channels_;
  Tensor* cells_ = nullptr;
};

// The windows of a pooling. Throws unless its input is an image that require_comparable() accepts.
ops::Window comparable_windows(const Node& pooling);

}  // namespace opfit::transforms
