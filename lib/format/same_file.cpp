#include "format/same_file.hpp"

#include <filesystem>

namespace opfit {
namespace {

// Follows links even if the file that they lead to does not exist yet. Empty on failure.
std::filesystem::path final_destination(std::filesystem::path path) {
  constexpr int max_links = 40;
  std::error_code ignored;
  for (int i = 0; i < max_links && is_symlink(path, ignored); ++i)
    path = path.parent_path() / read_symlink(path, ignored);
  return weakly_canonical(absolute(path, ignored), ignored);
}

}  // namespace

bool would_overwrite(const std::string& output, const std::string& input) {
  std::error_code ignored;
  const std::filesystem::path source = input == "-" ? "/dev/stdin" : input;
  return output != "-" && is_regular_file(source, ignored) && equivalent(source, output, ignored);
}

bool is_same_output(const std::string& first, const std::string& second) {
  if (first == second || first == "-" || second == "-") return first == second;
  const std::filesystem::path destination = final_destination(first);
  return !destination.empty() && destination == final_destination(second);
}

}  // namespace opfit
