#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/descriptor.hpp"
#include "format/image.hpp"

namespace opfit {

// Reads photos, on any thread, and decodes each once. The resized pixels wait in a temporary file, not in memory.
// When that is full or cannot be written, further photos are decoded each time.
class PhotoCache {
 public:
  // As read_image(). An Error names the file.
  Image read(const std::string& path, size_t height, size_t width, PhotoFit fit = PhotoFit::stretch);

 private:
  using Key = std::tuple<std::string, size_t, size_t, PhotoFit>;
  struct Entry {
    Image layout;  // without its bytes
    size_t offset = 0;
    size_t size = 0;
  };

  bool find(const Key& key, Image& image);
  void keep(const Key& key, const Image& image);

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  Descriptor file_;
  size_t file_size_ = 0;
  bool is_writable_ = true;
};

}  // namespace opfit
