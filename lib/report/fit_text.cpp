#include "report/fit_text.hpp"

#include <fmt/format.h>

#include "format/model_paths.hpp"
#include "report/grouping.hpp"
#include "report/short_names.hpp"

namespace opfit {
namespace {

using targets::NodeVerdict;
using targets::Placement;

std::string place_of(const NodeVerdict& node) {
  return node.subgraph == 0 ? node.label : cat(node.label, " in subgraph ", node.subgraph);
}

// Empty for a node that fits.
std::string why_unsupported(const NodeVerdict& node) {
  std::string cause;
  if (node.placement == Placement::host)
    for (const targets::Violation& violation : node.violations) cause += violation.must + '\n';
  return cause;
}

// The cause and the remedy come first, since names are long.
std::string explain(const std::vector<targets::Violation>& violations, const std::string& place,
                    const std::string& obstacle = "") {
  std::vector<std::string> causes, remedies, details;
  for (const targets::Violation& violation : violations) {
    causes.push_back(cat(violation.must, " [", violation.rule, "]"));
    if (violation.rule != "operator") details.push_back(violation.found);
    if (!violation.remedy.empty() && std::ranges::count(remedies, violation.remedy) == 0)
      remedies.push_back(violation.remedy);
  }
  std::string text = cat(join(causes, "; also, "), failure_note(failure_mode_of(violations)));
  if (!remedies.empty()) text += cat(". Remedy: ", join(remedies, "; "));
  text += cat(". In ", place, details.empty() ? "" : ": ", join(details, "; "));
  return obstacle.empty() ? text : cat(text, ". Tried: ", obstacle);
}

std::string notes_on(const targets::Assessment& assessment) {
  std::string text;
  const auto at_boundary = [](const NodeVerdict& node) { return node.placement == Placement::boundary ? node.op : ""; };
  for (const auto& group : grouped(assessment.nodes, false, at_boundary))
    text += cat("  on the CPU, only to convert an input or output: ", group.subject(place_of(*group.first)), "\n");
  for (const auto& [remark, count] : assessment.remarks()) text += cat("  note on ", count, " x ", remark, "\n");
  return text;
}

std::string growth_text(double share) { return share > 0 ? fmt::format("{:.1f}% more", 100 * share) : "no more"; }

std::string footprint_of(const Transformation& done) {
  const targets::Assessment& fit = *done.after;
  if (const std::string_view advice = fit.target->backend.memory_advice; !advice.empty())
    return cat("  memory was not checked: ", advice, "\n");
  if (!fit.footprint) return "";
  const targets::Footprint& footprint = *fit.footprint;
  const ArenaRecord record = done.arena.value_or(ArenaRecord());
  std::string text = cat("  tensor arena: ", footprint.arena_bytes, " bytes on a 64-bit host",
                         record.bytes_before > footprint.arena_bytes ? cat(", down from ", record.bytes_before) : "",
                         "; about ", footprint.arena_bytes_32, " on a 32-bit device\n");
  if (fit.target->budgets.arena)
    text += record.extra_macs <= 0 && record.extra_values_written <= 0
                ? "  extra work: none\n"
                : cat("  extra work: ", growth_text(record.extra_macs), " multiply-accumulates, ",
                      growth_text(record.extra_values_written), " values written\n");
  return cat(text, "  register ", count_of(footprint.registrations.size(), "operator"), ": ",
             join(footprint.registrations), "\n");
}

std::string float_islands_of(const Transformation& transformation) {
  std::map<std::string, size_t> counts;
  for (const Rewrite* island : transformation.rewrites_with(&Effects::is_float_island))
    ++counts[island->replaced.substr(0, island->replaced.find(' '))];
  std::vector<std::string> parts;
  for (const auto& [op, count] : counts) parts.push_back(cat(count, " x ", op));
  return parts.empty() ? "" : cat("  quantised operators that now run in float: ", join(parts), "\n");
}

}  // namespace

std::string describe_fit(const Transformation& transformation) {
  return cat("  before: ", *transformation.before, "\n  after:  ", *transformation.after, "\n",
             with_short_names(notes_on(*transformation.after)), float_islands_of(transformation),
             footprint_of(transformation));
}

std::vector<std::string> describe_unsupported_nodes(const targets::Assessment& assessment, bool lists_all) {
  std::vector<std::string> lines;
  for (const auto& group : grouped(assessment.nodes, lists_all, why_unsupported))
    lines.push_back(explain(group.first->violations, group.subject(place_of(*group.first)), group.first->obstacle));
  if (!assessment.violations.empty()) lines.push_back(explain(assessment.violations, "the model"));
  if (!lists_all) std::ranges::transform(lines, lines.begin(), with_short_names);
  return lines;
}

std::string first_obstacle(const Check& check) {
  const targets::Assessment& unfit = check.converted().fits() ? check.as_is() : check.converted();
  const auto node = std::ranges::find(unfit.nodes, Placement::host, &NodeVerdict::placement);
  if (node != unfit.nodes.end()) return cat(place_of(*node), ": ", node->violations.front());
  return unfit.violations.empty() ? "" : cat(unfit.violations.front());
}

std::string describe(const Survey& survey) {
  const auto row = [](auto target, auto now, auto later, const std::string& obstacle) {
    const std::string text = fmt::format("{:<14}{:<10}{:<15}{}", target, now, later, obstacle);
    return text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text = row("Target", "Fits now", "After convert", "First obstacle");
  for (const Survey::Row& found : survey.rows)
    text += row(found.target, found.fits ? "yes" : "no", found.convert_makes_it_fit ? "yes" : "no",
                with_short_names(found.first_obstacle));
  return text;
}

std::string describe(const std::vector<Survey>& surveys) {
  size_t width = std::string_view("Model").size();
  for (const Survey& survey : surveys) width = std::max(width, shown_path(survey.model).size());
  std::string text =
      fmt::format("{:<{}}  {:<14}{:<10}{:<15}First obstacle\n", "Model", width, "Target", "Fits now", "After convert");
  for (const Survey& survey : surveys)
    for (const Survey::Row& row : survey.rows) {
      text += fmt::format("{:<{}}  {:<14}{:<10}{:<15}{}", shown_path(survey.model), width, row.target,
                          row.fits ? "yes" : "no", row.convert_makes_it_fit ? "yes" : "no",
                          with_short_names(row.first_obstacle));
      text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n");
    }
  return text;
}

std::string describe(const Check& check, bool lists_all) {
  const std::string& target = check.as_is().target->name;
  const std::string_view outlook =
      check.converted().fits() ? "; convert can make it fit" : ", and convert cannot make all of it fit";
  std::string text = cat(shown_path(check.model),
                         check.as_is().fits() ? cat(" fits ", target) : cat(" does not fit ", target, outlook), "\n",
                         describe_fit(check.trial));

  const std::vector<NodeVerdict>& nodes = check.as_is().nodes;
  const auto fixed_cause = [&](const NodeVerdict& node) {
    return check.left_on_host[&node - nodes.data()] ? "" : why_unsupported(node);
  };
  for (const auto& group : grouped(nodes, lists_all, fixed_cause)) {
    const std::string line = cat("  convert fixes ", group.subject(place_of(*group.first)), ": ",
                                 join(group.first->violations, "; also, "), "\n");
    text += lists_all ? line : with_short_names(line);
  }
  if (!check.as_is().violations.empty() && check.converted().violations.empty())
    text += cat("  convert fixes the model: ", join(check.as_is().violations, "; also, "), "\n");
  for (const std::string& problem : describe_unsupported_nodes(check.converted(), lists_all))
    text += cat("  convert cannot fix: ", problem, "\n");
  return text;
}

}  // namespace opfit
