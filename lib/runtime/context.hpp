#pragma once

#include "ir/entry_point.hpp"
#include "ir/model.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "ops/planner.hpp"
#include "ops/work.hpp"
#include "runtime/buffer.hpp"
#include "runtime/observer.hpp"

namespace opfit::runtime {

// What all the subgraphs of a running model share.
struct Context {
  Context(const Model* running, const ops::RunSettings& chosen)
      : model(running),
        settings(chosen),
        threads(chosen.threads),
        memory{.limit = chosen.memory_limit},
        work{.limit = chosen.work_limit.value_or(ops::default_work_limit)},
        rounds_to_float16(chosen.rounding == kernels::Rounding::float16) {
    if (!rounds_to_float16) return;
    settings.rounding = kernels::Rounding::away_from_zero;
    settings.fuses = false;  // every tensor must be there to round
  }

  const Model* model;  // null while a lone node is evaluated
  ops::RunSettings settings;
  kernels::ThreadPool threads;
  MemoryBudget memory;
  WorkBudget work;
  bool rounds_to_float16;  // float32 inputs, constants and results
  bool updates_inputs = model != nullptr && settings.fuses && !rounds_to_float16 && !has_state(*model);
  ops::ModelState state;
  std::map<int64_t, std::unique_ptr<ops::Subroutine>> programs;  // by subgraph, so that each has one state
  size_t calls = 0;                                              // of subgraphs, in this run
  int depth = 0;
  CallObserver on_call;
};

}  // namespace opfit::runtime
