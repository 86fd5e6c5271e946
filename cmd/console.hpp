#pragma once

#include <cstdint>
#include <string_view>

// Results go to standard output, logs to standard error.
namespace opfit::cmd {

enum class Verbosity : uint8_t { quiet, normal, verbose };

void start_logging(Verbosity verbosity);
bool is_verbose();
void log_error(std::string_view message);
void log_warning(std::string_view message);
void log_info(std::string_view message);
void log_detail(std::string_view message);

// A failed write is an Error.
void print(std::string_view text);

// A summary: -q silences it, and it moves to standard error if standard output carries a file.
void print_summary(std::string_view text, bool output_is_taken);

// Drawn on standard error if that is a terminal, and not under -q.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);

  // Whether lines on standard output would only repeat it on the same screen.
  bool replaces_output() const;
  void advance();
  // Clears the line for other text, until the next advance().
  void hide() const;

 private:
  void draw() const;

  size_t total_;
  size_t done_ = 0;
  bool is_shown_;
};

}  // namespace opfit::cmd
