#pragma once

#include "driver/model_input.hpp"
#include "driver/transform.hpp"

// `name` is the model's, for messages.
namespace opfit {

// `options` must name a target. Nothing is written.
Check check_model(const std::string& name, InputModel input, const TransformOptions& options);

// The same in one row, for the options' target or else for each built-in one.
Survey survey_model(const std::string& name, const InputModel& input, TransformOptions options);

}  // namespace opfit
