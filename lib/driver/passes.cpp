#include "targets/passes.hpp"

#include "driver/transform.hpp"
#include "targets/onnx_target.hpp"
#include "targets/runtime_release.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/interface/narrow_io.hpp"
#include "transforms/interface/port_types.hpp"
#include "transforms/metadata/update.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/workarounds/overwrites.hpp"

namespace opfit {
namespace {

using namespace transforms;

void append(Passes& passes, const Passes& more) { passes.insert(passes.end(), more.begin(), more.end()); }

// From builtins and custom operators to what the target has, if there is one.
Passes fitting_passes(const TransformOptions& options, const CleanupScope& scope) {
  Passes passes;
  if (options.target) passes.push_back(targets::lower_custom_ops(*options.target, options.custom_patterns));
  append(passes, {resolve_custom_ops(options.custom_patterns), clean_up(scope)});
  if (options.target) passes.push_back(targets::legalize(*options.target));
  return passes;
}

Passes onnx_passes(const TransformOptions& options, int opset) {
  const auto onnx = targets::onnx_target(std::max(opset, onnx::least_opset));
  return {{"lower-for-onnx", [onnx, &options](PassContext& context) {
             for (const Pass& pass : {targets::lower_custom_ops(*onnx, options.custom_patterns),
                                      resolve_custom_ops(options.custom_patterns),
                                      clean_up(targets::cleanup_scope(*onnx)), targets::legalize(*onnx)})
               pass.run(context);
           }}};
}

Passes quantizing_passes(const TransformOptions& options, quantizer::Request request) {
  if (options.target)
    request.misfits = [&options](Model& model) {
      PassContext trial(model, options.policy());
      for (const Pass& pass : fitting_passes(options, targets::cleanup_scope(*options.target))) pass.run(trial);
      std::vector<size_t> origins;
      for (const Node& node : model.main().nodes())
        if (!fits(node, *options.target)) origins.push_back(node.origin.node);
      return origins;
    };
  // This operator is quantised whole, so that each target can choose its own form for it afterwards.
  Patterns others = options.custom_patterns;
  std::erase_if(others, [](const Pattern* pattern) { return pattern->custom_kind == "MaxPoolWithArgmax"; });
  return {resolve_custom_ops(others), quantizer::prepare(request.mode), quantizer::quantize(std::move(request))};
}

}  // namespace

Passes passes_for(const TransformOptions& options) {
  const targets::Target* target = options.target.get();
  const bool has_release = !options.runtime_version.empty();
  const bool optimizes =
      options.optimize || target != nullptr || options.quantization || has_release || options.onnx_opset;
  // A plain conversion is lossless: it cleans up only what it made itself.
  const CleanupScope scope = target != nullptr ? targets::cleanup_scope(*target)
                                               : CleanupScope{optimizes || !options.input_shapes.empty(), optimizes};
  Passes passes;
  if (!options.cut.empty()) passes.push_back(cut(options.cut));
  passes.push_back(check_custom_ops(options.custom_patterns));
  if (scope.whole_graph) passes.push_back(propagate_shapes(options.input_shapes));
  if (options.io_int32) passes.push_back(narrow_io());
  passes.push_back(resolve_tensor_lists());
  if (optimizes)
    append(passes, {inline_calls(target != nullptr ? target->operators : std::vector{Op::WHILE}), clean_up(scope)});
  if (options.quantization) append(passes, quantizing_passes(options, *options.quantization));
  if (options.input_type || options.output_type)
    passes.push_back(set_port_types(options.input_type, options.output_type));
  if (target != nullptr || !options.onnx_opset) append(passes, fitting_passes(options, scope));
  if (options.onnx_opset) append(passes, onnx_passes(options, *options.onnx_opset));
  if (has_release) passes.push_back(targets::fit_runtime_release(options.runtime_version));
  if (optimizes) passes.push_back(drop_unused_subgraphs());
  if (!options.onnx_opset)
    passes.push_back(guard_against_overwrites(scope, target != nullptr && !target->has_fallback));
  passes.push_back(update_metadata(has_release || !options.cut.empty()));
  return passes;
}

}  // namespace opfit
