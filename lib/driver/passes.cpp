#include "targets/passes.hpp"

#include "driver/transform.hpp"
#include "targets/onert/plain_circle.hpp"
#include "targets/onnx_target.hpp"
#include "targets/runtime_release.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/interface/narrow_io.hpp"
#include "transforms/interface/port_types.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
#include "transforms/metadata/runtime_version.hpp"
#include "transforms/metadata/update.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_batch.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/duplicates.hpp"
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
  const auto onnx = targets::onnx_target(std::max(opset, onnx::min_opset));
  return {{"lower-for-onnx", [onnx, &options](PassContext& context) {
             for (const Pass& pass : {targets::lower_custom_ops(*onnx, options.custom_patterns),
                                      resolve_custom_ops(options.custom_patterns),
                                      clean_up(targets::cleanup_scope(*onnx)), targets::legalize(*onnx)})
               pass.run(context);
           }}};
}

// Fits the model to where it is going, as later passes will, and gives the origins of the operators that do not fit.
std::vector<size_t> trial_misfits(Model& model, const TransformOptions& options) {
  PassContext trial(model, options.policy());
  Passes passes;
  if (options.target) passes = fitting_passes(options, targets::cleanup_scope(*options.target));
  if (options.onnx_opset) append(passes, onnx_passes(options, *options.onnx_opset));
  if (!options.runtime_version.empty()) passes.push_back(targets::fit_runtime_release(options.runtime_version));
  for (const Pass& pass : passes) pass.run(trial);
  std::optional<targets::Target> release;
  if (!options.runtime_version.empty()) release = targets::release_target(options.runtime_version);
  std::vector<size_t> origins;
  for (const Node& node : model.main().nodes())
    if ((options.target && !fits(node, *options.target)) || (release && !fits(node, *release)))
      origins.push_back(node.origin.node);
  return origins;
}

// ONNX has an LSTM that starts from zero. An int8 LSTM would become float, so it stays wherever it can run.
bool keeps_lstm_under_reset(const Node& lstm, const TransformOptions& options) {
  if (options.onnx_opset) return !options.quantization && fits(lstm, *targets::onnx_target(onnx::min_opset));
  return options.target && lstm.input()->dtype() != DType::FLOAT32 &&
         (options.target->has_fallback || fits(lstm, *options.target));
}

Pass refuse_state_in_onnx() {
  return {"check-state", [](PassContext& context) {
            for (const Graph& graph : context.model.subgraphs)
              if (const auto node = std::ranges::find_if(graph.nodes(), keeps_state); node != graph.nodes().end())
                fail(node->label(), " keeps state from run to run, which ONNX cannot; ", state_advice);
          }};
}

Passes quantizing_passes(const TransformOptions& options, quantizer::Request request) {
  if (options.target || options.onnx_opset || !options.runtime_version.empty())
    request.misfits = [&options](Model& model) { return trial_misfits(model, options); };
  request.allows_blocks = options.runtime_version.empty() ||
                          release_numbers(options.runtime_version) >= ReleaseNumbers{2, first_with_blocks};
  request.input_type = options.input_type;
  request.output_type = options.output_type;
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
  CleanupScope first_scope = scope;
  first_scope.precedes_quantization = options.quantization.has_value();
  const bool keeps_all_state = options.state == StateMode::keep;
  if (!options.cut.empty()) passes.push_back(cut(options.cut));
  passes.push_back(check_custom_ops(options.custom_patterns));
  if (!keeps_all_state) passes.push_back(separate_written_variables(options.state));
  if (target != nullptr && target->uses_stored_batch) passes.push_back(fix_stored_batch(options.input_shapes));
  if (scope.whole_graph) passes.push_back(propagate_shapes(options.input_shapes));
  if (!keeps_all_state)
    passes.push_back(
        separate_state(options.state, [&options](const Node& lstm) { return keeps_lstm_under_reset(lstm, options); }));
  else if (options.onnx_opset)
    passes.push_back(refuse_state_in_onnx());
  if (options.io_int32) passes.push_back(narrow_io());
  passes.push_back(resolve_tensor_lists(scope.whole_graph));
  if (optimizes)
    append(passes,
           {inline_calls(target != nullptr ? target->operators : std::vector{Op::WHILE}), clean_up(first_scope)});
  if (options.quantization) append(passes, quantizing_passes(options, *options.quantization));
  if (options.input_type || options.output_type)
    passes.push_back(set_port_types(options.input_type, options.output_type));
  if (target != nullptr || !options.onnx_opset) append(passes, fitting_passes(options, scope));
  if (options.onnx_opset) append(passes, onnx_passes(options, *options.onnx_opset));
  if (has_release) passes.push_back(targets::fit_runtime_release(options.runtime_version));
  if (options.is_for_circle && target == nullptr) passes.push_back(targets::avoid_onert_faults(scope));
  if (optimizes) passes.push_back(drop_unused_subgraphs());
  if (!options.onnx_opset)
    passes.push_back(guard_against_overwrites(scope, target != nullptr && !target->has_fallback));
  passes.push_back(share_new_buffers());
  passes.push_back(update_metadata(has_release || !options.cut.empty(), options.runtime_version));
  return passes;
}

}  // namespace opfit
