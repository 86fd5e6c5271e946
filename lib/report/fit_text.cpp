#include "report/fit_text.hpp"

#include "format/model_paths.hpp"

namespace opfit {
namespace {

using targets::Placement;

std::string place_of(const targets::NodeVerdict& node) {
  return node.subgraph == 0 ? node.label : cat(node.label, " in subgraph ", node.subgraph);
}

std::string broken_rules(const std::vector<targets::Violation>& violations) {
  std::string text;
  for (const targets::Violation& violation : violations)
    text += cat("\n    ", violation, violation.remedy.empty() ? "" : cat("\n      remedy: ", violation.remedy));
  return text;
}

std::string notes_on(const targets::Assessment& assessment) {
  std::string text;
  for (const targets::NodeVerdict& node : assessment.nodes) {
    if (node.placement == Placement::boundary)
      text += cat("  ", place_of(node), " stays on the host, to give an output its type or shape\n");
  }
  for (const auto& [remark, count] : assessment.remarks()) text += cat("  note on ", count, " x ", remark, "\n");
  return text;
}

std::string float_islands_of(const Transformation& transformation) {
  const auto islands = transformation.rewrites_with(&rewrite::Effects::is_float_island);
  std::map<std::string, size_t> counts;
  for (const rewrite::Rewrite* island : islands) ++counts[island->replaced.substr(0, island->replaced.find(' '))];
  std::vector<std::string> parts;
  for (const auto& [op, count] : counts) parts.push_back(cat(count, " x ", op));
  return parts.empty() ? "" : cat("  quantised operators that now run in float: ", join(parts), "\n");
}

}  // namespace

std::string describe_fit(const Transformation& transformation) {
  return cat("  before: ", *transformation.before, "\n  after:  ", *transformation.after, "\n",
             notes_on(*transformation.after), float_islands_of(transformation));
}

std::vector<std::string> describe_leftovers(const targets::Assessment& assessment) {
  std::vector<std::string> messages;
  for (const targets::NodeVerdict& node : assessment.nodes)
    if (node.placement == Placement::host)
      messages.push_back(cat(place_of(node), " does not fit ", assessment.target->name, ":",
                             broken_rules(node.violations),
                             node.obstacle.empty() ? "" : cat("\n    tried ", node.obstacle)));
  if (!assessment.violations.empty())
    messages.push_back(
        cat("the model does not fit ", assessment.target->name, ":", broken_rules(assessment.violations)));
  return messages;
}

std::string describe(const Check& check) {
  const std::string_view target = check.as_is().target->name;
  const std::string_view outlook =
      check.converted().fits() ? "; convert can make it fit" : ", and convert cannot make it fit whole";
  std::string text = cat(shown_path(check.model),
                         check.as_is().fits() ? cat(" fits ", target) : cat(" does not fit ", target, outlook), "\n",
                         describe_fit(check.trial));
  for (size_t i = 0; i < check.left_on_host.size(); ++i) {
    const targets::NodeVerdict& node = check.as_is().nodes[i];
    if (node.placement != Placement::host) continue;
    text += cat("  ", place_of(node),
                check.left_on_host[i] ? (check.as_is().target->has_fallback ? " stays on the host:" : " does not fit:")
                                      : " is mended by convert:",
                broken_rules(node.violations), "\n");
    if (!check.left_on_host[i]) continue;
    const std::string& obstacle = check.converted().nodes[*check.left_on_host[i]].obstacle;
    if (!obstacle.empty()) text += cat("    tried ", obstacle, "\n");
  }
  if (!check.as_is().violations.empty())
    text += cat("  the model does not fit:", broken_rules(check.as_is().violations), "\n");
  return text;
}

}  // namespace opfit
