#include "targets/passes.hpp"

#include "driver/transform.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/interface/narrow_io.hpp"
#include "transforms/metadata/update.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/workarounds/overwrites.hpp"

namespace opfit {

rewrite::Passes passes_for(const TransformOptions& options) {
  using namespace transforms;
  const targets::Target* target = options.target.get();
  const bool optimizes = options.optimize || target != nullptr;
  // A plain conversion is lossless: it cleans up only what it made itself.
  const CleanupScope scope = target != nullptr ? targets::cleanup_scope(*target)
                                               : CleanupScope{optimizes || !options.input_shapes.empty(), optimizes};

  Passes passes{check_custom_ops(options.custom_patterns)};
  if (scope.whole_graph) passes.push_back(propagate_shapes(options.input_shapes));
  if (options.io_int32) passes.push_back(narrow_io());
  passes.push_back(resolve_tensor_lists());
  if (optimizes)
    passes.insert(passes.end(),
                  {inline_calls(target != nullptr ? target->operators : std::vector{Op::WHILE}), clean_up(scope)});
  if (target != nullptr) passes.push_back(targets::lower_custom_ops(*target, options.custom_patterns));
  passes.insert(passes.end(), {resolve_custom_ops(options.custom_patterns), clean_up(scope)});
  if (target != nullptr) passes.push_back(targets::legalize(*target));
  if (optimizes) passes.push_back(drop_unused_subgraphs());
  passes.push_back(guard_against_overwrites(scope, target != nullptr && !target->has_fallback));
  passes.push_back(update_metadata());
  return passes;
}

}  // namespace opfit
