#pragma once

#include "driver/options.hpp"
#include "report/inspection.hpp"

// What each command is asked to do, once its flags are parsed.
namespace opfit::cmd {

struct ConvertCommand {
  std::vector<std::string> paths;
  std::string out_dir;  // makes every path an input
  int jobs = 1;
  bool resumes = false;
  std::string report;
  api::ConvertOptions options;
  ConvertOptions defaults;

  // What the command line and the config file together say of one model.
  struct Flags {
    api::ConvertOptions options;
    std::vector<std::string> targets;
    std::vector<std::string> words;  // every flag that can change an output, with its values
  };
  std::function<const Flags&(const std::string& model)> flags_for;
  std::string version;

  Status execute() const;
};

struct CheckCommand {
  std::vector<std::string> models;
  bool json = false;
  api::ConvertOptions options;

  Status execute() const;
};

struct InspectCommand {
  std::string model;
  std::string signature;
  std::vector<InputShape> input_shapes;
  Listing listing;
  bool json = false;
  bool dot = false;
  std::string report;

  Status execute() const;
};

struct TargetsCommand {
  std::string name;
  bool toml = false;

  Status execute() const;
};

// What to run a model on, and how.
struct InputSetup {
  std::vector<std::string> input_files;
  std::vector<double> mean;
  std::vector<double> deviation;
  std::string photo_fit;
  bool is_bgr = false;
  std::vector<InputShape> input_shapes;
  api::RunOptions run;
  std::string signature;

  Normalization normalization() const;
  // A UsageError if the output is an input file, one of the others, or their external data.
  void refuse_overwrite(const std::string& output, std::vector<std::string> others) const;
};

struct RunSetup : InputSetup {
  std::string model;
  std::string input_prefix;  // stands for the files PREFIX0, PREFIX1 and so on
  bool converts_inputs = false;
};

struct RunCommand : RunSetup {
  std::string output_file;
  std::string output_prefix;
  std::vector<std::string> tensors;
  bool gives_all_tensors = false;
  bool dequantizes = false;

  Status execute() const;
};

struct BenchCommand : RunSetup {
  size_t runs = 0;  // as many as fit a second, if 0
  bool profiles = false;
  bool json = false;

  Status execute() const;
};

struct ModelPair : InputSetup {
  std::string expected;
  std::string found;
  bool json = false;
};

struct VerifyCommand : ModelPair {
  Allowances allowances;
  bool by_position = false;
  bool is_fused = false;

  Status execute() const;
};

struct CompareCommand : ModelPair {
  std::string truth;
  std::vector<std::string> roundings;
  std::string report;

  Status execute() const;
};

struct ReduceCommand : InputSetup {
  std::string model;
  std::string output;
  std::vector<std::string> command;
  double timeout = 60;

  Status execute() const;
};

struct OperatorsCommand {
  static Status execute();
};

}  // namespace opfit::cmd
