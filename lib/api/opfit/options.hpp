// The options of a conversion, which the command line, C++ and Python share. Include <opfit/opfit.hpp> for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace opfit::api {

struct Tensor {
  std::string name;
  std::string type;  // "float32", "int8" and so on
  std::vector<std::int64_t> shape;
  std::vector<std::byte> data;  // row-major
};

// As the flags of `opfit run`. What is empty has the flag's default.
struct RunOptions {
  std::optional<int> threads;
  std::string isa;
  std::string rounding;
  std::optional<std::size_t> memory_limit;
  std::optional<std::size_t> loop_limit;
  std::optional<double> work_limit;
};

// As the flags of `opfit convert`. New fields come at the end.
struct ConvertOptions {
  std::string target;  // a name or a target file; empty for none
  bool exact = false;
  bool io_int32 = false;
  std::map<std::string, std::vector<std::int64_t>> input_shapes;
  std::vector<std::string> keep_custom;
  bool optimize = false;

  std::vector<std::string> from;
  std::vector<std::string> until;
  std::string quantize;
  std::string calibration;
  // In place of that path. Each item has a tensor for each input, by name or in order, with one sample or several.
  std::vector<std::vector<Tensor>> calibration_samples;
  std::vector<double> mean;
  std::vector<double> stddev;  // --std
  std::optional<double> min_snr;
  std::string input_type;
  std::string output_type;
  std::string runtime_version;
  RunOptions run;

  // Model::convert() writes nothing, so it refuses these.
  std::string to;
  bool strict = false;
  bool verify = false;
  std::vector<std::string> input;
  std::optional<double> tolerance;
  std::optional<std::int64_t> steps;
  std::optional<int> opset;
  bool channels_first = false;

  std::string signature;
  std::string state;  // "keep", "ports" or "reset"
  bool channels_last = false;
  // These are for `verify`, so Model::convert() refuses them too.
  std::string expected;
  std::vector<Tensor> expected_outputs;  // in place of that file
  std::vector<Tensor> generated_inputs;  // in order, if the expected results are for these and not for `input`

  std::string max_arena;  // bytes, as in "262144" or "256K"; or "min"
  std::string max_flash;
  bool strip = false;

  std::optional<double> min_agreement;
  std::vector<std::string> precision;  // each PATTERN=TYPE
  bool per_tensor = false;
  std::vector<std::string> feedback;  // each OUTPUT=INPUT
  std::string truth;
  std::string photo_fit;  // "stretch", "crop" or "letterbox"
  bool bgr = false;

  bool metadata = false;
  std::string labels;
  bool fold_preprocessing = false;
  std::vector<std::string> rename_output;  // each OLD=NEW
  std::vector<std::string> output_order;
  std::vector<std::string> only;  // of the models in a bundle
};

}  // namespace opfit::api

#pragma GCC visibility pop
