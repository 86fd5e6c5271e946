#pragma once

#include "cmd/commands.hpp"
#include "format/model_paths.hpp"
#include "runtime/interpreter.hpp"

namespace opfit::cmd {

// A model that is read, checked and planned, with its first sample set.
class LoadedRun {
 public:
  LoadedRun(const RunSetup& setup, const ops::RunSettings& settings);

  const Model& model() const { return model_; }
  const EntryPoint& entry() const { return entry_; }
  const runtime::Interpreter& interpreter() const { return *interpreter_; }
  const SampleSet& samples() const { return samples_; }
  void set_inputs(const std::vector<Array>& inputs);
  void invoke(const runtime::Observer& observer = {});
  // Reading the model and planning it, without reading or making the inputs.
  double load_ms() const { return load_ms_; }

 private:
  template <class Work>
  decltype(auto) in_model(const Work& work) const {
    return within([&] { return shown_path(path_); }, work);
  }

  std::string path_;
  double load_ms_ = 0;
  Model model_;
  Model simplified_;  // what runs, if operators are fused
  EntryPoint entry_;
  SampleSet samples_;
  std::optional<runtime::Interpreter> interpreter_;
};

}  // namespace opfit::cmd
