#include "transforms/builders/pooling_indices.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

const Node* pooling_that_produced(const Tensor* indices) {
  constexpr int longest_path = 8;
  const bool are_cells = indices->dtype() == DType::FLOAT32;
  for (int step = 0; step < longest_path && indices->producer() != nullptr; ++step) {
    const Node* source = indices->producer();
    if (source->is_custom(are_cells ? "MaxPoolingWithArgmax2D" : "MaxPoolWithArgmax")) {
      ops::check_node(*source);
      return source->output(1) == indices && source->input()->rank() == 4 ? source : nullptr;
    }
    const bool is_wide = indices->dtype() == DType::INT32 || indices->dtype() == DType::INT64;
    if (source->op != Op::RESHAPE && !(source->op == Op::CAST && is_wide)) break;
    indices = source->input();
  }
  return nullptr;
}

}  // namespace

const Node* pooling_undone_by(const Node& node) {
  const bool scatters = node.op == Op::SCATTER_ND;
  const Tensor* indices = node.input(In::indices);
  const Node* pooling = pooling_that_produced(indices);
  if (pooling == nullptr) return nullptr;

  // MaxUnpooling2D counts within each image.
  if (!scatters) return !counts_batch(*pooling) || open_shape(pooling->input())[0] == 1 ? pooling : nullptr;

  // SCATTER_ND must write single elements of the flattened batch.
  const Shape& image = pooling->input()->shape();
  const bool undoes = (counts_batch(*pooling) || image[0] == 1) && indices->rank() > 1 &&
                      indices->shape().back() == 1 && ops::infer_shapes(node) == ops::Shapes{Shape{image.elements()}};
  return undoes ? pooling : nullptr;
}

bool feeds_only_unpoolings(const Tensor* indices) {
  return !indices->is_exposed() && std::ranges::all_of(indices->uses(), [&](const Use& use) {
    if (use.node->op == Op::CAST && indices->dtype() == DType::INT64) {
      const Tensor* narrowed = use.node->output();
      return narrowed->dtype() == DType::INT32 && feeds_only_unpoolings(narrowed);
    }
    return use.node->is_custom("MaxUnpooling2D") && use.is(In::indices);
  });
}

bool counts_batch(const Node& pooling) {
  return pooling.is_custom("MaxPoolWithArgmax") && pooling.options[opt::include_batch_in_index];
}

}  // namespace opfit::transforms
