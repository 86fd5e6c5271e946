#pragma once

#include <unordered_map>

#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit::transforms {

// A change of axis 0 of the inputs, and of nothing else.
struct BatchChange {
  Dim from = 1;
  Dim to = 1;
};

// Converters store sizes in constants and options: a RESHAPE's shape, a SLICE's sizes, an LSTM's state. When an input
// is resized, this updates those whose intent is clear.
class StoredSizes {
 public:
  explicit StoredSizes(std::optional<BatchChange> batch) : batch_(batch) {}

  // Call it before the tensor's shape changes.
  void remember(const Tensor* tensor) { remember(tensor, *tensor); }
  void remember(const Tensor* tensor, const Tensor& as_it_was);

  // Call it when the node's inputs have their new, static shapes and its outputs still have the old ones. True if it
  // changed the node. A size that cannot follow is an Error.
  bool update(Node& node, Rewriter& rewriter);

  // Call it once the outputs have their new shapes too. Whether the node combines values of different samples.
  bool mixes_samples(const Node& node);

  // The value of a subgraph's input or output passes to another tensor.
  void pass_on(const Tensor* value, const Tensor* receiver) { rows_before_[receiver] = rows_before(value); }

  // Repeats a tensor that is the same for every sample, so that it has the shape of `like`. Null if it cannot be.
  Tensor* repeated_for_batch(Builder& b, Tensor* tensor, const Tensor* like) const;

  // Whether the samples follow one another along their axis, as they must in an output.
  bool has_samples_in_order(const Tensor* tensor) const { return rows_before(tensor) == 1; }

 private:
  const Shape* old_shape(const Tensor* tensor) const;
  std::vector<int> changed_axes(const Tensor* tensor) const;
  Dim rows_before(const Tensor* tensor) const;

  std::optional<Shape> reshaped_batch(const Node& node);
  bool update_reshape(Node& node, Rewriter& rewriter);
  bool update_parts(Node& node, Rewriter& rewriter) const;
  std::optional<std::pair<size_t, Integers>> updated_parameter(const Node& node) const;
  bool update_window(Node& node) const;

  std::optional<BatchChange> batch_;
  std::unordered_map<const Tensor*, std::optional<Shape>> old_shapes_;  // nothing if it was dynamic
  // Where the batch shares an axis, as in [time * batch, size]: the size of what comes before it. Otherwise 1.
  std::unordered_map<const Tensor*, Dim> rows_before_;
};

// Gives a recurrent operator's state the batch of its input. True if that changed it.
bool resize_state(const Node& node, std::optional<BatchChange> batch);

const Pattern& update_stored_size();

}  // namespace opfit::transforms
