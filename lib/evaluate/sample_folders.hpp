#pragma once

#include <string>
#include <vector>

// Finds the files that hold samples.
namespace opfit {

bool is_folder(const std::string& path);
// Not a pipe, which can be read only once.
bool is_plain_file(const std::string& path);

// Every file in the folder and below, sorted. Links are followed, each folder is entered once, and hidden folders are
// not. If the path is no folder, just that.
std::vector<std::string> files_under(const std::string& path);

struct SampleFolder {
  std::vector<std::string> photos;  // by their contents, whatever their names
  std::vector<std::string> arrays;
  std::vector<std::string>
      sounds;  // only if there is nothing else, since arrays are often kept beside their recordings
  std::vector<std::string> unreadable_photos;  // named as photos, but of another format
  size_t skipped_files = 0;                    // those, and all others
};

// An Error unless it has photos, arrays or sounds.
SampleFolder list_samples(const std::string& folder);

}  // namespace opfit
