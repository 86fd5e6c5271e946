#pragma once

#include <chrono>
#include <utility>

#include "runtime/observer.hpp"

namespace opfit {

class Stopwatch {
 public:
  // The time since the last lap, or since it was made.
  double lap_ms() {
    const Clock::time_point before = std::exchange(last_, Clock::now());
    return std::chrono::duration<double, std::milli>(last_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

struct Timing {
  size_t runs = 0;
  double min_ms = 0;
  double p10_ms = 0;
  double median_ms = 0;
  double p90_ms = 0;
};

struct ProfileRow {
  std::string op;
  std::string name;
  std::string output;  // its type and shape
  std::string kernel;
  int64_t macs = 0;
  double median_ms = 0;

  double gmac_per_second() const { return median_ms > 0 ? static_cast<double>(macs) / median_ms / 1e6 : 0; }
};

struct Benchmark {
  std::string_view isa;
  int threads = 1;
  double load_ms = 0;
  size_t arena_bytes = 0;
  Timing timing;
  std::vector<ProfileRow> profile;
};

using Invoke = std::function<void(const runtime::Observer&)>;

// Times that many runs after a short warm-up; with 0, as many as fit a second.
Timing time_runs(const Invoke& invoke, size_t runs);

// One row for each step of the subgraph, in order.
std::vector<ProfileRow> profile_runs(const Invoke& invoke, size_t runs);

}  // namespace opfit
