#pragma once

#include "driver/transform.hpp"

namespace opfit {

// If the conversion changed results by more than rounding, measures each output of `result` against `original`, and
// says in `done.shortfall` how an output misses the floor on real samples.
void measure_accuracy(const Model& original, const Model& result, const TransformOptions& options,
                      const ops::RunSettings& settings, Transformation& done);

}  // namespace opfit
