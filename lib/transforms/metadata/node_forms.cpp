#include "transforms/metadata/node_forms.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "ops/weights.hpp"
#include "ops/window.hpp"

namespace opfit::transforms::forms {
namespace {

const Tensor* bias_of(const Node& layer) { return layer.optional_input(In::bias); }

// A layer's weights, the right operand of a product or quotient, or the table of a lookup.
const Tensor* weights_of(const Node& node) {
  if (node.op == Op::EMBEDDING_LOOKUP) return node.input(In::data);
  return node.input(node.find_position(In::rhs) ? In::rhs : In::weights);
}

bool is_from_float16(const Tensor* x) {
  const Node* source = x->producer();
  return source != nullptr && source->op == Op::DEQUANTIZE && source->input()->dtype() == DType::FLOAT16;
}

}  // namespace

int highest_rank(const Node& node) {
  int rank = node.output()->rank();
  for (const Tensor* x : node.inputs())
    if (x != nullptr) rank = std::max<int>(rank, x->rank());
  return rank;
}

bool broadcasts(const Node& node) {
  return std::ranges::any_of(
      node.inputs(), [&](const Tensor* x) { return x != nullptr && open_shape(x) != open_shape(node.input()); });
}

const NodeForm channel_scales{"a scale for each channel",
                              [](const Node& node) { return weights_of(node)->quant().is_per_channel(); }};

const NodeForm channel_scales_above_rank_2{"a scale for each channel and a result above rank 2", [](const Node& node) {
                                             return channel_scales.matches(node) && node.options[opt::keep_num_dims] &&
                                                    node.input()->rank() != 2;
                                           }};

const NodeForm block_scales{"a scale for each block",
                            [](const Node& node) { return ops::blocks_of(*weights_of(node)) != nullptr; }};

const NodeForm no_block_scales{"scales that are not by block",
                               [](const Node& node) { return !block_scales.matches(node); }};

const NodeForm weights_zero_point{"a zero point in its second operand",
                                  [](const Node& node) { return weights_of(node)->quant().zero_point() != 0; }};

const NodeForm computed_weights{"computed weights", [](const Node& node) { return !weights_of(node)->is_constant(); }};

const NodeForm one_output_channel{"one output channel",
                                  [](const Node& node) { return weights_of(node)->shape()[0] == 1; }};

const NodeForm no_bias{"no bias", [](const Node& node) { return bias_of(node) == nullptr; }};

const NodeForm int32_bias{"an int32 bias", [](const Node& node) {
                            return bias_of(node) != nullptr && bias_of(node)->dtype() == DType::INT32;
                          }};

const NodeForm float16_on_one_side{
    "only one of its weights and bias in float16", [](const Node& node) {
      if (bias_of(node) == nullptr) return false;
      const bool has_half_weights = is_from_float16(weights_of(node)), has_half_bias = is_from_float16(bias_of(node));
      return has_half_weights != has_half_bias && (has_half_bias || node.op != Op::FULLY_CONNECTED);
    }};

const NodeForm same_padding_that_crops{
    "SAME padding and windows that stop short of the edge", [](const Node& node) {
      const Shape& filter = weights_of(node)->shape();
      if (node.options[opt::padding] != Padding::SAME || filter.elements(1, 3) == 1) return false;
      const ops::Window window = ops::Window::of(node.input()->shape(), node.options, filter[1], filter[2]);
      const auto crops = [&](const ops::WindowAxis& along, int axis) {
        return node.input()->is_dynamic(axis) ? along.stride > along.extent()
                                              : along.start(along.output - 1) + along.extent() < along.input;
      };
      return crops(window.rows, 1) || crops(window.columns, 2);
    }};

const NodeForm dilation{"dilation", [](const Node& node) {
                          return node.options[opt::dilation_d_factor] > 1 || node.options[opt::dilation_h_factor] > 1 ||
                                 node.options[opt::dilation_w_factor] > 1;
                        }};

const NodeForm adjoint_batch_on_one_matrix{"adj_x and a batch that shares one right matrix", [](const Node& node) {
                                             const Shape left = open_shape(node.input(In::lhs)),
                                                         right = open_shape(node.input(In::rhs));
                                             return node.options[opt::adj_x] && left.rank() > 2 && right.rank() > 2 &&
                                                    left[left.rank() - 3] != 1 && right[right.rank() - 3] == 1;
                                           }};

const NodeForm several_batch_axes{"several batch axes", [](const Node& node) {
                                    const Shape shape = open_shape(node.output());
                                    return shape.rank() > 3 && std::count_if(shape.begin(), shape.end() - 2,
                                                                             [](Dim size) { return size != 1; }) > 1;
                                  }};

const NodeForm one_slope{"one slope for all channels", [](const Node& node) {
                           return node.input(In::rhs)->rank() > 0 && node.input(In::rhs)->shape().elements() == 1 &&
                                  node.input()->rank() > 0 && node.input()->shape().back() > 1;
                         }};

const NodeForm scalar_that_adds_axes{
    "a one-element constant of higher rank than its other operand", [](const Node& node) {
      const auto adds_axes = [](const Tensor* a, const Tensor* b) {
        return a->is_constant() && a->shape().elements() == 1 && a->rank() > b->rank();
      };
      return adds_axes(node.input(In::lhs), node.input(In::rhs)) || adds_axes(node.input(In::rhs), node.input(In::lhs));
    }};

const NodeForm unusual_zero_point{"an unusual zero point in its result", [](const Node& node) {
                                    const int64_t least = node.output()->dtype() == DType::INT8 ? INT8_MIN : 0;
                                    return node.output()->quant().zero_point() !=
                                           (node.op == Op::TANH ? least + 128 : least);
                                  }};

const NodeForm new_axes_above_rank_5{
    "new axes that take its input above rank 5", [](const Node& node) {
      return node.input()->rank() + std::popcount(static_cast<uint32_t>(node.options[opt::new_axis_mask])) > 5;
    }};

const NodeForm empty_input{"an empty input", [](const Node& node) { return node.input()->shape().elements() == 0; }};

const NodeForm no_axes{"no axes", [](const Node& node) { return node.input(In::axes)->shape().elements() == 0; }};

const NodeForm several_axes{"several axes",
                            [](const Node& node) { return node.input(In::axes)->shape().elements() > 1; }};

const NodeForm more_than_four_axes{"more than four axes",
                                   [](const Node& node) { return node.input(In::axes)->shape().elements() > 4; }};

const NodeForm repeated_axis{"a repeated axis", [](const Node& node) {
                               if (!node.input(In::axes)->is_plain_constant() || !has_known_input_ranks(node))
                                 return false;
                               std::set<int> seen;
                               return std::ranges::any_of(node.input(In::axes)->value().integers(), [&](int64_t axis) {
                                 return !seen.insert(node.input()->shape().axis(axis)).second;
                               });
                             }};

// These two go by position, since the operators that have them name their second input differently.
const NodeForm int64_parameter{"an int64 parameter",
                               [](const Node& node) { return node.input(1)->dtype() == DType::INT64; }};

const NodeForm matrix_operand{"a second operand above rank 1",
                              [](const Node& node) { return node.input(1)->rank() > 1; }};

}  // namespace opfit::transforms::forms
