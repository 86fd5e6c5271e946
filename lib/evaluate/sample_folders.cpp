#include "evaluate/sample_folders.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "format/image.hpp"
#include "format/model_paths.hpp"

namespace opfit {
namespace {

using Path = std::filesystem::path;

bool is_hidden(const Path& path) { return path.filename().native().starts_with("."); }

bool is_above(const Path& upper, const Path& lower) {
  return upper != lower && std::mismatch(upper.begin(), upper.end(), lower.begin(), lower.end()).first == upper.end();
}

std::vector<Path> sorted_entries(const Path& folder) {
  std::vector<Path> entries;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem))
    entries.push_back(entry->path());
  require(!problem, shown_path(folder), ": ", problem.message());
  std::ranges::sort(entries);
  return entries;
}

Path real_path(const Path& path) {
  std::error_code problem;
  Path real = std::filesystem::canonical(path, problem);
  require(!problem, shown_path(path), ": ", problem.message());
  return real;
}

bool is_photo_suffix(std::string_view suffix) {
  constexpr std::array suffixes{".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg",
                                ".jpg",  ".jxl", ".png", ".tif",  ".tiff", ".webp"};
  return std::ranges::count(suffixes, suffix) > 0;
}

bool holds_photo(const std::string& path, bool is_named_so) {
  try {
    return is_plain_file(path) && is_image(read_file(path));
  } catch (const Error&) {
    if (is_named_so) throw;
    return false;
  }
}

}  // namespace

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_plain_file(const std::string& path) {
  std::error_code ignored;
  return path != "-" && std::filesystem::is_regular_file(path, ignored);
}

std::vector<std::string> files_under(const std::string& path) {
  if (!is_folder(path)) return {path};
  const Path root = real_path(path);
  std::set<Path> entered{root};
  std::vector<std::string> files;
  for (std::deque<Path> folders{Path(path)}; !folders.empty(); folders.pop_front()) {
    for (const Path& entry : sorted_entries(folders.front())) {
      if (!is_folder(entry)) {
        files.push_back(entry);
      } else if (!is_hidden(entry)) {
        // A link back up would bring in all that lies beside the folder.
        const Path real = real_path(entry);
        const bool leads_up = is_above(real, root) || is_above(real, real_path(folders.front()));
        if (!leads_up && entered.insert(real).second) folders.push_back(entry);
      }
    }
  }
  std::ranges::sort(files);
  return files;
}

SampleFolder list_samples(const std::string& folder) {
  const std::vector<std::string> files = files_under(folder);
  SampleFolder found;
  for (const std::string& file : files) {
    if (is_hidden(file)) continue;
    const std::string suffix = lower_case(Path(file).extension().native());
    if (suffix == ".npy" || suffix == ".npz")
      found.arrays.push_back(file);
    else if (suffix == ".wav")
      found.sounds.push_back(file);
    else if (holds_photo(file, is_photo_suffix(suffix)))
      found.photos.push_back(file);
    else if (is_photo_suffix(suffix))
      found.unreadable_photos.push_back(file);
  }
  if (!found.photos.empty() || !found.arrays.empty()) found.sounds.clear();
  found.skipped_files = files.size() - found.photos.size() - found.arrays.size() - found.sounds.size();
  if (found.skipped_files == files.size())
    fail(shown_path(folder), ": it has no JPEG, PNG, WebP, BMP, WAV, .npy or .npz file",
         found.unreadable_photos.empty()
             ? ""
             : cat("; save photos such as ", shown_path(found.unreadable_photos[0]), " in one of these formats"));
  if (!found.photos.empty() && !found.arrays.empty())
    fail(shown_path(folder), ": it has both photos and arrays, such as ", shown_path(found.photos[0]), " and ",
         shown_path(found.arrays[0]), "; give only one kind");
  return found;
}

}  // namespace opfit
