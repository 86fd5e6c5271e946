#pragma once

#include "base/bytes.hpp"
#include "ir/model.hpp"

namespace opfit {

// Reads a TFLite or Circle file, whichever its identifier says. The model's constants are views into `file`.
Model read_model(const Bytes& file);

// The parts of a model file, in order. Constants are still the model's own views, so nothing large has been copied.
std::vector<Bytes> serialize_model(const Model& model, FileFormat format);

}  // namespace opfit
