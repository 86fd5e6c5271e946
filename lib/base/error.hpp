#pragma once

#include <stdexcept>

#include "base/text.hpp"

namespace opfit {

// Bad input or failed I/O. The message is for the user: lower case, no full stop, naming what was found.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Options that make no sense, alone or together.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(cat(parts...));
}

// The message's parts are evaluated even if the condition holds. If they are expensive, write `if (...) fail(...)`.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]]
    fail(parts...);
}

// Runs `work`, and prefixes the message of any Error with `place()`, so that inner code states only the cause.
template <class Place, class Work>
decltype(auto) within(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(place(), ": ", error.what());
  }
}

}  // namespace opfit
