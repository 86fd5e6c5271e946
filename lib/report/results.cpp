#include "report/results.hpp"

#include <algorithm>

#include "report/grouping.hpp"

namespace opfit {

rewrite::Exactness Transformation::exactness() const {
  rewrite::Exactness worst = rewrite::Exactness::exact;
  for (const rewrite::Rewrite& rewrite : rewrites) worst = std::max(worst, rewrite.pattern->exactness);
  return worst;
}

std::vector<const rewrite::Rewrite*> Transformation::rewrites_with(bool rewrite::Effects::*effect) const {
  std::vector<const rewrite::Rewrite*> found;
  for (const rewrite::Rewrite& rewrite : rewrites)
    if (rewrite.pattern->effects.*effect) found.push_back(&rewrite);
  return found;
}

std::vector<std::string> Transformation::warning_lines(bool lists_all) const {
  std::vector<std::string> lines;
  for (const auto& group :
       grouped(warnings, lists_all, [](const rewrite::Warning& warning) { return warning.cause; })) {
    const auto& [subject, cause] = *group.first;
    lines.push_back(subject.empty() ? cause : cat(group.subject(subject), ": ", cause));
  }
  return lines;
}

}  // namespace opfit
