#pragma once

#include <algorithm>

#include "ops/definition.hpp"
#include "ops/window.hpp"
#include "targets/target.hpp"

// Rules that several backends have, and the pieces that rules are made of.
namespace opfit::targets {

template <class... Parts>
Finding finding_when(bool broken, const Parts&... parts) {
  return broken ? Finding(cat(parts...)) : std::nullopt;
}

using Check = std::function<Finding(const Node&)>;

// A rule whose violation the backend notices, and one that it overlooks with the given result.
Rule rule(std::string id, std::vector<Op> ops, std::string must, Check violation);
Rule rule(std::string id, std::vector<Op> ops, FailureMode failure, std::string must, Check violation);

template <class T>
bool is_among(T value, std::initializer_list<T> list) {
  return std::ranges::find(list, value) != list.end();
}

// The first finding on any of the tensors, or of the node's inputs and outputs, with that tensor's name in front.
Finding find_in(const Tensors& tensors, const std::function<Finding(const Tensor&)>& inspect);
Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect);

// The inputs that hold axes, sizes and bounds. An omitted one is null.
Tensors parameters_of(const Node& node);

// The inputs that are neither weights nor parameters, and the outputs.
Tensors data_operands(const Node& node);

// A layer's weights, or the right operand of a product.
const Tensor* weights_of(const Node& node);

// The window of a pooling or a 2-D convolution. That of a transposed convolution slides over its result.
ops::Window window_of(const Node& node);

// Empty for a computed input, which another rule reports.
std::vector<int64_t> constant_values(const Node& node, In name);

// The same for the input `axes`, with each axis counted from the front of the data.
std::vector<int> constant_axes(const Node& node);

// The length of each output of a SPLIT or SPLIT_V, along the axis that is split.
Shape split_sizes(const Node& node);

std::string braced(const std::vector<int64_t>& values);  // "{1,2}"

Finding unused_output(const Node& node);

// For an operator without a definition, one with the defaults.
const ops::Definition& definition_of(const Operation& operation);

// How the tensor is stored, if not as its plain elements.
Finding encoded_data(const Tensor& tensor);

// Whether a STRIDED_SLICE keeps every axis, and goes forwards between constant bounds that lie within it.
bool is_plain_slice(const Node& node);

// For a backend that follows a change of batch, in place of the common rule `static-shape`.
Rule dynamic_batch_only();
Rule rank_at_most(int limit);
// For a target file that stands alone, and so may say nothing about types.
Rule litert_kernel_rule();
ModelRule computed_outputs();
ModelRule no_read_output();

// The checks that any target file can name.
std::vector<Rule> common_rules();

}  // namespace opfit::targets
