#include "targets/mlu/mlu.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {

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
#define LOWERING(name) &transforms::name(),
#include "targets/mlu/lowerings.def"
#undef LOWERING
          },
      // Weights first, since a convolution takes in a PAD only if it then fits.
      .improvements = {&transforms::unpooling_by_scaling(), &transforms::expand_weights(), &transforms::fold_pad()},
      .backend_call = cnml::backend_call,
      .remark = cnml::remark};
  return target;
}

}  // namespace opfit::targets
