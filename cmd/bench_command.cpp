#include "cmd/console.hpp"
#include "cmd/loaded_run.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace opfit::cmd {

Status BenchCommand::execute() const {
  LoadedRun run(*this);
  const Invoke invoke = [&](const runtime::Observer& observer) { run.invoke(observer); };
  Benchmark benchmark{name_of(settings.isa), settings.threads, run.load_ms(), run.interpreter().arena_size(),
                      time_runs(invoke, runs)};
  if (profiles) benchmark.profile = profile_runs(invoke, benchmark.timing.runs);
  print(json ? to_json(benchmark) : describe(benchmark));
  return Status::done;
}

}  // namespace opfit::cmd
