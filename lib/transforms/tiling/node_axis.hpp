#pragma once

#include "ir/graph.hpp"
#include "ops/axes.hpp"

namespace opfit::transforms {

// Positions along an axis, without `end`.
struct Span {
  Dim begin = 0;
  Dim end = 0;

  Dim size() const { return end - begin; }
  bool operator==(const Span&) const = default;
};

// How a node computes part of its outputs along one axis. It follows from the operator's map of axes.
struct NodeAxis {
  enum class Kind : uint8_t {
    pointwise,
    sliding,   // a convolution or pooling
    shifting,  // a PAD or SLICE
    upsampling,
  };

  const Node* node = nullptr;
  int axis = 0;
  Dim length = 0;
  std::vector<std::optional<int>> input_axes;  // nothing for an input that is read whole
  Kind kind = Kind::pointwise;
  ops::WindowAxis window;
  ops::Window image_window;  // if it slides

  // Whether its padding cannot simply go on for the rows at which a tile is cut.
  bool has_implicit_padding() const { return kind == Kind::sliding && window.is_padded(); }

  // The input that a part of the output needs. It reaches outside the input where that is padded.
  Span needs(Span part) const;

  // With `overlaps`, a padded window keeps its own padding and is given more input, so that it computes more than the
  // part. Upsampling always does.
  Span reads(Span part, bool overlaps) const;
  Span computes(Span part, bool overlaps) const;
};

// One for each axis of the node's outputs: nothing where it cannot be tiled with the same result.
std::vector<std::optional<NodeAxis>> tileable_axes(const Node& node);

}  // namespace opfit::transforms
