#include "transforms/metadata/runtime_version.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "transforms/metadata/operator_releases.hpp"

namespace opfit::transforms {
ReleaseNumbers release_numbers(std::string_view text) {
  ReleaseNumbers numbers{};
  for (unsigned& number : numbers) {
    text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data());
    if (!text.starts_with('.')) break;
    text.remove_prefix(1);
  }
  return numbers;
}

Bytes updated_runtime_version(const Bytes& entry, const Model& model, bool may_lower) {
  const ReleaseNumbers stated = release_numbers(entry.text());
  if (stated == ReleaseNumbers{}) return entry;
  std::set<std::pair<Op, int>> used;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) used.insert({node.op, node.version});
  std::string_view needed;
  for (const auto& [op, version] : used)
    if (const std::string_view release = first_release_with(op, version);
        release_numbers(release) > release_numbers(needed))
      needed = release;
  if (needed.empty() || release_numbers(needed) == stated || (release_numbers(needed) < stated && !may_lower))
    return entry;

  // LiteRT's tools overwrite the entry in place, and count on it being padded with zeros to this size.
  constexpr size_t padded_size = 16;
  std::vector<char> padded(std::max(padded_size, entry.size()));
  std::ranges::copy(needed, padded.begin());
  return Bytes::of(std::move(padded));
}

}  // namespace opfit::transforms
