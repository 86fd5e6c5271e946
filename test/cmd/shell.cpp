#include "shell.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <set>

#include "base/files.hpp"
#include "support/model_bytes.hpp"

namespace opfit::test {
namespace {

// Collects what is written to one of the standard streams.
class Tap {
 public:
  explicit Tap(int stream) : stream_(stream), saved_(dup(stream)), sink_(memfd_create("tap", 0)) {
    std::cout.flush();
    dup2(sink_, stream_);
  }

  std::string finish() const {
    std::cout.flush();
    dup2(saved_, stream_);
    std::string text(read_file(cat("/proc/self/fd/", sink_)).text());
    close(saved_);
    close(sink_);
    return text;
  }

 private:
  int stream_;
  int saved_;
  int sink_;
};

}  // namespace

Shell::Shell() : folder_(std::filesystem::temp_directory_path() / "opfit-test-XXXXXX") {
  require(mkdtemp(folder_.data()) != nullptr, "cannot make ", folder_);
}

Shell::~Shell() { std::filesystem::remove_all(folder_); }

Finished Shell::opfit(std::vector<std::string> words, const ConvertOptions& defaults) const {
  words.insert(words.begin(), "opfit");
  const Tap out(STDOUT_FILENO);
  const Tap err(STDERR_FILENO);
  const Status status = cmd::run_command_line(std::move(words), defaults);
  return {static_cast<int>(status), out.finish(), err.finish()};
}

std::string Shell::save(std::string_view name, const Model& model) const {
  return save(name, model_bytes(model).text());
}

std::string Shell::save(std::string_view name, std::string_view text) const {
  std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
  write_file(path(name), Bytes::of(std::vector(text.begin(), text.end())));
  return path(name);
}

std::string Shell::contents(std::string_view name) const { return std::string(read_file(path(name)).text()); }

std::string Shell::listing() const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_))
    if (!entry.is_directory()) names.insert(entry.path().lexically_relative(folder_));
  return join(names, " ");
}

}  // namespace opfit::test
