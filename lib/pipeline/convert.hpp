#pragma once

#include "pipeline/transform.hpp"
#include "pipeline/verify.hpp"

namespace opfit {

// The process's exit status.
enum class Status : uint8_t { done = 0, bad_input = 1, usage = 2, does_not_fit = 3, results_differ = 4 };

struct Conversion;

struct ConvertOptions {
  TransformOptions transform;
  FileFormat format = FileFormat::circle;
  bool strict = false;  // a model that does not fit the target whole is not written
  bool verifies = false;
  VerifyOptions verification;
  bool lists_operators = false;
  // Called just before the output takes its place, which an Error from it prevents.
  std::function<void(const Conversion&)> before_commit;
};

struct ListedOperator {
  std::string label;
  bool is_custom = false;
  bool is_new = false;
};

struct Conversion {
  std::string input;
  std::string output;
  Status status = Status::done;
  std::string error;  // if the status is bad_input
  size_t operators_before = 0;
  size_t operators_after = 0;
  size_t input_bytes = 0;  // these two once the output is made
  size_t output_bytes = 0;
  std::vector<ListedOperator> listed_before;  // on request
  std::vector<ListedOperator> listed_after;
  Transformation transformation;
  std::optional<Verification> verification;
};

// Unless the status is `done`, or if an Error is thrown, the output path is as it was.
Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options);

// The same, but a failure of any kind is part of the result.
Conversion try_convert_file(const std::string& input, const std::string& output, const ConvertOptions& options);

}  // namespace opfit
