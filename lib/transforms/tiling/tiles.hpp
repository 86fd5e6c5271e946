#pragma once

#include <span>

#include "transforms/tiling/node_axis.hpp"

// Runs a region of a graph a few rows at a time. Each tensor is computed in consecutive pieces, and the rows that the
// next windows need are carried over from one tile to the next, so they are not computed again:
//
//   rows = CONCATENATION(carried, new piece);  y = CONV_2D(PAD(rows));  carried = SLICE(rows)
//
// "Rows" are the positions along any axis, the channels too.
namespace opfit::transforms {

// Nodes that run one after another, whose axes follow from each other.
using Region = std::vector<const NodeAxis*>;

struct TileShape {
  int count = 2;
  // A padded layer that shrinks its input computes a few rows twice, in place of a padded copy of that input.
  bool recomputes = false;
  // How many times as large as the first the last tile is. A region that shrinks its input frees memory as it goes.
  double growth = 1;

  bool operator==(const TileShape&) const = default;
};

// What the runtime asks of tiles.
struct TileLimits {
  size_t alignment = 1;
  size_t max_joined = 2;  // inputs of a CONCATENATION
};

// Part of a tensor of the original graph.
struct Piece {
  Tensor* tensor = nullptr;
  int axis = 0;
  Span span;
  size_t id = 0;  // the writer's

  Shape shape() const { return tensor->shape().with(axis, span.size()); }
};

// Receives the operators of a tiled region, in order. Each call returns its own ids for the results.
class TileWriter {
 public:
  static constexpr size_t omitted = SIZE_MAX;

  virtual ~TileWriter() = default;
  virtual size_t whole(Tensor* tensor) = 0;
  virtual size_t slice(const Piece& source, Span part) = 0;
  virtual size_t join(std::span<const Piece> parts) = 0;
  virtual size_t pad(const Piece& source, const Shape& before, const Shape& after) = 0;
  // With `is_padded`, the input has the node's padding already.
  virtual std::vector<size_t> compute(const NodeAxis& node, const std::vector<size_t>& inputs, Span part,
                                      bool is_padded) = 0;
  // The piece is the whole of a tensor that is used after the region.
  virtual void finish(const Piece& result) = 0;
};

void write_tiles(const Region& region, TileShape shape, const TileLimits& limits, TileWriter& writer);

}  // namespace opfit::transforms
