#include "transforms/shapes/stored_batch.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "transforms/shapes/propagation.hpp"

namespace opfit::transforms {
namespace {

// The only axis of a vector is a length, whose stored size of 1 nobody wants.
Tensors inputs_with_dynamic_batch(const Model& model) {
  Tensors inputs;
  for (const EntryPoint& entry : entry_points(model))
    for (Tensor* input : entry.graph->inputs())
      if (input->rank() > 1 && input->shape()[0] > 0 && open_shape(input) == input->shape().with(0, dynamic_dim))
        inputs.push_back(input);
  return inputs;
}

}  // namespace

void fix_stored_batch(PassContext& context, const std::vector<InputShape>& given) {
  Tensors inputs = inputs_with_dynamic_batch(context.model);
  for (const InputShape& shape : given) {
    const Tensor* input = input_for(shape, EntryPoint::of(context.model));
    if (input->rank() > 0 && input->shape()[0] != shape.shape[0]) return;
    std::erase(inputs, input);
  }
  for (Tensor* input : inputs) {
    input->dim_names.clear();
    context.log.fixed_inputs.emplace_back(input->name, input->shape());
  }
}

std::optional<Model> with_stored_batch(const Model& model) {
  if (inputs_with_dynamic_batch(model).empty()) return std::nullopt;
  Model inferred = clone(model);
  PassContext context(inferred, {});
  try {
    fix_stored_batch(context, {});
    propagate_shapes(context, {});
  } catch (const Error&) {
    return std::nullopt;  // the stored shapes do not fit together
  }
  Model seen = clone(model);
  for (size_t subgraph = 0; subgraph < seen.subgraphs.size(); ++subgraph)
    for (Tensor& tensor : seen.subgraphs[subgraph].tensors())
      if (const Tensor& known = inferred.subgraphs[subgraph].tensors()[tensor.id()];
          has_known_shape(known) && known.shape() == tensor.shape())
        tensor.dim_names.clear();
  return seen;
}

}  // namespace opfit::transforms
