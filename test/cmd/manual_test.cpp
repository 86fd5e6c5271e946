#include <filesystem>
#include <sstream>

#include "base/files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// The words of a line, up to a comment.
std::vector<std::string> words_of(const std::string& line) {
  std::istringstream text(line);
  std::vector<std::string> words;
  for (std::string word; text >> word && word != "#";) words.push_back(word);
  return words;
}

}  // namespace

TEST_CASE("every opfit command in the README works") {
  namespace fs = std::filesystem;
  const Shell shell;
  std::istringstream readme{std::string(read_file("README.md").text())};
  const fs::path project = fs::current_path();
  fs::create_directory_symlink(project / "test", shell.path("test"));
  fs::current_path(shell.path("."));
  size_t commands = 0;
  for (std::string line; std::getline(readme, line);) {
    if (!line.starts_with("build/bin/")) continue;
    std::vector<std::string> words = words_of(line.substr(line.find("bin/") + 4));
    if (words[0] == "opfit") words.erase(words.begin());
    const Finished done = shell.opfit(words);
    CAPTURE(line, done.err);
    CHECK(done.status == 0);
    ++commands;
  }
  fs::current_path(project);
  CHECK(commands >= 7);
}

TEST_CASE("the man page has every flag, and each command's help an example") {
  std::string page(read_file("docs/opfit.1").text());
  std::erase(page, '\\');
  for (const char* command :
       {"convert", "check", "run", "verify", "compare", "reduce", "bench", "inspect", "targets", "operators"}) {
    const std::string help = Shell().opfit({command, "--help"}).out;
    CHECK(help.find(cat("\n  opfit ", command)) != std::string::npos);
    for (size_t at = help.find("--"); at != std::string::npos; at = help.find("--", at + 2)) {
      const std::string flag = help.substr(at, help.find_first_not_of("-abcdefghijklmnopqrstuvwxyz23", at) - at);
      CAPTURE(command, flag);
      CHECK((flag == "--resolve" || page.find(flag) != std::string::npos));
    }
  }
  CHECK(Shell().opfit({"--version"}).said(name_of(kernels::best_isa())));
}
