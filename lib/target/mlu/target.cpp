#include "rewrite/lowerings.hpp"
#include "rewrite/patterns.hpp"
#include "target/mlu/mlu.hpp"

namespace opfit::target {

const Target& mlu() {
  using enum fb::BuiltinOperator;
  static const Target target{
      .name = "mlu",
      .title = "Cambricon MLU (CNML)",
      .provenance = "The rules come from the source of Paddle-Lite 2.11's CNML bridges, and were not run on a device.",
      .operators = {CONV_2D,
                    DEPTHWISE_CONV_2D,
                    FULLY_CONNECTED,
                    MAX_POOL_2D,
                    AVERAGE_POOL_2D,
                    ARG_MAX,
                    SPLIT,
                    SPLIT_V,
                    CONCATENATION,
                    SLICE,
                    STRIDED_SLICE,
                    ADD,
                    MUL,
                    RELU,
                    RELU6,
                    LOGISTIC,
                    LEAKY_RELU,
                    SOFTMAX,
                    RESHAPE,
                    SQUEEZE,
                    EXPAND_DIMS,
                    TRANSPOSE,
                    RESIZE_NEAREST_NEIGHBOR},
      .rules = cnml::rules(),
      .lowerings =
          {
#define LOWERING(name) &rewrite::name(),
#include "target/mlu/lowerings.def"
#undef LOWERING
          },
      // Weights first, since a convolution takes in a PAD only if it then fits.
      .improvements = {&rewrite::unpooling_by_scaling(), &rewrite::expand_weights(), &rewrite::fold_pad()},
      .backend_call = cnml::backend_call,
      .remark = cnml::remark};
  return target;
}

}  // namespace opfit::target
