#pragma once

#include "base/bytes.hpp"
#include "ir/model.hpp"

namespace opfit {

// The most that a flatbuffer's offsets can span.
inline constexpr uint64_t max_flatbuffer_size = (uint64_t{1} << 31) - 2;

// Reads a TFLite or Circle file, whichever its identifier says. The model's constants are views into `file`.
Model read_model(const Bytes& file);

// The parts of a model file, in order. Constants are still the model's own views, so nothing large has been copied.
// A file that would exceed `inline_limit` bytes has its constants outside the flatbuffer, addressed by offset.
std::vector<Bytes> serialize_model(const Model& model, FileFormat format, uint64_t inline_limit = max_flatbuffer_size);

}  // namespace opfit
