#pragma once

#include <functional>

#include "rewrite/rewriter.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

namespace opfit::test {

// A random graph, built twice from one seed, so that one copy can be rewritten and then judged by the other.
struct RewriteTrial {
  using Build = std::function<void(Sketch&, Random&)>;
  RewriteTrial(uint64_t seed, const Build& build);

  // Offers each original node to the patterns once, from the last to the first, and gives the number of rewrites.
  size_t apply(const Patterns& patterns);

  // The largest difference between the two copies' outputs, over random inputs and inputs full of ties, with dynamic
  // dimensions from 1 to 3. In steps where quantised; infinite if types or shapes differ.
  double difference();
  double difference(const std::vector<Array>& inputs) const;

  // The outputs of `before` and of `after`. This is what counts `rewrites` as tested.
  std::pair<std::vector<Array>, std::vector<Array>> run_both(const std::vector<Array>& inputs) const;

  bool used(std::string_view pattern) const;

  Random random;
  Model before;
  Model after;
  std::vector<Rewrite> rewrites;  // those that made `after`; a test that does not call apply() sets them
  std::string reason;             // why the last pattern to decline did so
};

}  // namespace opfit::test
