#include "cmd/console.hpp"
#include "cmd/each_model.hpp"
#include "cmd/loaded_run.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace opfit::cmd {

Status BenchCommand::execute() const {
  const ops::RunSettings settings = resolve(run);
  print_for_each_model(model, json, [&](const std::string& part) {
    RunSetup setup = *this;
    setup.model += part;
    LoadedRun loaded(setup, settings);
    const Invoke invoke = [&](const runtime::Observer& observer) { loaded.invoke(observer); };
    Benchmark benchmark{name_of(settings.isa), settings.threads, loaded.load_ms(), loaded.interpreter().arena_size(),
                        time_runs(invoke, runs)};
    if (profiles) benchmark.profile = profile_runs(invoke, benchmark.timing.runs);
    return json ? to_json(benchmark) : describe(benchmark);
  });
  return Status::done;
}

}  // namespace opfit::cmd
