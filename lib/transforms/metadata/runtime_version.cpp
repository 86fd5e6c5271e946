#include "transforms/metadata/runtime_version.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "ops/operators.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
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

int effective_version(const Node& node) {
  try {
    return std::max(node.version, ops::version_for(node));
  } catch (const Error&) {
    return node.version;  // a plain conversion copies invalid nodes too
  }
}

Bytes updated_runtime_version(const Bytes& entry, const Model& model, bool may_lower, std::string_view fitted_release) {
  const ReleaseNumbers stated = release_numbers(entry.text());
  if (stated == ReleaseNumbers{}) return entry;
  ReleaseNumbers needed{};
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      if (node.op == Op::CUSTOM) continue;
      const std::string_view first = first_release_with(node.op, effective_version(node));
      if (first.empty()) may_lower = false;
      needed = std::max(needed, release_numbers(first));
      for (const KernelGap* gap : kernel_gaps_of(node)) {
        const bool comes_later =
            !fitted_release.empty() && release_numbers(fitted_release) < ReleaseNumbers{2, gap->broken_in};
        if (gap->fixed_in != KernelGap::never && !comes_later)
          needed = std::max(needed, ReleaseNumbers{2, gap->fixed_in});
      }
    }
  if (needed == ReleaseNumbers{} || needed == stated || (needed < stated && !may_lower)) return entry;

  // LiteRT's tools overwrite the entry in place, and count on it being padded with zeros to this size.
  constexpr size_t padded_size = 16;
  std::vector<char> padded(std::max(padded_size, entry.size()));
  std::ranges::copy(join(needed, "."), padded.begin());
  return Bytes::of(std::move(padded));
}

}  // namespace opfit::transforms
