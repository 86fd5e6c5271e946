#include "base/parallel.hpp"

#include <sched.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/interrupt.hpp"

namespace opfit {

int core_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void for_each_task(size_t count, int threads, const std::function<void(size_t, int)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex failing;
  std::map<size_t, std::exception_ptr> failures;
  const auto take_tasks = [&](int thread) {
    for (size_t task = next++; task < count; task = next++) {
      try {
        allow_interrupt();
        work(task, thread);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(failing);
        failures[task] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> workers;
    for (int thread = 1; thread < threads && static_cast<size_t>(thread) < count; ++thread)
      workers.emplace_back(take_tasks, thread);
    take_tasks(0);
  }
  if (!failures.empty()) std::rethrow_exception(failures.begin()->second);
}

}  // namespace opfit
