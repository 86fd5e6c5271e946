#include "transforms/simplify/for_running.hpp"

#include "ir/copy.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit::transforms {

Model simplified_for_running(const Model& model) {
  Model simplified = clone(model);
  try {
    PassContext context(simplified, {.least = Exactness::within_rounding});
    inline_calls(context, [](const Node& call) { return call.op == Op::WHILE; });
    clean_up_model(context, {.whole_graph = true,
                             .more = {&drop_broadcast(), &fold_transpose_into_product(), &scale_smaller_factor(),
                                      &group_product(), &hoist_slice(), &convolve_before_repeating()}});
  } catch (const Error&) {
    return clone(model);  // the runtime takes some graphs that cannot be rewritten, and names the fault in the rest
  }
  return simplified;
}

}  // namespace opfit::transforms
