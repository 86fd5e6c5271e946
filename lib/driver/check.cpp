#include "driver/check.hpp"

#include <map>

#include "format/model_paths.hpp"

namespace opfit {

Check check_file(const std::string& path, const TransformOptions& options) {
  Model model = load_model(path);
  Check check{path, within([&] { return shown_path(path); }, [&] { return transform(model, options); })};
  std::map<std::pair<size_t, size_t>, size_t> left;
  for (size_t i = 0; i < check.converted().nodes.size(); ++i)
    if (const targets::NodeVerdict& node = check.converted().nodes[i]; node.placement == targets::Placement::host)
      left.try_emplace({node.subgraph, node.origin.node}, i);
  for (const targets::NodeVerdict& node : check.as_is().nodes) {
    const auto found = left.find({node.subgraph, node.origin.node});
    check.left_on_host.push_back(found == left.end() ? std::nullopt : std::optional(found->second));
  }
  return check;
}

}  // namespace opfit
