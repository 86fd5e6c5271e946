#include "cmd/console.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/error.hpp"

namespace opfit::cmd {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    const char* no_colour = std::getenv("NO_COLOR");
    const auto mode =
        no_colour != nullptr && *no_colour != 0 ? spdlog::color_mode::never : spdlog::color_mode::automatic;
    spdlog::logger made("opfit", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode));
    made.set_pattern("%n: %^%l%$: %v");
    return made;
  }();
  return instance;
}

void log_at(spdlog::level::level_enum level, std::string_view message) {
  logger().log(level, spdlog::string_view_t(message.data(), message.size()));
}

void write_to(std::FILE* stream, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0)
    fail("standard ", stream == stdout ? "output" : "error", ": ", std::strerror(errno));
}

}  // namespace

void start_logging(Verbosity verbosity) {
  using spdlog::level::level_enum;
  logger().set_level(verbosity == Verbosity::quiet    ? level_enum::err
                     : verbosity == Verbosity::normal ? level_enum::info
                                                      : level_enum::debug);
}

bool is_verbose() { return logger().should_log(spdlog::level::debug); }

void log_error(std::string_view message) { log_at(spdlog::level::err, message); }
void log_warning(std::string_view message) { log_at(spdlog::level::warn, message); }
void log_info(std::string_view message) { log_at(spdlog::level::info, message); }
void log_detail(std::string_view message) { log_at(spdlog::level::debug, message); }

void print(std::string_view text) { write_to(stdout, text); }

void print_summary(std::string_view text, bool output_is_taken) {
  if (!logger().should_log(spdlog::level::info)) return;
  try {
    write_to(output_is_taken ? stderr : stdout, text);
  } catch (const Error& error) {
    log_warning(error.what());  // the file is in place by now, so the status must stay 0
  }
}

ProgressBar::ProgressBar(size_t total)
    : total_(total), is_shown_(isatty(STDERR_FILENO) != 0 && logger().should_log(spdlog::level::info)) {
  draw();
}

bool ProgressBar::replaces_output() const { return is_shown_ && isatty(STDOUT_FILENO) != 0; }

void ProgressBar::advance() {
  ++done_;
  draw();
}

void ProgressBar::hide() const {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::draw() const {
  constexpr size_t width = 30;
  const size_t filled = width * done_ / total_;
  if (is_shown_)
    std::fputs(cat("\r[", std::string(filled, '#'), std::string(width - filled, '.'), "] ", done_, "/", total_).c_str(),
               stderr);
}

}  // namespace opfit::cmd
