#include "runtime/budget.hpp"

#include <cmath>

#include "base/error.hpp"

namespace opfit::runtime {
namespace {

// To two digits, as in 4.3e+09.
float roughly(double work) {
  const double unit = std::pow(10, std::floor(std::log10(work)) - 1);
  return static_cast<float>(std::round(work / unit) * unit);
}

}  // namespace

void append_text(std::string& text, const MemoryBudget& budget) {
  text += cat("the memory limit of ", budget.limit >> 20, " MiB (--memory-limit)");
}

void Reservation::add(size_t bytes, MemoryBudget& budget) {
  require(bytes <= budget.limit - budget.used, "the model needs ", (budget.used >> 20) + (bytes >> 20), " MiB, over ",
          budget);
  budget.used += bytes;
  bytes_ += bytes;
  budget_ = &budget;
}

void Reservation::release() {
  if (budget_ != nullptr) budget_->used -= bytes_;
  bytes_ = 0;
}

void WorkBudget::require_room(double work) const {
  if (work > limit)
    fail("a run takes ", roughly(work), " operations or more, over the work limit of ", roughly(limit),
         " (--work-limit)");
}

}  // namespace opfit::runtime
