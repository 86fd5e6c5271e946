#include "transforms/metadata/kernel_gaps.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

using enum fb::BuiltinOperator;
using namespace forms;

// Measured by test/peers/probe_releases.py, which also checks the rows against the releases.
const std::vector<KernelGap>& kernel_gaps() {
  constexpr unsigned never = KernelGap::never;
  static const std::vector<KernelGap> gaps{
      // Layers
      {10, {FULLY_CONNECTED}, "int8 int16", channel_scales},
      {9, {FULLY_CONNECTED}, "int16"},
      {19, {FULLY_CONNECTED}, "int16", channel_scales_above_rank_2},
      {22, {FULLY_CONNECTED}, "int8", weights_zero_point, 12},
      {18, {FULLY_CONNECTED}, "float32*int8", one_output_channel, 17},
      {19, {FULLY_CONNECTED}, "int8*int4", channel_scales},
      {18, {FULLY_CONNECTED}, "int16*int4"},
      {first_with_blocks, {FULLY_CONNECTED, EMBEDDING_LOOKUP}, "", block_scales},
      {23, {FULLY_CONNECTED}, "float32*int4", no_block_scales},
      {19, {CONV_2D}, "float32*int4 int16*int4"},
      {9, {CONV_2D, TRANSPOSE_CONV}, "int16", int32_bias},
      {22, {CONV_2D, DEPTHWISE_CONV_2D}, "", same_padding_that_crops},
      {20, {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED}, "float32*float32", float16_on_one_side, 19},
      {never, {CONV_2D, DEPTHWISE_CONV_2D}, "", no_bias},
      {17, {TRANSPOSE_CONV}, "float32*int8"},
      {22, {CONV_3D}, "", dilation},
      {10, {BATCH_MATMUL}, "", rank_above<4>},
      {22, {BATCH_MATMUL}, "", adjoint_batch_on_one_matrix},
      {22, {BATCH_MATMUL}, "int16*int8"},
      {22, {BATCH_MATMUL}, "int8", weights_zero_point, 21},
      {10, {BATCH_MATMUL}, "float32*int8"},
      {20, {BATCH_MATMUL}, "float32*int8", channel_scales},
      {never, {BATCH_MATMUL}, "float32*int8", computed_weights},
      {never, {BATCH_MATMUL}, "float32*int8", several_batch_axes},
      {12, {UNIDIRECTIONAL_SEQUENCE_LSTM}, "int8"},
      {18, {EMBEDDING_LOOKUP}, "int8->float32", channel_scales},
      {18, {EMBEDDING_LOOKUP, DEQUANTIZE}, "int4"},
      {21, {EMBEDDING_LOOKUP, DEQUANTIZE}, "int2"},
      {21, {EMBEDDING_LOOKUP}, "int16 int32"},

      // Arithmetic
      {20, {DIV}, "int8"},
      {22, {DIV}, "int8 uint8", weights_zero_point, 20},
      {20, {GELU}, "int16"},
      {21, {DIV, EQUAL, GREATER, LESS_EQUAL, NOT_EQUAL, PRELU}, "int16"},
      {17, {PRELU}, "float32", one_slope},
      {22, {MAXIMUM, MINIMUM}, "float32", scalar_that_adds_axes, 21},
      {19, {LOGISTIC, TANH}, "int8 uint8", unusual_zero_point, 17},
      {22, {QUANTIZE}, "int8->int16 uint8->int16"},
      {8, {QUANTIZE}, "int32"},
      {22, {L2_NORMALIZATION}, "", rank_above<4>},
      {22, {SOFTMAX}, "int16", rank_above<4>},

      // Broadcasting
      {8, {SUB}, "", broadcast_above<4>},
      {10, {SELECT_V2}, "", broadcast_above<4>},
      {13, {ADD, SQUARED_DIFFERENCE}, "", broadcast_above<4>},
      {15, {MUL}, "", broadcast_above<4>},
      {15, {SUB}, "", broadcast_above<5>},
      {22, {DIV, MAXIMUM, MINIMUM, SELECT_V2}, "", broadcast_above<5>},
      {22, {SQUARED_DIFFERENCE}, "float32 int32", broadcast_above<4>},
      {22, {PRELU}, "int8 uint8 int16", broadcast_above<4>},
      {22, {EQUAL, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL, NOT_EQUAL}, "", broadcast_above<4>},
      {22, {BITWISE_XOR, FLOOR_DIV, FLOOR_MOD, LOGICAL_AND, LOGICAL_OR, POW, RIGHT_SHIFT}, "", broadcast_above<4>},

      // Reductions
      {14, {SUM}, "int8 uint8"},
      {20, {SUM}, "int16"},
      {23, {SUM}, "int8 uint8 int16", empty_input},  // the result is left unwritten
      {22, {REDUCE_PROD}, "int8 int16"},
      {15, {MEAN}, "", more_than_four_axes},
      {20, {MEAN, SUM}, "", no_axes, 18},
      {22, {MEAN, REDUCE_MAX, REDUCE_MIN, SUM}, "float32 int8 uint8", repeated_axis},
      {11, {UNSORTED_SEGMENT_MAX}, "", matrix_operand},

      // Data movement and control flow
      {8, {BROADCAST_TO}, "", int64_parameter},
      {14, {PAD, PADV2}, "", int64_parameter},
      {15, {REVERSE_V2}, "", several_axes},
      {22, {SLICE, STRIDED_SLICE}, "", rank_above<5>},
      {22, {STRIDED_SLICE}, "", new_axes_above_rank_5},
      {14, {IF}, "", matrix_operand, 12},
      {16, {}, "uint16"},  // as far as Python can show
      {16, {SPLIT}, "int64"},
      {20, {CONCATENATION, GATHER, GATHER_ND, PAD, PADV2, REVERSE_V2, SLICE, STRIDED_SLICE}, "float16"},
      {20, {PAD, PADV2}, "bool"},
      {21, {SELECT, SELECT_V2}, "float16 uint16 uint64"},
      {22, {SELECT, SELECT_V2}, "float64 complex64"},
      {22, {TILE}, "int16"},
      {22, {DYNAMIC_UPDATE_SLICE, FILL}, "uint8 uint32"},
      {22, {BATCH_TO_SPACE_ND, MIRROR_PAD, SPACE_TO_BATCH_ND}, "bool"},
      {22, {BATCH_TO_SPACE_ND, MIRROR_PAD, SPACE_TO_BATCH_ND, TILE, TRANSPOSE, UNPACK}, "float16 uint32"},
      {22,
       {BATCH_TO_SPACE_ND, DYNAMIC_UPDATE_SLICE, FILL, MIRROR_PAD, SLICE, SPACE_TO_BATCH_ND, STRIDED_SLICE, TILE,
        TRANSPOSE},
       "float64 uint16 uint64 complex64"},
      {never,
       {CONCATENATION, DEPTH_TO_SPACE, GATHER, GATHER_ND, PACK, PAD, PADV2, REVERSE_V2, SPACE_TO_DEPTH, SPLIT, SPLIT_V,
        UNPACK},
       "float64 uint16 uint64 complex64"},
      {never,
       {DEPTH_TO_SPACE, GATHER, GATHER_ND, PAD, PADV2, REVERSE_V2, SPACE_TO_DEPTH, SPLIT, SPLIT_V, UNPACK},
       "uint32"},
      {never, {DEPTH_TO_SPACE, PACK, SPACE_TO_DEPTH, SPLIT, SPLIT_V}, "float16 bool"},
      {never, {DEPTH_TO_SPACE, SPACE_TO_DEPTH}, "int16"},
      {never, {BATCH_MATMUL, PAD, PADV2}, "", rank_above<5>},
      {never, {FLOOR_DIV, UNPACK}, "int64"},
  };
  return gaps;
}

bool starts_with_one_of(std::string_view signature, std::string_view starts) {
  while (!starts.empty()) {
    const std::string_view start = starts.substr(0, starts.find(' '));
    if (signature.starts_with(start)) return true;
    starts.remove_prefix(std::min(start.size() + 1, starts.size()));
  }
  return false;
}

}  // namespace

std::vector<const KernelGap*> kernel_gaps_of(const Node& node) {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || node.op == CUSTOM) return {};
  std::vector<const KernelGap*> found;
  try {
    const std::string signature = definition->types.empty() ? "" : cat(ops::typing_of(node, *definition));
    for (const KernelGap& gap : kernel_gaps())
      if ((gap.ops.empty() || std::ranges::count(gap.ops, node.op) > 0) &&
          (gap.types.empty() || starts_with_one_of(signature, gap.types)) &&
          (gap.form.matches == nullptr || gap.form.matches(node)))
        found.push_back(&gap);
  } catch (const Error&) {
    return {};
  }
  return found;
}

bool no_release_has_types_of(const Node& node) {
  return std::ranges::any_of(kernel_gaps_of(node), [](const KernelGap* gap) {
    return gap->fixed_in == KernelGap::never && gap->form.matches == nullptr;
  });
}

std::string describe_gap(const KernelGap& gap, const Node& node) {
  const std::string signature =
      gap.types.empty() ? node.op_name() : cat(ops::typing_of(node, *ops::find_definition(node)));
  return gap.form.text.empty() ? signature : cat(signature, " with ", gap.form.text);
}

}  // namespace opfit::transforms
