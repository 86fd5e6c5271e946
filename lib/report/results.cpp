#include "report/results.hpp"

#include <algorithm>

#include "report/grouping.hpp"

namespace opfit {

Exactness Transformation::exactness() const {
  Exactness worst = Exactness::exact;
  for (const Rewrite& rewrite : rewrites) worst = std::max(worst, rewrite.pattern->exactness);
  return worst;
}

std::vector<const Rewrite*> Transformation::rewrites_with(bool Effects::*effect) const {
  std::vector<const Rewrite*> found;
  for (const Rewrite& rewrite : rewrites)
    if (rewrite.pattern->effects.*effect) found.push_back(&rewrite);
  return found;
}

std::vector<std::string> Transformation::warning_lines(bool lists_all) const {
  std::vector<std::string> lines;
  for (const auto& group : grouped(warnings, lists_all, [](const Warning& warning) { return warning.cause; })) {
    const auto& [subject, cause] = *group.first;
    lines.push_back(subject.empty() ? cause : cat(group.subject(subject), ": ", cause));
  }
  return lines;
}

}  // namespace opfit
