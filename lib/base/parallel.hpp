#pragma once

#include <functional>

namespace opfit {

// The threads that this process may run on at once.
int core_count();

// Calls work(task, thread) for each task below `count`. The caller is thread 0. After an exception no more tasks begin,
// and that of the lowest task is thrown again.
void for_each_task(size_t count, int threads, const std::function<void(size_t task, int thread)>& work);

}  // namespace opfit
