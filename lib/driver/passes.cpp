#include "driver/passes.hpp"

#include "driver/declared_changes.hpp"
#include "driver/native_models.hpp"
#include "import/expansions/expand.hpp"
#include "targets/onert/plain_circle.hpp"
#include "targets/onnx_target.hpp"
#include "targets/passes.hpp"
#include "targets/runtime_release.hpp"
#include "targets/target_file.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/interface/channels_first.hpp"
#include "transforms/interface/channels_last.hpp"
#include "transforms/interface/narrow_io.hpp"
#include "transforms/interface/pixels.hpp"
#include "transforms/interface/port_types.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/metadata/update.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_batch.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/duplicates.hpp"
#include "transforms/simplify/for_quantization.hpp"
#include "transforms/state/ports.hpp"
#include "transforms/workarounds/overwrites.hpp"

namespace opfit {
namespace {

using namespace transforms;

// The passes' conditions and arguments that follow from several options.
struct Plan : targets::Destination {
  Plan(const TransformOptions& options, std::shared_ptr<const targets::Target> target)
      : Destination{.backend = std::move(target), .custom_patterns = options.custom_patterns} {
    if (options.onnx_opset)
      onnx = targets::onnx_target(*options.onnx_opset > 0 ? *options.onnx_opset : opfit::onnx::default_opset);
    if (!options.runtime_version.empty())
      release = std::make_shared<targets::Target>(targets::release_target(options.runtime_version));
    optimizes = options.optimize || options.quantization || options.channels_last || has_target();
    // A plain conversion is lossless: it cleans up only what it made itself.
    scope = backend ? targets::cleanup_scope(*backend)
                    : CleanupScope{optimizes || !options.input_shapes.empty(), optimizes};
    // Without a target, the model most likely runs on LiteRT's default delegate.
    if (optimizes && !has_target()) scope.time_of = targets::time_on(*targets::find_target("xnnpack"));
    first_scope = scope;
    first_scope.precedes_quantization = options.quantization.has_value();
    const bool is_for_litert = !has_target() && !options.is_for_circle && !options.channels_last &&
                               !(options.quantization && is_static(options.quantization->mode));
    keeps_call = [this, is_for_litert](const Node& call) {
      if (backend) return std::ranges::count(backend->operators, call.op) > 0;
      return call.op == Op::WHILE || (is_for_litert && has_litert_kernel(call));
    };
    // This operator is quantised whole, so that each target can choose its own form for it afterwards.
    std::ranges::copy_if(custom_patterns, std::back_inserter(float_patterns),
                         [](const Pattern* pattern) { return pattern->custom_kind != "MaxPoolWithArgmax"; });
    // ONNX has an LSTM that starts from zero. An int8 LSTM would become float, so it stays wherever it can run.
    keeps_lstm = [this, &options](const Node& lstm) {
      if (onnx) return !options.quantization && fits(lstm, *targets::onnx_target(opfit::onnx::default_opset));
      return backend && lstm.input()->dtype() != DType::FLOAT32 && (backend->has_fallback || fits(lstm, *backend));
    };
  }

  bool optimizes = false;
  CleanupScope first_scope;
  CleanupScope scope;
  KeepsCall keeps_call;
  Patterns float_patterns;                      // for the custom operators that are replaced before quantisation
  std::function<bool(const Node&)> keeps_lstm;  // under --state reset
};

void choose_signature(PassContext& context, const TransformOptions& options) {
  const Signature* kept = EntryPoint::of(context.model, options.signature).signature;
  for (const Signature& other : context.model.signatures)
    if (&other != kept && options.signature.empty())
      context.warn(cat("the signature ", in_quotes(other.key), " was left out, since ",
                       options.cut.empty() ? "an ONNX file has one graph" : "a cut keeps only one",
                       "; choose with --signature"));
  if (context.model.signatures.size() > (kept != nullptr ? 1 : 0) || context.model.main_index() != 0 ||
      (kept != nullptr && kept->subgraph != 0))
    context.model = only_signature(context.model, options.signature);
}

void refuse_state(PassContext& context) {
  for (const Graph& graph : context.model.subgraphs)
    if (const auto node = std::ranges::find_if(graph.nodes(), keeps_state); node != graph.nodes().end())
      fail(node->label(), " keeps state from run to run, which ONNX cannot; ", state_advice);
}

// The outputs get their new names only now, since the log of the passes has the old ones.
void finish_interface(PassContext& context, const SourceFacts& source, const OriginalPorts& ports,
                      const TransformOptions& options) {
  DeclaredChanges changes = changes_made(source, context.model, options, context.log);
  if (!options.outputs.empty()) changes.earlier_outputs = arrange_outputs(context, options.outputs);
  describe_ports(context, ports, changes.earlier_outputs, options.metadata);
  declare_changes(context.model, source, changes);
}

void place_tensors(PassContext& context, const targets::Target& target) {
  target.backend.place_tensors(context.model, target);
}

// A budget is a promise even without --strict.
void check_arena(PassContext& context, const Transformation& done) {
  const targets::Assessment& fit = done.after.value();
  if (!fit.footprint)
    context.log.refusals.push_back(
        {cat("the arena cannot be planned, since the model does not fit ", fit.target->name)});
  else if (!fit.fits())
    context.log.refusals.push_back(
        {cat("the least arena that opfit reaches is ", fit.footprint->arena_bytes, " bytes, and the budget is ",
             fit.target->budgets.arena.value(), ". TFLite Micro's own records take ", fit.footprint->persistent_bytes,
             ", and the largest tensors at the peak are ", fit.footprint->peak_tensors)});
}

void assess_output(PassContext& context, const TransformOptions& options, Transformation& done) {
  done.operators_after = context.model.operator_count();
  if (options.lists_operators) done.listed_after = list_operators(context.model);
  if (options.target)
    done.after = targets::assess(context.model, *options.target, options.lists_calls, context.obstacles);
}

}  // namespace

void run_passes(PassContext& context, const TransformOptions& options, Transformation& done,
                const std::function<void(const PassRecord&)>& after_each) {
  const auto run = [&](std::string_view name, auto pass, auto&&... arguments) {
    run_pass({name, [&](PassContext& shared) { pass(shared, arguments...); }}, context);
    if (after_each) after_each(context.log.passes.back());
  };
  const SourceFacts source(context.model);
  const Patterns& custom = options.custom_patterns;
  const auto& quantization = options.quantization;
  const bool separates_state = options.state != StateMode::keep;
  const bool is_cut = !options.cut.empty();

  if (options.keeps_one_signature()) run("choose-signature", choose_signature, options);
  const OriginalPorts ports(context.model);
  if (options.target) run("assess-input", assess_input, options, done);
  const Plan plan(options, must_stay_as_is(context.model, options, done) ? nullptr : options.target);
  const targets::Target *backend = plan.backend.get(), *onnx = plan.onnx.get(), *release = plan.release.get();

  const bool has_arena = onnx == nullptr && options.target && options.target->backend.footprint != nullptr;
  // NOLINTBEGIN(readability-implicit-bool-conversion): one line for each pass
  if (is_cut) run("cut", cut, options.cut);
  if (importer::has_expansions(context.model))
    run("expand-custom-ops", importer::expand_custom_ops, options.input_shapes);
  run("check-custom-ops", check_custom_ops, custom);
  if (separates_state) run("separate-variable-tensors", separate_written_variables, options.state);
  if (backend && backend->uses_stored_batch) run("fix-stored-batch", fix_stored_batch, options.input_shapes);
  if (plan.scope.whole_graph) run("propagate-shapes", propagate_shapes, options.input_shapes);
  if (separates_state) run("separate-state", separate_state, options.state, plan.keeps_lstm);
  if (!options.feedback.empty()) run("declare-feedback", declare_feedback, options.feedback);
  if (onnx && !separates_state) run("check-state", refuse_state);
  if (options.io_int32) run("narrow-io", narrow_io);
  run("resolve-tensor-lists", resolve_tensor_lists, plan.scope.whole_graph);
  if (plan.optimizes) run("inline-calls", inline_calls, plan.keeps_call);
  if (plan.optimizes) run("clean-up", clean_up_model, plan.first_scope);

  if (!options.pixels.empty()) run("declare-pixel-scaling", declare_pixel_scaling, options.pixels);
  if (options.folds_preprocessing) run("fold-preprocessing", fold_preprocessing, options.pixels, true);
  if (quantization) run("resolve-custom-ops", resolve_custom_ops, plan.float_patterns);
  if (quantization) run("prepare-quantization", prepare_for_quantization, is_static(quantization->mode));
  if (quantization) run("quantize", quantizer::quantize, *quantization, plan);
  if (options.retypes_ports()) run("set-port-types", set_port_types, options.input_type, options.output_type);

  if (options.channels_last) run("channels-last", make_ports_channels_last);
  if (backend) run("lower-custom-ops", targets::lower_custom_ops, *backend, custom);
  if (backend || !onnx) run("resolve-custom-ops", resolve_custom_ops, custom);
  if (backend || !onnx) run("clean-up", clean_up_model, plan.scope);
  if (backend) run("legalize", targets::legalize, *backend);
  if (onnx) run("lower-custom-ops", targets::lower_custom_ops, *onnx, custom);
  if (onnx) run("resolve-custom-ops", resolve_custom_ops, custom);
  if (onnx) run("clean-up", clean_up_model, targets::cleanup_scope(*onnx));
  if (onnx) run("lower-for-onnx", targets::legalize, *onnx);
  if (release) run("fit-runtime-version", targets::legalize, *release);
  if (release) run("check-runtime-version", targets::check_runtime_release, *release, options.runtime_version);
  if (options.is_for_circle && !backend) run("avoid-onert-faults", targets::avoid_onert_faults, plan.scope);

  if (plan.optimizes) run("drop-unused-subgraphs", drop_unused_subgraphs);
  if (!onnx) run("guard-against-overwrites", guard_against_overwrites, plan.scope, backend && !backend->has_fallback);
  if (has_arena && backend) run("fit-arena", backend->backend.fit_arena, *backend);
  if (has_arena && backend) run("guard-against-overwrites", guard_against_overwrites, plan.scope, true);
  run("share-buffers", share_new_buffers);
  run("update-metadata", update_metadata, release || is_cut, options.runtime_version);
  run("declare-changes", finish_interface, source, ports, options);
  if (!onnx && options.target && options.target->backend.place_tensors)
    run("place-tensors", place_tensors, *options.target);
  run("assess-output", assess_output, options, done);
  if (has_arena && options.target->budgets.arena) run("check-arena", check_arena, done);
  if (options.strips) run("strip", strip);
  if (onnx) run("compute-channels-first", compute_channels_first);
  if (options.takes_channels_first) run("take-channels-first", take_channels_first);
  // NOLINTEND(readability-implicit-bool-conversion)
}

}  // namespace opfit
