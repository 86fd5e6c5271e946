#include "driver/verification.hpp"

#include "evaluate/tracing.hpp"
#include "ir/copy.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/shapes/stored_sizes.hpp"

namespace opfit {
namespace {

using Change = rewrite::Pass::Change;

void name_the_rewrite(FirstDifference& first_difference, const Model& converted) {
  for (const Tensor& tensor : converted.subgraphs[first_difference.subgraph].tensors())
    if (tensor.name == first_difference.tensor && tensor.producer() != nullptr)
      first_difference.rewrite = tensor.producer()->origin.rewrite;
}

// Allows the differences that the rewrites have declared.
VerifyOptions verify_options_for(const Transformation& done, const ConvertOptions& options, bool starts_at_original) {
  const TransformOptions& transform = options.transform;
  VerifyOptions settled = options.verification;
  settled.interface = {.narrowed_io = transform.io_int32 && starts_at_original,
                       .retyped = transform.input_type || transform.output_type,
                       .resized = !transform.input_shapes.empty() && starts_at_original};
  settled.runs_samples_apart = done.changed_batch && starts_at_original;
  settled.follows_suspicion = false;  // rewrites may reorder sums
  if (done.exactness() == rewrite::Exactness::within_rounding)
    settled.tolerance.steps = std::max<int64_t>(settled.tolerance.steps, 1);
  if (!done.rewrites_with(&rewrite::Effects::drops_input_rounding).empty()) settled.settings.rounds_inputs = false;
  settled.keeps_state = done.rewrites_with(&rewrite::Effects::drops_state).empty();
  return settled;
}

// The original cannot run at a size that its stored sizes contradict. A new batch is run one sample at a time; for
// other sizes, the reference has to be the original with those sizes updated.
std::optional<Model> resized_reference(const Model& original, const Transformation& done,
                                       const TransformOptions& options) {
  if (std::ranges::count(done.rewrites, &transforms::update_stored_size(), &rewrite::Rewrite::pattern) == 0)
    return std::nullopt;
  Model model = clone(original);
  rewrite::PassContext context(model, options.policy());
  run_pass(
      transforms::propagate_shapes(done.changed_batch ? transforms::with_original_batch(original, options.input_shapes)
                                                      : options.input_shapes),
      context);
  const bool is_updated =
      std::ranges::count(context.log.rewrites, &transforms::update_stored_size(), &rewrite::Rewrite::pattern) > 0;
  return is_updated ? std::optional(std::move(model)) : std::nullopt;
}

// Repeats the conversion, and verifies after each pass that follows the given number of checkpoints.
std::string first_failing_pass(const Model& original, size_t checkpoints, const Model& reference,
                               const TransformOptions& options, const VerifyOptions& checks) {
  Model model = clone(original);
  rewrite::PassContext context(model, options.policy());
  size_t passed = 0;
  for (const rewrite::Pass& pass : passes_for(options)) {
    run_pass(pass, context);
    passed += pass.change != Change::none ? 1 : 0;
    const bool is_untouched = context.log.passes.back().rewrites == 0 && options.input_shapes.empty();
    if (passed == checkpoints && !is_untouched && context.was_edited_at_all() &&
        !verify(reference, model, checks).agrees())
      return std::string(pass.name);
  }
  return "write";
}

class ConversionVerifier {
 public:
  ConversionVerifier(Conversion& conversion, const Model& original, const ConvertOptions& options)
      : conversion_(conversion), original_(original), options_(options), reference_(&original) {}

  // Each of these is false if the outputs differ.
  bool pass(const Checkpoint& checkpoint) {
    if (!(checkpoint.change == Change::takes_part ? check_cut(checkpoint.after)
                                                  : check(checkpoint.before, checkpoint.done)))
      return false;
    if (checkpoint.change == Change::loses_accuracy) {
      notes_.emplace_back(
          "quantisation changes the results, so the steps before it and those after it were each checked on their own");
      starts_at_original_ = false;
    }
    reference_ = &checkpoint.after;
    ++checkpoints_;
    return true;
  }

  bool check(const Model& found, const Transformation& done) {
    const VerifyOptions checks = verify_options_for(done, options_, starts_at_original_);
    const std::optional<Model> resized =
        starts_at_original_ ? resized_reference(*reference_, done, options_.transform) : std::nullopt;
    const Model& reference = resized ? *resized : *reference_;
    if (resized)
      notes_.emplace_back(
          "the original cannot run at the new size, so the updates to its stored sizes were not checked");
    if (checks.runs_samples_apart) notes_.emplace_back("the original ran the batch in pieces of its own batch size");
    if (record(verify(reference, found, checks))) return true;
    conversion_.failed_pass = first_failing_pass(original_, checkpoints_, reference, options_.transform, checks);
    return false;
  }

 private:
  // Users often cut off what cannot run.
  bool check_cut(const Model& part) {
    try {
      if (record(verify_part(original_, part, options_.verification))) return true;
      conversion_.failed_pass = "cut";
      return false;
    } catch (const Error& error) {
      notes_.push_back(cat("only the steps after the cut were checked: ", error.what()));
      return true;
    }
  }

  bool record(Verification verification) {
    verification.notes.insert(verification.notes.end(), notes_.begin(), notes_.end());
    return conversion_.verification.emplace(std::move(verification)).agrees();
  }

  Conversion& conversion_;
  const Model& original_;
  const ConvertOptions& options_;
  const Model* reference_;
  size_t checkpoints_ = 0;
  bool starts_at_original_ = true;  // the reference has the original's shapes and integer types
  std::vector<std::string> notes_;
};

}  // namespace

void verify_conversion(Conversion& conversion, const Model& original, const std::deque<Checkpoint>& checkpoints,
                       const Model& converted, const Model& written, const ConvertOptions& options) {
  ConversionVerifier verifier(conversion, original, options);
  const bool reaches_end =
      std::ranges::all_of(checkpoints, [&](const Checkpoint& checkpoint) { return verifier.pass(checkpoint); });
  if (reaches_end && verifier.check(written, conversion.transformation)) return;
  conversion.status = Status::results_differ;
  if (reaches_end && conversion.verification && conversion.verification->first_difference)
    name_the_rewrite(*conversion.verification->first_difference, converted);
}

}  // namespace opfit
