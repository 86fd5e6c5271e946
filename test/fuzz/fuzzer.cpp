// libFuzzer's entry points. OPFIT_FUZZ names the subject; test/fuzz/run sets it.

#include <algorithm>
#include <cstdlib>

#include "fuzz/mutation.hpp"
#include "fuzz/subjects.hpp"

namespace {

using namespace opfit;

std::string subject_name() {
  const char* name = std::getenv("OPFIT_FUZZ");
  return name != nullptr ? name : "convert";
}

Bytes view_of(const uint8_t* data, size_t size) { return {nullptr, std::as_bytes(std::span(data, size))}; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const test::Subject subject = test::fuzz_subjects().at(subject_name());
  subject(view_of(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  static const bool is_onnx = subject_name() == "onnx", takes_valid_models = is_onnx || subject_name() == "convert";
  test::Random random(seed);
  // Changes to the bytes reach what the others do not, such as custom options and sparse indices.
  for (int attempts = random.between(0, 7) > 0 && takes_valid_models ? 8 : 0; attempts > 0; --attempts) {
    try {
      const Bytes changed = (is_onnx ? test::mutated_onnx : test::mutated_model)(view_of(data, size), random);
      if (changed.size() <= capacity) return std::ranges::copy(changed.text(), data).out - data;
    } catch (const Error&) {
      // Another change may suit this model.
    }
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
}
// NOLINTEND(readability-identifier-naming)
