#include "cmd/loaded_run.hpp"

#include "cmd/console.hpp"
#include "driver/model_input.hpp"
#include "evaluate/benchmark.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/sample_inputs.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/onnx/summary.hpp"
#include "format/same_file.hpp"
#include "import/expansions/expand.hpp"
#include "runtime/support.hpp"
#include "transforms/simplify/for_running.hpp"

namespace opfit::cmd {

Normalization InputSetup::normalization() const {
  if (input_files.empty() && !(mean.empty() && deviation.empty())) throw UsageError("--mean and --std need --input");
  if (input_files.empty() && (is_bgr || !photo_fit.empty())) throw UsageError("--photo-fit and --bgr need --input");
  return resolve_normalization(mean, deviation, photo_fit, is_bgr);
}

void InputSetup::refuse_overwrite(const std::string& output, std::vector<std::string> others) const {
  for (const std::string& model : std::vector(others))
    std::ranges::copy(onnx::data_files_of(model), std::back_inserter(others));
  for (std::string& other : others) other = file_holding(other);
  others.insert(others.end(), input_files.begin(), input_files.end());
  for (const std::string& input : others)
    if (would_overwrite(output, input))
      throw UsageError(
          cat("the output ", in_quotes(output), " would overwrite ", shown_path(input), ", which this run reads"));
}

LoadedRun::LoadedRun(const RunSetup& setup, const ops::RunSettings& settings) : path_(setup.model) {
  Stopwatch watch;
  model_ = open_model(ModelFile::read(path_), setup.input_shapes, shapes_of_arrays(setup.input_files));
  in_model([&] {
    if (importer::has_expansions(model_)) model_ = importer::expanded(model_);
    entry_ = EntryPoint::of(model_, setup.signature);
    for (const InputShape& shape : setup.input_shapes) resize_input(shape, entry_);
    runtime::require_runnable(model_, entry_.subgraph);
    if (settings.fuses) simplified_ = transforms::simplified_for_running(model_);
    interpreter_.emplace(settings.fuses ? simplified_ : model_, settings, entry_.subgraph);
  });
  load_ms_ = watch.lap_ms();
  std::vector<std::string> files = setup.input_files;
  while (!setup.input_prefix.empty() && files.size() < entry_.graph->inputs().size())
    files.push_back(cat(setup.input_prefix, files.size()));
  const Normalization normalization = setup.normalization();
  const bool makes_up = files.empty();
  if (makes_up && setup.converts_inputs) throw UsageError("--quantize-inputs needs --input");
  if (makes_up && !entry_.graph->inputs().empty()) log_info("no --input was given, so the inputs are random");
  if (makes_up)
    samples_ = {1, [this](size_t) { return in_model([&] { return sample_inputs(model_, *entry_.graph); }); }};
  else
    samples_ = open_inputs(entry_, files, normalization, setup.converts_inputs);
  if (!samples_.warning.empty()) log_warning(samples_.warning);
  const std::vector<Array> inputs = samples_.at(0);
  watch.lap_ms();
  set_inputs(inputs);
  load_ms_ += watch.lap_ms();
}

void LoadedRun::set_inputs(const std::vector<Array>& inputs) {
  in_model([&] { interpreter_->set_inputs(inputs); });
}

void LoadedRun::invoke(const runtime::Observer& observer) {
  in_model([&] { interpreter_->invoke(observer); });
}

}  // namespace opfit::cmd
