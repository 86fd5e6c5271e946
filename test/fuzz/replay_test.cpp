#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "fuzz/mutation.hpp"
#include "fuzz/subjects.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

std::set<std::string> files_under(const std::string& folder, std::string_view ending = "") {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    if (entry.is_regular_file() && entry.path().native().ends_with(ending)) paths.insert(entry.path());
  return paths;
}

}  // namespace

TEST_CASE("what the fuzzers once found is now refused or handled") {
  const std::set<std::string> findings = files_under("test/data/findings");
  REQUIRE(!findings.empty());
  for (const std::string& path : findings) {
    CAPTURE(path);
    CHECK_NOTHROW(fuzz_subjects().at(std::filesystem::path(path).parent_path().filename())(read_file(path)));
  }
}

TEST_CASE("a mutated model is refused, or converted with the same results") {
  size_t taken = 0;
  size_t refused = 0;
  for (const std::string& path : files_under("test/data/cases", ".tflite"))
    for (uint64_t seed = 0; seed < 60; ++seed) {
      CAPTURE(path, seed);
      Random random(seed);
      Bytes changed;
      if (message_of([&] { changed = mutated_model(read_file(path), random); }) != "(none)") continue;
      fuzz_subjects().at("model")(changed);
      ++(fuzz_subjects().at("convert")(changed) ? taken : refused);
    }
  CHECK(taken > 10);
  CHECK(refused > 10);
}

TEST_CASE("a mutated or damaged ONNX file is refused, or imported as a valid model") {
  size_t taken = 0;
  size_t refused = 0;
  for (const std::string& path : files_under("test/data/onnx", ".onnx"))
    for (uint64_t seed = 0; seed < 400; ++seed) {
      CAPTURE(path, seed);
      Random random(seed);
      Bytes changed = read_file(path);
      std::vector<char> bytes(changed.text().begin(), changed.text().end());
      bytes[random.between(0, std::ssize(bytes) - 1)] = static_cast<char>(random.bits());
      if (seed % 4 == 0) changed = Bytes::of(std::move(bytes));
      for (uint64_t count = seed % 4; count > 0; --count) message_of([&] { changed = mutated_onnx(changed, random); });
      CHECK_NOTHROW(++(fuzz_subjects().at("onnx")(changed) ? taken : refused));
    }
  CHECK(taken > 100);
  CHECK(refused > 100);
}

}  // namespace opfit::test
