#pragma once

#include "driver/transform.hpp"

// What a target takes as it is, although opfit could not make it: vendors' operators, and compiled models.
namespace opfit {

// The options' policy, which also keeps the custom operators whose kernels the target has.
Policy policy_for(const Model& model, const TransformOptions& options);

// How the model fits before any rewrite, with its shapes as the backend reads them.
targets::Assessment assess_as_is(PassContext& context, const targets::Target& target, bool lists_calls);

// The pass that sets `done.before`. A model that must stay as it is gets the static shapes that its runtime will use.
void assess_input(PassContext& context, const TransformOptions& options, Transformation& done);

// Whether the model cannot be lowered for the target, which then only assesses it. That holds for Vela's output, and
// for a model that already fits and in which an operator writes a variable tensor.
bool must_stay_as_is(const Model& model, const TransformOptions& options, const Transformation& done);

}  // namespace opfit
