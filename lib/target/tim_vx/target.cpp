#include "rewrite/lowerings.hpp"
#include "target/tim_vx/tim_vx.hpp"

namespace opfit::target {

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
#define LOWERING(name) &rewrite::name(),
#include "target/tim_vx/lowerings.def"
#undef LOWERING
          },
      .improvements = {&rewrite::fold_pad()},
      .backend_call = tim_vx_call};
  return target;
}

}  // namespace opfit::target
