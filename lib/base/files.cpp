#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "base/error.hpp"

namespace opfit {
namespace {

constexpr mode_t new_file_mode = 0666;  // less the umask

template <class Work>
decltype(auto) writing(const std::string& path, const Work& work) {
  return within([&] { return "cannot write " + (path == "-" ? "standard output" : in_quotes(path)); }, work);
}

std::string folder_of(const std::string& path) { return (std::filesystem::path(".") / path).parent_path(); }

std::string proc_link_to(const Descriptor& file) { return cat("/proc/self/fd/", file.number()); }

// The regular file, existing or not, that the path resolves to. Empty if it resolves to a stream.
std::string regular_destination(const std::string& path) {
  if (path == "-") return {};
  require(!path.empty(), "the name is empty");
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    require(!S_ISDIR(status.st_mode), "it is a folder");
    require_system(access(path.c_str(), W_OK) == 0);
    if (!S_ISREG(status.st_mode)) return {};
  } else {
    require_system(errno == ENOENT);
  }
  // stat() has ruled out a loop. The last link may dangle, which canonical() would refuse.
  for (std::filesystem::path step = path;;) {
    // Paths such as /dev/stdout name a file that the caller holds open; the caller would not see a replacement.
    if (step.native().starts_with("/proc/") || step.native().starts_with("/dev/fd/")) return {};
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(step, not_a_link);
    if (not_a_link) return step;
    step = step.parent_path() / target;
  }
}

// The result is not open if unnamed files are unsupported (NFS, FAT) or cannot be linked later (no /proc).
Descriptor open_unnamed(const std::string& folder) {
  const int number = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, new_file_mode);
  if (number < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) return {};
  Descriptor file(number);
  return access(proc_link_to(file).c_str(), F_OK) == 0 ? std::move(file) : Descriptor();
}

Descriptor open_scratch() {
  const char* const folder = std::getenv("TMPDIR");
  std::string name = cat(folder != nullptr && *folder != '\0' ? folder : P_tmpdir, "/opfit-XXXXXX");
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  unlink(name.c_str());
  return file;
}

void inherit_permissions(const Descriptor& file, const std::string& replaced) {
  struct stat status {};
  if (stat(replaced.c_str(), &status) != 0) return;
  // Best effort: only root can change a file's owner, and some file systems have no permissions.
  [[maybe_unused]] const bool owned =
      fchown(file.number(), status.st_uid, status.st_gid) == 0 || fchown(file.number(), -1, status.st_gid) == 0;
  fchmod(file.number(), status.st_mode & ACCESSPERMS);
}

// A temporary file name beside the destination. The file is removed if the rename fails or a signal ends the process.
// Only one exists at a time, so that the signal handler can find it without a lock.
class TemporaryName {
 public:
  explicit TemporaryName(const std::string& destination) : destination_(destination) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    const std::string name = cat(folder_of(destination), "/.opfit-", getpid(), "-", now);
    require(name.size() < name_.size(), "the path is too long");
    name_[name.copy(name_.data(), name.size())] = '\0';
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
      struct sigaction current {};
      if (sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
        std::signal(signal, remove_and_die);
    }
    in_use_ = true;
  }
  TemporaryName(const TemporaryName&) = delete;
  ~TemporaryName() {
    unlink(name_.data());
    in_use_ = false;
  }

  const char* c_str() const { return name_.data(); }
  void move_into_place() const { require_system(std::rename(c_str(), destination_.c_str()) == 0); }

 private:
  static void remove_and_die(int signal) {
    if (in_use_) unlink(name_.data());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::mutex mutex_;
  static inline std::array<char, PATH_MAX> name_;
  static inline std::atomic<bool> in_use_;

  const std::lock_guard<std::mutex> lock_{mutex_};
  const std::string& destination_;
};

}  // namespace

Bytes read_file(const std::string& path) {
  const auto place = [&] { return "cannot read " + (path == "-" ? "standard input" : in_quotes(path)); };
  return within(place, [&] {
    const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status {};
    require_system(fstat(file.number(), &status) == 0);
    require(!S_ISDIR(status.st_mode), "it is a folder");
    const bool mappable = S_ISREG(status.st_mode) && status.st_size > 0 && lseek(file.number(), 0, SEEK_CUR) == 0;
    return mappable ? file.map() : file.read_rest();
  });
}

OutputFile::OutputFile(const std::string& path) : path_(path) {
  writing(path_, [&] {
    destination_ = regular_destination(path);
    if (!destination_.empty()) unnamed_ = open_unnamed(folder_of(destination_));
  });
}

void OutputFile::write(const std::vector<Bytes>& parts) {
  if (unnamed_.is_open())
    writing(path_, [&] { unnamed_.write(parts); });
  else
    held_.insert(held_.end(), parts.begin(), parts.end());
}

Bytes OutputFile::contents() const {
  if (unnamed_.is_open()) return writing(path_, [&] { return unnamed_.map(); });
  const auto place = [&] { return "cannot make a temporary copy of " + in_quotes(path_); };
  return within(place, [&] {
    const Descriptor scratch = open_scratch();
    scratch.write(held_);
    return scratch.map();
  });
}

void OutputFile::commit() {
  writing(path_, [&] {
    if (unnamed_.is_open())
      link_into_place();
    else if (!destination_.empty())
      copy_into_place();
    else
      Descriptor(path_ == "-" ? dup(STDOUT_FILENO) : open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC)).write(held_);
  });
}

void OutputFile::link_into_place() const {
  inherit_permissions(unnamed_, destination_);
  require_system(fsync(unnamed_.number()) == 0);
  const auto link_as = [&](const char* name) {
    return linkat(AT_FDCWD, proc_link_to(unnamed_).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  if (link_as(destination_.c_str())) return;
  require_system(errno == EEXIST);  // only rename() can replace a file
  const TemporaryName transit(destination_);
  require_system(link_as(transit.c_str()));
  transit.move_into_place();
}

void OutputFile::copy_into_place() const {
  const TemporaryName transit(destination_);
  const Descriptor file(open(transit.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, new_file_mode));
  inherit_permissions(file, destination_);
  file.write(held_);
  require_system(fsync(file.number()) == 0);
  transit.move_into_place();
}

Bytes joined(const std::vector<Bytes>& parts) {
  size_t size = 0;
  for (const Bytes& part : parts) size += part.size();
  std::vector<std::byte> all;
  all.reserve(size);
  for (const Bytes& part : parts) all.insert(all.end(), part.data(), part.data() + part.size());
  return Bytes::of(std::move(all));
}

void write_file(const std::string& path, const Bytes& bytes) {
  OutputFile file(path);
  file.write({bytes});
  file.commit();
}

}  // namespace opfit
