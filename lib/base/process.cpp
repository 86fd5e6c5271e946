#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>
#include <thread>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/interrupt.hpp"

namespace opfit {
namespace {

// A program in a process group of its own.
class Child {
 public:
  explicit Child(std::vector<std::string> words) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    const int problem = posix_spawnp(&id_, arguments[0], &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    require(problem == 0, "cannot run ", in_quotes(words[0]), ": ", std::strerror(problem));
  }
  Child(const Child&) = delete;
  ~Child() {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  // It is left unreaped, so that its group's id cannot be reused before the kill.
  std::optional<Ending> ending() const {
    siginfo_t info{};
    require_system(waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) == 0);
    if (info.si_pid == 0) return std::nullopt;
    return Ending{info.si_code == CLD_EXITED ? Ending::Kind::exit : Ending::Kind::signal, info.si_status};
  }

 private:
  pid_t id_ = 0;
};

}  // namespace

void append_text(std::string& text, const Ending& ending) {
  text += ending.kind == Ending::Kind::exit     ? cat("exits with ", ending.number)
          : ending.kind == Ending::Kind::signal ? cat("ends with signal ", ending.number)
                                                : "runs out of time";
}

Ending run_program(const std::vector<std::string>& words, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (const Child child(words); std::chrono::steady_clock::now() < deadline;) {
    allow_interrupt();
    if (const std::optional<Ending> ending = child.ending()) return *ending;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {Ending::Kind::timeout};
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "opfit-XXXXXX") {
  within([&] { return printable(path_); }, [&] { require_system(mkdtemp(path_.data()) != nullptr); });
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace opfit
