#include "format/custom/decoders.hpp"

#include <algorithm>
#include <array>

#include "format/custom/argmax_pool.hpp"
#include "format/custom/detection.hpp"
#include "format/custom/pool_struct.hpp"
#include "format/custom/tensorflow.hpp"
#include "format/custom/tensorflow_names.hpp"
#include "format/custom/transpose_conv_bias.hpp"

namespace opfit::format {
namespace {

struct Decoder {
  std::string_view name;
  std::string_view kind;
  Attributes (*encoding)(const Bytes& options);
  Options (*decode)(const Attributes& attributes, const Node& node);
};

constexpr std::array decoders{
    Decoder{transpose_conv_bias_kind, transpose_conv_bias_kind, transpose_conv_struct, decode_transpose_conv_bias},
    Decoder{"AddV2", "AddV2", flexbuffer_attributes, decode_add_v2},
    Decoder{"FlexAddV2", "AddV2", node_def_attributes, decode_add_v2},
    Decoder{"BatchMatMulV2", "BatchMatMulV2", flexbuffer_attributes, decode_batch_matmul_v2},
    Decoder{"FlexBatchMatMulV2", "BatchMatMulV2", node_def_attributes, decode_batch_matmul_v2},
    Decoder{"FlexBatchMatMulV3", "BatchMatMulV2", node_def_attributes, decode_batch_matmul_v2},
    Decoder{"MatMul", "MatMul", flexbuffer_attributes, decode_matmul},
    Decoder{"FlexMatMul", "MatMul", node_def_attributes, decode_matmul},
    Decoder{"SplitV", "SplitV", flexbuffer_attributes, decode_split_v},
    Decoder{"FlexSplitV", "SplitV", node_def_attributes, decode_split_v},
    Decoder{"MaxPoolWithArgmax", argmax_pool_kind, flexbuffer_attributes, decode_argmax_pool},
    Decoder{"FlexMaxPoolWithArgmax", argmax_pool_kind, node_def_attributes, decode_argmax_pool},
    Decoder{window_argmax_pool_kind, window_argmax_pool_kind, pool_struct_attributes, decode_window_argmax_pool},
    Decoder{unpooling_kind, unpooling_kind, pool_struct_attributes, decode_unpooling},
    Decoder{detection_kind, detection_kind, flexbuffer_attributes, decode_detection},
};

// ADD lacks these types, so the operator counts as its equivalent, which is lowered through a wider type.
bool is_narrow_sum(const Decoder& decoder, const Node& node) {
  const Tensor* x = node.optional_input(0);
  return decoder.kind == "AddV2" && x != nullptr && bit_width(x->dtype()) <= 16 && x->dtype() != DType::INT16 &&
         x->quant().empty();
}

}  // namespace

std::vector<std::string_view> known_custom_names() {
  std::vector<std::string_view> names(decoders.size());
  std::ranges::transform(decoders, names.begin(), &Decoder::name);
  std::ranges::copy(tensorflow_names(), std::back_inserter(names));
  return names;
}

void decode_custom_operator(CustomOperator& custom, Node& node) {
  const auto* decoder = std::ranges::find(decoders, custom.name, &Decoder::name);
  if (decoder == decoders.end() || is_narrow_sum(*decoder, node)) return decode_tensorflow_operator(custom, node);
  custom.kind = decoder->kind;
  try {
    if (node.options.table() != nullptr) fail("it has a builtin operator's ", node.options.table()->name);
    require(custom.options.size() <= max_small_custom_options, "its options take ", custom.options.size(),
            " bytes, more than the limit of ", max_small_custom_options);
    node.options = decoder->decode(decoder->encoding(custom.options), node);
  } catch (const Error& error) {
    custom.fault = error.what();
  }
}

}  // namespace opfit::format
