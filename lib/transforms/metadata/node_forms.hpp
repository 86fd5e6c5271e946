#pragma once

#include "ir/graph.hpp"

namespace opfit::transforms {

// A property of a node that neither its version nor its types show.
struct NodeForm {
  std::string_view text;                   // follows "with"
  bool (*matches)(const Node&) = nullptr;  // may be an Error for a node that is not valid
};

namespace forms {

extern const NodeForm channel_scales, channel_scales_above_rank_2, block_scales, no_block_scales, weights_zero_point,
    computed_weights, one_output_channel, no_bias, int32_bias, float16_on_one_side, same_padding_that_crops, dilation,
    adjoint_batch_on_one_matrix, several_batch_axes, one_slope, scalar_that_adds_axes, unusual_zero_point,
    new_axes_above_rank_5, empty_input, no_axes, several_axes, more_than_four_axes, repeated_axis, int64_parameter,
    matrix_operand;

int highest_rank(const Node& node);
bool broadcasts(const Node& node);

template <int Rank>
inline constexpr NodeForm rank_above{Rank == 4 ? "a rank above 4" : "a rank above 5",
                                     [](const Node& node) { return highest_rank(node) > Rank; }};

template <int Rank>
inline constexpr NodeForm broadcast_above{
    Rank == 4 ? "broadcasting above rank 4" : "broadcasting above rank 5",
    [](const Node& node) { return highest_rank(node) > Rank && broadcasts(node); }};

}  // namespace forms
}  // namespace opfit::transforms
