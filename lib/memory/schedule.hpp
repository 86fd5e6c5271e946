#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opfit::memory {

// Whether a step's first output may lie where its inputs do.
enum class Sharing : uint8_t {
  none,
  in_place,  // it may overwrite an input of its own size
  view,      // it is the bytes of the first input, from Step::offset on
  join,      // it is the inputs' bytes, end to end
};

struct Step {
  std::vector<size_t> inputs;   // buffers
  std::vector<size_t> outputs;  // and scratch
  Sharing sharing = Sharing::none;
  size_t offset = 0;
};

// The buffers of a run, and the steps that use them. A buffer that no step writes is live from step 0.
struct Schedule {
  size_t alignment = 1;
  std::vector<size_t> bytes;  // by buffer
  std::vector<Step> steps;

  size_t add_buffer(size_t size) {
    bytes.push_back(size);
    return bytes.size() - 1;
  }
};

constexpr size_t round_up(size_t bytes, size_t alignment) { return (bytes + alignment - 1) / alignment * alignment; }

}  // namespace opfit::memory
