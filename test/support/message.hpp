#pragma once

#include <exception>
#include <string>

namespace opfit::test {

// What the work throws, or "(none)".
template <class Work>
std::string message_of(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "(none)";
}

}  // namespace opfit::test
