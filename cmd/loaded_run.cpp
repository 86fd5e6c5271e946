#include "cmd/loaded_run.hpp"

#include "cmd/console.hpp"
#include "evaluate/benchmark.hpp"
#include "evaluate/sample_inputs.hpp"
#include "evaluate/tensor_io.hpp"

namespace opfit::cmd {

LoadedRun::LoadedRun(const RunSetup& setup) : path_(setup.model) {
  Stopwatch watch;
  model_ = load_model(path_);
  in_model([&] {
    entry_ = EntryPoint::of(model_, setup.signature);
    for (const InputShape& shape : setup.input_shapes) resize_input(shape, entry_);
    interpreter_.emplace(model_, setup.settings, entry_.subgraph);
  });
  load_ms_ = watch.lap_ms();
  std::vector<std::string> files = setup.input_files;
  while (!setup.input_prefix.empty() && files.size() < entry_.graph->inputs().size())
    files.push_back(cat(setup.input_prefix, files.size()));
  const bool makes_up = files.empty();
  if (makes_up && !entry_.graph->inputs().empty()) log_info("no --input was given, so the inputs are random");
  const std::vector<Array> inputs =
      makes_up ? in_model([&] { return sample_inputs(model_, *entry_.graph); }) : load_inputs(entry_, files);
  watch.lap_ms();
  in_model([&] { interpreter_->set_inputs(inputs); });
  load_ms_ += watch.lap_ms();
}

void LoadedRun::invoke(const runtime::Observer& observer) {
  in_model([&] { interpreter_->invoke(observer); });
}

}  // namespace opfit::cmd
