#include "kernels/cpu/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

namespace opfit::kernels {
namespace {

// Waking a thread can take longer than a layer, so workers keep spinning through single-threaded operators.
constexpr std::chrono::milliseconds spin_duration{2};
constexpr int spins_before_yielding = 1000;  // Some tens of microseconds.

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

template <class Condition>
bool spin_until(const Condition& condition) {
  for (int spin = 0; spin < spins_before_yielding; ++spin) {
    if (condition()) return true;
    pause_briefly();
  }
  return false;
}

}  // namespace

// The caller waits for tasks, never for workers: one that is asleep or descheduled delays nothing.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {}

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  // Separate from the constructor, so that the destructor joins the earlier threads if a later one cannot start.
  void start() {
    for (size_t thread = 1; thread < shares_.size(); ++thread) threads_.emplace_back([this, thread] { serve(thread); });
  }

  void run(size_t tasks, const void* f, Call call) {
    f_ = f;
    call_ = call;
    unfinished_.store(tasks, std::memory_order_relaxed);
    const size_t threads = shares_.size();
    for (size_t thread = 0; thread < threads; ++thread) {
      Share& share = shares_[thread];
      share.end = tasks * (thread + 1) / threads;
      share.unclaimed.store(static_cast<int64_t>(share.end - tasks * thread / threads), std::memory_order_release);
    }
    announce();
    work(0);
    while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) std::this_thread::yield();
  }

 private:
  // Each thread starts on the same part of every job, which its cache may still hold, and then steals from the others.
  struct alignas(64) Share {
    std::atomic<int64_t> unclaimed{0};
    size_t end = 0;
  };

  void announce() {
    ++job_;
    if (sleepers_ > 0) job_.notify_all();
  }

  // Yielding between spins leaves the core to others if there are more threads than cores.
  void await_job_after(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + spin_duration;
    while (!spin_until([&] { return job_ != seen; })) {
      if (std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
        continue;
      }
      ++sleepers_;
      job_.wait(seen);
      --sleepers_;
    }
  }

  void serve(size_t thread) {
    for (uint32_t seen = 0; !stopping_;) {
      await_job_after(seen);
      seen = job_;
      work(thread);
    }
  }

  // A job's description is read only after claiming one of its tasks, which keeps the job from ending.
  void work(size_t thread) {
    size_t finished = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      while (share.unclaimed.load(std::memory_order_relaxed) > 0) {
        const int64_t left = share.unclaimed.fetch_sub(1, std::memory_order_acquire);
        if (left <= 0) break;
        call_(f_, share.end - left, static_cast<int>(thread));
        ++finished;
      }
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  const void* f_ = nullptr;
  Call call_ = nullptr;
  std::atomic<uint32_t> job_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<size_t> unfinished_{0};
};

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)) {
  if (size_ == 1) return;
  workers_ = std::make_unique<Workers>(size_);
  try {
    workers_->start();
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot start a thread");
  }
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::dispatch(size_t tasks, const void* f, Call call) { workers_->run(tasks, f, call); }

void ThreadPool::reserve_scratch(size_t bytes) {
  if (bytes <= scratch_bytes_) return;
  const size_t aligned = round_up(bytes, AlignedBuffer::alignment);
  scratch_ = AlignedBuffer(aligned * size_);
  scratch_bytes_ = aligned;
}

size_t ThreadPool::parts_for(size_t count, size_t cost) const {
  constexpr size_t min_cost_of_a_part = 8192;  // A microsecond or two.
  constexpr size_t parts_per_thread = 4;       // Enough to even out threads of unequal speed.
  if (size_ == 1) return std::min<size_t>(count, 1);
  const size_t items_in_a_part = min_cost_of_a_part / std::max<size_t>(cost, 1) + 1;
  const size_t threads = size_;
  const size_t parts = std::min(count / items_in_a_part, parts_per_thread * threads);
  return parts > threads ? parts - parts % threads : std::max(parts, std::min<size_t>(count, 1));
}

}  // namespace opfit::kernels
