#pragma once

#include <string>
#include <vector>

namespace opfit {

// How a program ended.
struct Ending {
  enum class Kind : uint8_t { exit, signal, timeout };
  Kind kind = Kind::exit;
  int number = 0;  // the status or the signal

  bool operator==(const Ending&) const = default;
};

void append_text(std::string& text, const Ending& ending);  // "exits with 1"

// Runs a program from the PATH without a shell, and discards its output. Whatever it started is killed when it ends.
Ending run_program(const std::vector<std::string>& words, double seconds);

// A new folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace opfit
