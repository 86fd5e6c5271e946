#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "format/zip_archive.hpp"

namespace opfit {

// Several models in one file: MediaPipe's .task, which is a zip and may hold further ones, or LiteRT-LM's .litertlm.
class Bundle {
 public:
  // Nothing if the file is no bundle, or is a zip without a model.
  static std::optional<Bundle> read(const Bytes& file) { return read(file, 0); }

  std::string_view extension() const { return header_.empty() ? ".task" : ".litertlm"; }

  // The TFLite files, to read or to replace. One in an inner bundle is named "inner.task/model.tflite".
  std::vector<ZipEntry> models;

  std::string model_names() const;  // for messages

  // With all other parts as they were, and each aligned so that it can be mapped.
  std::vector<Bytes> write() const;

 private:
  static std::optional<Bundle> read(const Bytes& file, int depth);
  void read_sections(const Bytes& file);
  std::vector<Bytes> write_sections(const std::vector<ZipEntry>& parts) const;

  Bytes header_;  // of a .litertlm
  std::vector<ZipEntry> parts_;
  std::vector<Bundle> inner_;  // by part; without models, unless the part is a bundle
};

bool names_bundle(std::string_view path);

}  // namespace opfit
