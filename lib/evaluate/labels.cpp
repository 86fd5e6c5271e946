#include "evaluate/labels.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <sstream>

#include "base/files.hpp"
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"

namespace opfit {
namespace {

using Labels = std::vector<int64_t>;
using Path = std::filesystem::path;

std::optional<int64_t> class_number(std::string_view word) {
  int64_t number = -1;
  const bool is_whole = std::from_chars(word.begin(), word.end(), number).ptr == word.end();
  return is_whole && number >= 0 ? std::optional(number) : std::nullopt;
}

std::string_view trimmed(std::string_view text, std::string_view unwanted) {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

// A name matches a photo whose path ends with it.
int64_t label_of_photo(const std::string& photo, const std::map<std::string, int64_t, std::less<>>& by_name) {
  for (size_t start = 0; start < photo.size(); start = std::min(photo.find('/', start), photo.size()) + 1)
    if (const auto found = by_name.find(std::string_view(photo).substr(start)); found != by_name.end())
      return found->second;
  fail("it has no line for ", shown_path(photo));
}

Labels labels_in_text(std::string_view text, const std::vector<std::string>& photos) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf", separators = " \t,;";
  std::istringstream lines(std::string(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0)));
  Labels in_order;
  std::map<std::string, int64_t, std::less<>> by_name;
  size_t number = 1;
  for (std::string whole; std::getline(lines, whole); ++number) {
    const std::string_view line = trimmed(whole, " \t\r");
    const size_t split = line.find_last_of(separators) + 1;
    const std::optional<int64_t> label = class_number(trimmed(line.substr(split), "\""));
    if (line.empty() || (number == 1 && !label && split > 0)) continue;  // a table's heading
    if (!label) fail("line ", number, " does not end in a class number");
    if (split == 0) {
      in_order.push_back(*label);
      continue;
    }
    const std::string name = Path(trimmed(trimmed(line.substr(0, split), separators), "\"")).lexically_normal();
    require(by_name.try_emplace(name, *label).first->second == *label, in_quotes(name), " has two classes");
  }
  if (by_name.empty()) return in_order;
  require(in_order.empty() && !photos.empty(), "it names files, so every line must, and the samples must be photos");
  for (const std::string& photo : photos) in_order.push_back(label_of_photo(photo, by_name));
  return in_order;
}

// Folders that are named by numbers are those classes. Otherwise there must be one for each class, in sorted order.
Labels labels_from_folders(const std::vector<std::string>& photos, Dim classes) {
  const auto folder_of = [](const std::string& photo) { return Path(photo).parent_path().filename().native(); };
  std::map<std::string, int64_t> folders;
  for (const std::string& photo : photos) folders[folder_of(photo)] = class_number(folder_of(photo)).value_or(classes);
  const bool are_numbers = std::ranges::all_of(folders, [&](const auto& folder) { return folder.second < classes; });
  if (folders.size() < 2 || (!are_numbers && std::ssize(folders) != classes)) return {};
  int64_t next = 0;
  for (auto& [name, label] : folders) label = are_numbers ? label : next++;
  Labels labels;
  for (const std::string& photo : photos) labels.push_back(folders[folder_of(photo)]);
  return labels;
}

}  // namespace

void add_labels(SampleSet& samples, const EntryPoint& entry, const std::string& truth) {
  const Tensors& outputs = entry.graph->outputs();
  const bool is_classifier = outputs.size() == 1 && outputs[0]->rank() >= 2;
  require(is_classifier || truth.empty(),
          "--truth is for a classifier, which has one output with a score for each class");
  if (!is_classifier) return;
  const size_t rows = std::max<Dim>(outputs[0]->shape()[0], 1);
  Labels labels;
  if (truth.empty()) {
    labels = labels_from_folders(samples.photos, outputs[0]->shape().back());
  } else {
    const Bytes file = read_file(truth);
    within([&] { return shown_path(truth); },
           [&] {
             labels = tensor_file_kind(file) == TensorFileKind::npy ? read_npy(file).integers()
                                                                    : labels_in_text(file.text(), samples.photos);
             const size_t wanted = samples.photos.empty() ? samples.count * rows : samples.photos.size();
             require(labels.size() == wanted, "it has ", count_of(labels.size(), "label"), " for ",
                     count_of(wanted, "sample"));
             require(std::ranges::min(labels) >= 0, "it has a negative class number");
           });
  }
  if (labels.empty()) return;
  samples.labels = [labels, rows](size_t sample) {
    const std::span own = std::span(labels).subspan(sample * rows, std::min(rows, labels.size() - sample * rows));
    return Labels(own.begin(), own.end());
  };
}

}  // namespace opfit
