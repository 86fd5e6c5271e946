#include "targets/tim_vx/tim_vx.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {

const Target& tim_vx() {
  static const Target target{
      .name = "tim-vx",
      .title = "VeriSilicon NPUs, through TIM-VX and tflite-vx-delegate",
      .provenance =
          "The rules come from the source of tflite-vx-delegate (January 2025) and TIM-VX 1.2.22, and were not run on "
          "a device.",
      .operators = tim_vx_operators(),
      .rules = tim_vx_rules(),
      .lowerings =
          {
#define LOWERING(name) &transforms::name(),
#include "targets/tim_vx/lowerings.def"
#undef LOWERING
          },
      // Narrowing also concerns the final RESHAPEs, which may stay on the host, but should do so in int32.
      .improvements = {&transforms::fold_pad(), &transforms::read_scalar_as_vector(), &transforms::narrow_int64()},
      .backend_call = tim_vx_call};
  return target;
}

}  // namespace opfit::targets
