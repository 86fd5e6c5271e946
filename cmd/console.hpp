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

// A bar for one stage of a long job, on standard error if that is a terminal, and not under -q.
void show_progress(std::string_view stage, size_t done, size_t total);
void hide_progress();

// The same for a batch.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);

  // Whether lines on standard output would only repeat it on the same screen.
  static bool replaces_output();
  void advance();
  // Clears the line for other text, until the next advance().
  static void hide() { hide_progress(); }

 private:
  size_t total_;
  size_t done_ = 0;
};

}  // namespace opfit::cmd
