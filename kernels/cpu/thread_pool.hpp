#pragma once

#include <cstddef>
#include <memory>

#include "kernels/cpu/aligned_buffer.hpp"

namespace opfit::kernels {

// Runs numbered tasks on a fixed set of threads, of which the caller is one. Idle workers spin for a moment before they
// sleep, so a run of short jobs makes no system call. One job at a time: `run` is neither re-entrant nor thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  // Calls f(task, thread) once for each task < tasks, with thread < size(), and returns when all are done.
  // It allocates nothing. `f` must not throw.
  template <class F>
  void run(size_t tasks, const F& f) {
    if (size_ == 1 || tasks <= 1) {
      for (size_t task = 0; task < tasks; ++task) f(task, 0);
      return;
    }
    dispatch(tasks, &f, [](const void* g, size_t task, int thread) { (*static_cast<const F*>(g))(task, thread); });
  }

  // Covers [0, count) with calls f(begin, end, thread), in parallel only if that pays. `cost` is the work in one item,
  // counted in vector instructions, roughly.
  template <class F>
  void run_ranges(size_t count, size_t cost, const F& f) {
    const size_t parts = parts_for(count, cost);
    run(parts, [&](size_t part, int thread) { f(count * part / parts, count * (part + 1) / parts, thread); });
  }

  // How many parts `run_ranges` would make.
  size_t parts_for(size_t count, size_t cost) const;

  // Working memory for each thread. All kernels share it, so that it stays in the cache; it holds nothing between jobs.
  // Reserving allocates only to grow it.
  void reserve_scratch(size_t bytes);
  void* scratch(int thread) { return scratch_.data() + thread * scratch_bytes_; }

 private:
  using Call = void (*)(const void* f, size_t task, int thread);
  class Workers;

  void dispatch(size_t tasks, const void* f, Call call);

  int size_;
  size_t scratch_bytes_ = 0;
  AlignedBuffer scratch_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace opfit::kernels
