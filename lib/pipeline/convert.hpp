#pragma once

#include "pipeline/transform.hpp"
#include "pipeline/verify.hpp"

namespace opfit {

// The process's exit status.
enum class Status : uint8_t { done = 0, bad_input = 1, usage = 2, does_not_fit = 3, results_differ = 4 };

struct ConvertOptions {
  TransformOptions transform;
  FileFormat format = FileFormat::circle;
  bool strict = false;  // a model that does not fit the target whole is not written
  bool verifies = false;
  VerifyOptions verification;
};

struct Conversion {
  std::string input;
  std::string output;
  Status status = Status::done;
  size_t operators_before = 0;
  size_t operators_after = 0;
  Transformation transformation;
  std::optional<Verification> verification;
};

// Unless the status is `done`, or if an Error is thrown, the output path is as it was.
Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options);

}  // namespace opfit
