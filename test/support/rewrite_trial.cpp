#include "support/rewrite_trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <set>

#include "support/single_op.hpp"

namespace opfit::test {
namespace {

// Appends the name to the file that test/targets/pattern_coverage_test.cpp reads.
void log_as_tested(std::string_view pattern) {
  static std::set<std::string_view> logged;
  const char* path = std::getenv("OPFIT_TESTED_PATTERNS");
  if (path != nullptr && logged.insert(pattern).second) std::ofstream(path, std::ios::app) << cat(pattern, "\n");
}

}  // namespace

RewriteTrial::RewriteTrial(uint64_t seed, const Build& build) : random(seed) {
  for (Model* model : {&before, &after}) {
    random = Random(seed);
    Sketch sketch(*model);
    build(sketch, random);
  }
}

size_t RewriteTrial::apply(const Patterns& patterns) {
  std::vector<Node*> originals = node_list(after.main());
  std::ranges::reverse(originals);
  std::vector<Rewrite> record;
  Rewriter rewriter(after.main(), 0, record);
  rewriter.editor().model = &after;
  for (Node* node : originals) {
    if (node->is_detached()) continue;
    const Outcome outcome = rewriter.attempt(patterns, *node).outcome;
    if (!outcome.reason.empty()) reason = outcome.reason;
  }
  rewrites.insert(rewrites.end(), record.begin(), record.end());
  return record.size();
}

double RewriteTrial::difference() {
  double largest = 0;
  for (const auto draw : {&Random::array, &Random::array_with_ties}) {
    const Dim stretched = random.between(1, 3);
    std::vector<Array> inputs;
    for (const Tensor* input : after.main().inputs()) {
      Type type = input->type;
      for (int axis = 0; axis < input->rank(); ++axis)
        if (input->is_dynamic(axis)) type.shape[axis] = stretched;
      inputs.push_back((random.*draw)(type));
    }
    largest = std::max(largest, difference(inputs));
  }
  return largest;
}

double RewriteTrial::difference(const std::vector<Array>& inputs) const {
  const auto [want, got] = run_both(inputs);
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (want[i].type != got.at(i).type) return INFINITY;
    largest = std::max(largest, largest_difference(want[i].reals(), got[i].reals()));
  }
  return largest;
}

std::pair<std::vector<Array>, std::vector<Array>> RewriteTrial::run_both(const std::vector<Array>& inputs) const {
  for (const Rewrite& rewrite : rewrites) log_as_tested(rewrite.pattern->name);
  return {runtime::Interpreter(before).run(inputs), runtime::Interpreter(after).run(inputs)};
}

bool RewriteTrial::used(std::string_view pattern) const {
  return std::ranges::any_of(rewrites, [&](const Rewrite& rewrite) { return rewrite.pattern->name == pattern; });
}

}  // namespace opfit::test
