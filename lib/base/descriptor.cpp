#include "base/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <system_error>

#include "base/error.hpp"

namespace opfit {
namespace {

// The live mappings made by map(). Dropping pages is harmless inside them, but would zero any other memory.
class Mappings {
 public:
  static Mappings& all() {
    static auto* const mappings = new Mappings;  // never destroyed: a static Bytes may outlive it
    return *mappings;
  }

  void add(std::byte* start, size_t size) {
    const std::scoped_lock lock(mutex_);
    sizes_[start] = size;
  }

  void remove(std::byte* start) {
    const std::scoped_lock lock(mutex_);
    sizes_.erase(start);
  }

  // One call per mapping drops the given pieces, and the neighbouring pages that the kernel mapped with them.
  void drop_pages(const std::vector<iovec>& pieces) {
    constexpr size_t huge_page = size_t{2} << 20;
    const std::scoped_lock lock(mutex_);
    std::map<std::byte*, std::pair<size_t, size_t>> touched;
    for (const iovec& piece : pieces) {
      auto* const address = static_cast<std::byte*>(piece.iov_base);
      const auto after = sizes_.upper_bound(address);
      if (after == sizes_.begin()) continue;
      const auto [start, size] = *std::prev(after);
      if (std::greater_equal<>()(address, start + size)) continue;
      const size_t offset = address - start;
      auto& [first, last] = touched.try_emplace(start, size, 0).first->second;
      first = std::min(first, (offset - std::min(offset, huge_page)) / huge_page * huge_page);
      last = std::max(last, std::min(size, offset + piece.iov_len + huge_page));
    }
    for (const auto& [start, range] : touched) madvise(start + range.first, range.second - range.first, MADV_DONTNEED);
  }

 private:
  std::mutex mutex_;
  std::map<std::byte*, size_t> sizes_;
};

// While this object exists, a closed pipe or a file size limit fails this thread's write instead of killing the
// process.
class WriteSignalsMuted {
 public:
  WriteSignalsMuted() {
    sigemptyset(&muted_);
    sigaddset(&muted_, SIGPIPE);
    sigaddset(&muted_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &muted_, &before_);
  }
  WriteSignalsMuted(const WriteSignalsMuted&) = delete;
  ~WriteSignalsMuted() {
    const timespec at_once{};
    sigtimedwait(&muted_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t muted_{};
  sigset_t before_{};
};

void write_pieces(int file, std::vector<iovec> pieces) {
  std::span<iovec> rest(pieces);
  while (!rest.empty()) {
    const ssize_t written = writev(file, rest.data(), static_cast<int>(rest.size()));
    require_system(written >= 0 || errno == EINTR);
    size_t done = std::max<ssize_t>(written, 0);
    for (; !rest.empty() && rest[0].iov_len <= done; rest = rest.subspan(1)) done -= rest[0].iov_len;
    if (!rest.empty()) rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + done, rest[0].iov_len - done};
  }
}

}  // namespace

void require_system(bool succeeded) {
  if (!succeeded) fail(std::generic_category().message(errno));
}

void release_pages(const Bytes& bytes) {
  Mappings::all().drop_pages({{const_cast<std::byte*>(bytes.data()), bytes.size()}});
}

Descriptor::Descriptor(int number) : number_(number) { require_system(number >= 0); }

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

Bytes Descriptor::map() const {
  struct stat status {};
  require_system(fstat(number_, &status) == 0);
  const size_t size = status.st_size;
  if (size == 0) return {};
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number_, 0);
  require_system(address != MAP_FAILED);
  const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(address), [size](std::byte* start) {
    Mappings::all().remove(start);
    munmap(start, size);
  });
  Mappings::all().add(owner.get(), size);
  return {owner, {owner.get(), size}};
}

Bytes Descriptor::read_rest() const {
  std::vector<std::byte> bytes;
  std::vector<std::byte> chunk(size_t{1} << 16);
  while (true) {
    const ssize_t count = read(number_, chunk.data(), chunk.size());
    if (count == 0) return Bytes::of(std::move(bytes));
    require_system(count > 0 || errno == EINTR);
    if (count > 0) bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
}

void Descriptor::write(const std::vector<Bytes>& parts) const {
  // Touching one byte of a mapping makes 64 KiB resident, so the count bounds memory as much as the size does.
  constexpr size_t batch_bytes = size_t{2} << 20;
  constexpr size_t batch_pieces = 256;

  const WriteSignalsMuted muted;
  std::vector<iovec> batch;
  size_t room = batch_bytes;
  const auto flush = [&] {
    write_pieces(number_, batch);
    Mappings::all().drop_pages(batch);
    batch.clear();
    if (room > 0) return;
    // Asks the kernel to start writing to disk now, so that the final sync is short.
    sync_file_range(number_, 0, 0, SYNC_FILE_RANGE_WRITE);
    room = batch_bytes;
  };
  for (const Bytes& part : parts) {
    for (std::span<const std::byte> rest = part.span(); !rest.empty();) {
      const size_t size = std::min(rest.size(), room);
      batch.push_back({const_cast<std::byte*>(rest.data()), size});
      rest = rest.subspan(size);
      room -= size;
      if (room == 0 || batch.size() == batch_pieces) flush();
    }
  }
  flush();
}

}  // namespace opfit
