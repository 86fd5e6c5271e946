#pragma once

#include "driver/transform.hpp"

// What a target takes as it is, although opfit could not make it: vendors' operators, and compiled models.
namespace opfit {

// Vela compiles the stored shapes, and the addresses of its memory plan, into the model.
bool is_compiled_by_vela(const Model& model);
void take_stored_shapes(Model& model);

// Whether an operator's output is a variable tensor, as that of TFLite Micro's CIRCULAR_BUFFER can be.
bool writes_variable(const Model& model);

// The options' policy, which also keeps the custom operators whose kernels the target has.
Policy policy_for(const Model& model, const TransformOptions& options);

// How the model fits before any rewrite, with its shapes as the backend reads them.
targets::Assessment assess_as_is(PassContext& context, const targets::Target& target, bool lists_calls);

}  // namespace opfit
