#include "evaluate/benchmark.hpp"

#include <algorithm>

namespace opfit {
namespace {

Timing timing_of(std::vector<double> times) {
  std::ranges::sort(times);
  const auto percentile = [&](size_t percent) { return times[(times.size() * percent) / 100]; };
  return {times.size(), times.front(), percentile(10), percentile(50), percentile(90)};
}

}  // namespace

Timing time_runs(const Invoke& invoke, size_t runs) {
  constexpr double warm_up_ms = 20;
  constexpr double default_ms = 1000;
  Stopwatch watch;
  for (double spent = 0; spent < warm_up_ms; spent += watch.lap_ms()) invoke({});
  std::vector<double> times;
  for (double spent = 0; runs > 0 ? times.size() < runs : spent < default_ms; spent += times.back()) {
    watch.lap_ms();
    invoke({});
    times.push_back(watch.lap_ms());
  }
  return timing_of(std::move(times));
}

std::vector<ProfileRow> profile_runs(const Invoke& invoke, size_t runs) {
  constexpr size_t max_runs = 1000;
  std::vector<ProfileRow> rows;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < std::min(runs, max_runs); ++run) {
    size_t index = 0;
    Stopwatch watch;
    invoke([&](const runtime::FinishedStep& step) {
      const double elapsed = watch.lap_ms();
      if (step.is_constant) return;
      if (index == rows.size()) {
        const ops::Operand* output = step.call.outputs.empty() ? nullptr : step.call.outputs[0];
        rows.push_back({step.call.node.op_name(), output != nullptr ? output->tensor->name : "",
                        output != nullptr ? cat(output->type) : "", std::string(step.kernel), step.macs});
        times.emplace_back();
      }
      times[index++].push_back(elapsed);
      watch.lap_ms();
    });
  }
  for (size_t i = 0; i < rows.size(); ++i) rows[i].median_ms = timing_of(times[i]).median_ms;
  return rows;
}

}  // namespace opfit
