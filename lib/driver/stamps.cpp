#include "driver/stamps.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "evaluate/sample_folders.hpp"

namespace opfit {
namespace {

std::string hash_of(std::string_view text) { return cat(std::hash<std::string_view>()(text)); }

std::string hash_of_file(const std::string& path) {
  constexpr size_t piece_size = size_t{1} << 24;
  const Bytes file = read_file(path);
  std::string hashes;
  for (size_t first = 0; first < file.size(); first += piece_size) {
    const Bytes piece = file.slice(first, std::min(piece_size, file.size() - first));
    hashes += hash_of(piece.text());
    release_pages(piece);
  }
  return hash_of(hashes);
}

std::string stamp_path(const std::string& output) {
  std::filesystem::path path = output;
  return path.replace_filename(cat(".", path.filename().native(), ".opfit"));
}

std::string stamp_text(const std::string& output, const std::string& sources) {
  return cat(sources, " ", hash_of_file(output), "\n");
}

}  // namespace

std::string fingerprint(const std::string& text, const std::vector<std::string>& paths) {
  std::string all = text;
  for (const std::string& path : paths)
    for (const std::string& file : files_under(path))
      if (file == path || is_plain_file(file))  // a folder may hold broken links and pipes, which are no samples
        all += cat("\n", file.substr(path.size()), " ", hash_of_file(file));
  return hash_of(all);
}

bool is_stamped(const std::string& output, const std::string& sources) {
  try {
    return read_file(stamp_path(output)).text() == stamp_text(output, sources);
  } catch (const Error&) {
    return false;
  }
}

void stamp(const std::string& output, const std::string& sources) {
  const std::string text = stamp_text(output, sources);
  write_file(stamp_path(output), Bytes::of(std::vector(text.begin(), text.end())));
}

}  // namespace opfit
