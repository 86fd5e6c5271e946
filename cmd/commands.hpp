#pragma once

#include "driver/convert.hpp"
#include "transforms/shapes/input_shapes.hpp"

// What each command is asked to do, once its flags are parsed.
namespace opfit::cmd {

// Flags that parse but make no sense together.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ConvertCommand {
  std::vector<std::string> paths;
  std::optional<FileFormat> format;
  std::string out_dir;  // makes every path an input
  int jobs = 1;
  std::string report;
  ConvertOptions options;

  Status execute() const;
};

struct CheckCommand {
  std::string model;
  bool json = false;
  TransformOptions options;

  Status execute() const;
};

struct InspectCommand {
  std::string model;
  bool json = false;
  bool dot = false;

  Status execute() const;
};

struct TargetsCommand {
  std::shared_ptr<const targets::Target> chosen;
  bool toml = false;

  Status execute() const;
};

// A model, and what to run it on.
struct RunSetup {
  std::string model;
  std::vector<std::string> input_files;
  std::string input_prefix;  // stands for the files PREFIX0, PREFIX1 and so on
  std::vector<InputShape> input_shapes;
  std::string signature;
  ops::RunSettings settings;
};

struct RunCommand : RunSetup {
  std::string output_file;
  std::string output_prefix;

  Status execute() const;
};

struct BenchCommand : RunSetup {
  size_t runs = 0;  // as many as fit a second, if 0
  bool profiles = false;
  bool json = false;

  Status execute() const;
};

struct VerifyCommand {
  std::string expected;
  std::string found;
  bool json = false;
  VerifyOptions options;

  Status execute() const;
};

struct OperatorsCommand {
  static Status execute();
};

}  // namespace opfit::cmd
