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

bool shows_progress() { return isatty(STDERR_FILENO) != 0 && logger().should_log(spdlog::level::info); }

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

void show_progress(std::string_view stage, size_t done, size_t total) {
  constexpr size_t width = 30;
  const size_t filled = width * done / std::max<size_t>(total, 1);
  if (shows_progress())
    std::fputs(cat("\r[", std::string(filled, '#'), std::string(width - filled, '.'), "] ", done, "/", total, " ",
                   stage, "\x1b[K")
                   .c_str(),
               stderr);
}

void hide_progress() {
  if (shows_progress()) std::fputs("\r\x1b[K", stderr);
}

ProgressBar::ProgressBar(size_t total) : total_(total) { show_progress("", 0, total); }

bool ProgressBar::replaces_output() { return shows_progress() && isatty(STDOUT_FILENO) != 0; }

void ProgressBar::advance() { show_progress("", ++done_, total_); }

}  // namespace opfit::cmd
