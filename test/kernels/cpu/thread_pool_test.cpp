#include "kernels/cpu/thread_pool.hpp"

#include <vector>

#include "support/catch.hpp"

namespace opfit::kernels {

TEST_CASE("the thread pool runs every task once", "[threads]") {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (size_t job = 0; job < 300; ++job) {
      std::vector<int> runs(job % 23), by_thread(threads);
      pool.run(runs.size(), [&](size_t task, int thread) {
        ++runs[task];
        ++by_thread.at(thread);
      });
      pool.run_ranges(runs.size(), job * 50, [&](size_t begin, size_t end, int) {
        for (size_t i = begin; i < end; ++i) ++runs[i];
      });
      REQUIRE(runs == std::vector<int>(runs.size(), 2));
    }
  }
}

}  // namespace opfit::kernels
