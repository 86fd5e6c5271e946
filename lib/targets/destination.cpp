#include "targets/destination.hpp"

#include "targets/fit.hpp"
#include "targets/passes.hpp"
#include "transforms/custom_ops/resolve.hpp"

namespace opfit::targets {

bool Destination::takes(const Node& node) const {
  return (!backend || fits(node, *backend)) && (!release || fits(node, *release));
}

void Destination::lower(PassContext& trial) const {
  for (const Target* target : {backend.get(), onnx.get()}) {
    if (target == nullptr) continue;
    lower_custom_ops(trial, *target, custom_patterns);
    transforms::resolve_custom_ops(trial, custom_patterns);
    transforms::clean_up_model(trial, cleanup_scope(*target));
    legalize(trial, *target);
  }
  if (release) legalize(trial, *release);
}

}  // namespace opfit::targets
