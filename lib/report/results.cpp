#include "report/results.hpp"

#include <algorithm>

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

}  // namespace opfit
