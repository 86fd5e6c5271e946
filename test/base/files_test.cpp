#include "base/files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <functional>
#include <random>

#include "support/catch.hpp"

using namespace opfit;
namespace fs = std::filesystem;

namespace {

struct Faults {
  bool no_unnamed_files = false;
  int signal_at_sync = 0;
} faults;

// An empty folder, on a file system that may pretend to be NFS.
class Folder {
 public:
  explicit Folder(bool no_unnamed_files = false) : path_(fs::temp_directory_path() / "opfit-test-XXXXXX") {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
    faults = {no_unnamed_files};
  }
  ~Folder() {
    faults = {};
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  auto entries() const { return std::distance(fs::directory_iterator(path_), {}); }

 private:
  std::string path_;
};

Bytes bytes_of(std::string_view text) { return Bytes::of(std::vector<char>(text.begin(), text.end())); }

std::string text_in(const std::string& path) { return std::string(read_file(path).text()); }

// The status from waitpid(): 0 if the work returned true.
int status_of_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int signal : {SIGINT, SIGTERM, SIGPIPE}) std::signal(signal, SIG_DFL);
    bool passed = false;
    test::message_of([&] { passed = work(); });
    _exit(passed ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

std::string message_of_writing(const std::string& path, size_t size = 1) {
  return test::message_of([&] { write_file(path, Bytes::of(std::vector<char>(size))); });
}

size_t resident_kib() {
  const std::string status = text_in("/proc/self/status");
  return std::stoul(status.substr(status.find("VmRSS:") + 6));
}

}  // namespace

extern "C" {
int __real_open(const char* path, int flags, ...);
int __real_fsync(int file);

int __wrap_open(const char* path, int flags, mode_t mode) {
  if (!faults.no_unnamed_files || (flags & O_TMPFILE) != O_TMPFILE) return __real_open(path, flags, mode);
  errno = EOPNOTSUPP;
  return -1;
}

int __wrap_fsync(int file) {
  if (faults.signal_at_sync != 0) std::raise(faults.signal_at_sync);
  return __real_fsync(file);
}
}

TEST_CASE("read_file names the file and the cause") {
  const Folder folder;
  CHECK_FAILS_WITH(read_file(folder / "absent"), "absent': No such file");
  CHECK_FAILS_WITH(read_file(folder.path()), "it is a folder");
  write_file(folder / "empty", {});
  CHECK(read_file(folder / "empty").empty());
}

TEST_CASE("standard input is read from where it stands") {
  const Folder folder;
  write_file(folder / "in", bytes_of("skip rest"));
  CHECK(status_of_child([&] {
          dup2(open((folder / "in").c_str(), O_RDONLY), STDIN_FILENO);
          return lseek(STDIN_FILENO, 5, SEEK_SET) == 5 && text_in("-") == "rest";
        }) == 0);
}

TEST_CASE("nothing changes before commit") {
  const Folder folder(GENERATE(false, true));
  const std::string path = folder / "out";
  write_file(path, bytes_of("old"));
  fs::permissions(path, fs::perms{0640});

  OutputFile(folder / "abandoned").write({bytes_of("lost")});
  OutputFile file(path);
  file.write({bytes_of("n"), {}, bytes_of("e")});
  file.write({bytes_of("w")});
  CHECK(file.contents().text() == "new");
  CHECK(text_in(path) == "old");
  CHECK(folder.entries() == 1);

  file.commit();
  CHECK(text_in(path) == "new");
  CHECK(fs::status(path).permissions() == fs::perms{0640});
  CHECK(folder.entries() == 1);
}

TEST_CASE("any mix of mapped and owned parts is written in order, over its own source") {
  const Folder folder(GENERATE(false, true));
  std::mt19937_64 random(1);
  std::vector<uint64_t> words(1'300'000);  // more than one batch
  for (uint64_t& word : words) word = random();
  const Bytes owned = Bytes::of(std::move(words));
  const std::string before(owned.text());
  write_file(folder / "model", owned);
  const Bytes mapped = read_file(folder / "model");

  std::vector<Bytes> parts{mapped};
  std::string expected = before;
  for (int i = 0; i < 3000; ++i) {
    const size_t offset = random() % (owned.size() - 300);
    const size_t size = random() % 300;
    parts.push_back((random() % 2 == 0 ? owned : mapped).slice(offset, size));
    expected += before.substr(offset, size);
  }
  OutputFile file(folder / "model");
  file.write(parts);
  file.commit();
  CHECK((text_in(folder / "model") == expected));
  CHECK((owned.text() == before));
  CHECK((mapped.text() == before));
}

TEST_CASE("mapped parts do not stay resident") {
  const Folder folder;
  write_file(folder / "in", {});
  fs::resize_file(folder / "in", 48 << 20);
  const Bytes mapped = read_file(folder / "in");
  const size_t part_size = GENERATE(48 << 20, 3 << 10);
  std::vector<Bytes> parts;
  for (size_t offset = 0; offset < mapped.size(); offset += part_size) parts.push_back(mapped.slice(offset, part_size));

  const size_t before = resident_kib();
  OutputFile(folder / "out").write(parts);
  CHECK(resident_kib() < before + (12 << 10));
}

TEST_CASE("symbolic links are followed, even to a file that does not exist yet") {
  const Folder folder;
  fs::create_directory(folder / "inner");
  fs::create_symlink("inner/second", folder / "first");
  fs::create_symlink("../target", folder / "inner/second");
  for (const char* text : {"made", "replaced"}) {
    write_file(folder / "first", bytes_of(text));
    CHECK(text_in(folder / "target") == text);
    CHECK(fs::is_symlink(folder / "first"));
  }
  fs::create_symlink("loop", folder / "loop");
  CHECK_FAILS_WITH(OutputFile(folder / "loop"), "symbolic links");
}

TEST_CASE("a stream gets the bytes only at commit") {
  const Folder folder;
  REQUIRE(mkfifo((folder / "fifo").c_str(), 0600) == 0);
  const Descriptor reader(open((folder / "fifo").c_str(), O_RDONLY | O_NONBLOCK));
  OutputFile file(folder / "fifo");
  file.write({bytes_of("a"), bytes_of("b")});
  CHECK(file.contents().text() == "ab");
  CHECK(reader.read_rest().empty());
  file.commit();
  CHECK(reader.read_rest().text() == "ab");
  CHECK(fs::is_fifo(folder / "fifo"));
}

TEST_CASE("a file named by its descriptor is written, not replaced") {
  const Folder folder;
  const Descriptor held(open((folder / "held").c_str(), O_RDWR | O_CREAT, 0600));
  write_file("/dev/fd/" + std::to_string(held.number()), bytes_of("seen"));
  CHECK(held.map().text() == "seen");
}

TEST_CASE("a failed write names the cause and leaves the earlier file") {
  const Folder folder(GENERATE(false, true));
  const std::string path = folder / "out";
  write_file(path, bytes_of("old"));
  CHECK(status_of_child([&] {
          const rlimit limit{1000, 1000};
          return setrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                 message_of_writing(path, 2000).ends_with("out': File too large");
        }) == 0);
  CHECK(text_in(path) == "old");
  CHECK(folder.entries() == 1);
  CHECK_FAILS_WITH(write_file(folder / "absent/out", {}), "absent/out': No such file");
  CHECK_FAILS_WITH(write_file(folder.path(), {}), "it is a folder");
}

TEST_CASE("a read-only folder is an error") {
  const Folder folder(GENERATE(false, true));
  fs::permissions(folder.path(), fs::perms{0555});
  CHECK(status_of_child([&] {
          constexpr uid_t nobody = 65534;
          return (geteuid() != 0 || setuid(nobody) == 0) && message_of_writing(folder / "out").ends_with("denied");
        }) == 0);
}

TEST_CASE("a closed pipe is an error, not a signal") {
  CHECK(status_of_child([] {
          std::array<int, 2> ends{};
          if (pipe(ends.data()) != 0) return false;
          close(ends[0]);
          dup2(ends[1], STDOUT_FILENO);
          return message_of_writing("-") == "cannot write standard output: Broken pipe";
        }) == 0);
}

TEST_CASE("a signal in the middle of a commit leaves the earlier file and no other") {
  const auto [no_unnamed_files, signal] =
      GENERATE(table<bool, int>({{false, SIGKILL}, {false, SIGINT}, {true, SIGINT}, {true, SIGTERM}}));
  const Folder folder(no_unnamed_files);
  const std::string path = folder / "out";
  write_file(path, bytes_of("old"));
  faults.signal_at_sync = signal;
  CHECK(WTERMSIG(status_of_child([&] { return message_of_writing(path).empty(); })) == faults.signal_at_sync);
  CHECK(text_in(path) == "old");
  CHECK(folder.entries() == 1);
}
