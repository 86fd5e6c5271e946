#pragma once

#include "driver/model_input.hpp"
#include "driver/verification.hpp"

namespace opfit {

struct ConvertOptions {
  TransformOptions transform;
  FileFormat format = FileFormat::circle;
  bool strict = false;  // a model that does not fit the target whole is not written
  bool verifies = false;
  VerifyOptions verification;
  Allowances allowances;
  ExpectedResults expected;
  std::vector<std::string> only;         // of the models in a bundle; the others stay as they are
  std::optional<Provenance> provenance;  // for a report, which then has the files' hashes too
  // Called just before the output takes its place, which an Error from it prevents.
  std::function<void(const Conversion&)> before_commit;
};

// Unless the status is `done`, or if an Error is thrown, the output path is as it was.
Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options);

// Without an output path, the result holds the bytes.
Conversion convert_model(const ModelFile& input, const std::optional<std::string>& output,
                         const ConvertOptions& options);

// The last step for an output that needs no further check.
void write_whole(Conversion& conversion, const ModelFile& input, const std::vector<Bytes>& parts,
                 const std::optional<std::string>& output, const ConvertOptions& options);

// As convert_file(), but a failure of any kind is part of the result.
Conversion try_convert_file(const std::string& input, const std::string& output, const ConvertOptions& options);

}  // namespace opfit
