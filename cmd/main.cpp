#include <csignal>

#include "cmd/command_line.hpp"

int main(int argc, char** argv) {
  // Writes then fail with an error that can be reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(opfit::cmd::run_command_line({argv, argv + argc}));
}
