#pragma once

#include <functional>

namespace opfit {

// Long jobs call this between their steps, if the thread has one. It stops the job by throwing anything but an Error.
inline thread_local std::function<void()> interrupt_check;

inline void allow_interrupt() {
  if (interrupt_check) interrupt_check();
}

}  // namespace opfit
