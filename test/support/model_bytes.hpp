#pragma once

#include "format/model_file.hpp"

namespace opfit::test {

// The whole file, in memory of just its size, so that a sanitizer sees any read past the end.
inline Bytes model_bytes(const Model& model, FileFormat format = FileFormat::tflite,
                         uint64_t inline_limit = max_flatbuffer_size) {
  std::string file;
  for (const Bytes& part : serialize_model(model, format, inline_limit)) file += part.text();
  return Bytes::of(std::vector(file.begin(), file.end()));
}

}  // namespace opfit::test
