#include "evaluate/photo_cache.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/temporary_file.hpp"
#include "format/model_paths.hpp"

namespace opfit {

Image PhotoCache::read(const std::string& path, size_t height, size_t width, PhotoFit fit) {
  const Key key{path, height, width, fit};
  Image image;
  if (find(key, image)) return image;
  const Bytes file = read_file(path);
  image = within([&] { return shown_path(path); }, [&] { return read_image(file, height, width, fit); });
  keep(key, image);
  return image;
}

bool PhotoCache::find(const Key& key, Image& image) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return false;
  const auto& [layout, offset, size] = found->second;
  image = layout;
  image.bytes.resize(size);
  return std::cmp_equal(pread(file_.number(), image.bytes.data(), size, static_cast<off_t>(offset)), size);
}

void PhotoCache::keep(const Key& key, const Image& image) {
  constexpr size_t max_file_size = size_t{2} << 30;
  const std::scoped_lock lock(mutex_);
  if (!is_writable_ || file_size_ + image.bytes.size() > max_file_size) return;
  try {
    if (!file_.is_open()) file_ = unnamed_temporary_file();
    file_.write({Bytes(nullptr, std::as_bytes(std::span(image.bytes)))});
    entries_[key] = {{image.height, image.width, image.value_size}, file_size_, image.bytes.size()};
    file_size_ += image.bytes.size();
  } catch (const Error&) {
    is_writable_ = false;
  }
}

}  // namespace opfit
