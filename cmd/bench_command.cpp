#include "cmd/console.hpp"
#include "cmd/loaded_run.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace opfit::cmd {

Status BenchCommand::execute() const {
  const ops::RunSettings settings = resolve(run);
  LoadedRun loaded(*this, settings);
  const Invoke invoke = [&](const runtime::Observer& observer) { loaded.invoke(observer); };
  Benchmark benchmark{name_of(settings.isa), settings.threads, loaded.load_ms(), loaded.interpreter().arena_size(),
                      time_runs(invoke, runs)};
  if (profiles) benchmark.profile = profile_runs(invoke, benchmark.timing.runs);
  print(json ? to_json(benchmark) : describe(benchmark));
  return Status::done;
}

}  // namespace opfit::cmd
