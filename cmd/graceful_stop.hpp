#pragma once

#include <atomic>
#include <csignal>
#include <map>

namespace opfit::cmd {

// While this exists, the first interrupt only asks to stop, and takes effect afterwards. A second one ends the program
// at once.
class GracefulStop {
 public:
  GracefulStop() {
    struct sigaction action {};
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    action.sa_handler = [](int signal) {
      received = signal;
      requested = true;
    };
    for (auto& [signal, before] : signals_) {
      sigaction(signal, nullptr, &before);
      if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
    }
  }
  ~GracefulStop() {
    for (const auto& [signal, before] : signals_) sigaction(signal, &before, nullptr);
    if (requested) std::raise(received);
  }

  static inline std::atomic<bool> requested;

 private:
  static inline std::atomic<int> received;
  std::map<int, struct sigaction> signals_{{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}};
};

}  // namespace opfit::cmd
