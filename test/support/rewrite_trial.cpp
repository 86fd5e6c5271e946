#include "support/rewrite_trial.hpp"

#include <algorithm>
#include <cmath>

#include "support/single_op.hpp"

namespace opfit::test {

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
  for (Node* node : originals) {
    if (node->is_detached()) continue;
    const Outcome outcome = rewriter.attempt(patterns, *node).outcome;
    if (!outcome.reason.empty()) reason = outcome.reason;
  }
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
  const std::vector<Array> want = runtime::Interpreter(before).run(inputs);
  const std::vector<Array> got = runtime::Interpreter(after).run(inputs);
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (want[i].type != got.at(i).type) return INFINITY;
    largest = std::max(largest, largest_difference(want[i].reals(), got[i].reals()));
  }
  return largest;
}

}  // namespace opfit::test
