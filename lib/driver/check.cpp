#include "driver/check.hpp"

#include <map>

#include "format/model_paths.hpp"
#include "ir/copy.hpp"
#include "report/fit_text.hpp"
#include "targets/target_file.hpp"

namespace opfit {

namespace {

Check check_model(const std::string& path, Model model, const TransformOptions& options) {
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

}  // namespace

Check check_file(const std::string& path, const TransformOptions& options) {
  return check_model(path, load_model(path), options);
}

Survey survey_file(const std::string& path, TransformOptions options) {
  const Model model = load_model(path);
  Survey survey{path};
  options.lists_calls = false;
  for (const std::string& name : targets::builtin_target_names()) {
    options.target = targets::find_target(name);
    const Check check = check_model(path, clone(model), options);
    survey.rows.push_back({name, check.as_is().fits(), check.converted().fits(), first_obstacle(check)});
  }
  return survey;
}

}  // namespace opfit
