#include "support/generated_docs.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/duplicates.hpp"
#include "transforms/simplify/for_quantization.hpp"
#include "transforms/simplify/transposes.hpp"
#include "transforms/state/state.hpp"

using namespace opfit;

TEST_CASE("the tables of rewrites in the docs are current", "[docs]") {
  Patterns cleanup = transforms::cleanup_patterns();
  cleanup.push_back(&transforms::common_subexpression());
  Patterns custom = transforms::custom_operator_patterns(), simplifier = transforms::inlining_patterns();
  custom.push_back(&transforms::tensor_list_as_tensor());
  simplifier.push_back(&transforms::sink_transpose());
  std::ranges::copy(transforms::optimizing_patterns(), std::back_inserter(simplifier));
  test::check_generated("docs/custom-operators.md", "custom", table_of(custom));
  test::check_generated("docs/simplifying.md", "cleanup", table_of(cleanup));
  test::check_generated("docs/simplifying.md", "simplifier", table_of(simplifier));
  test::check_generated("docs/state.md", "state", table_of(transforms::state_patterns()));
  test::check_generated("docs/quantizing.md", "preparation", table_of(transforms::preparing_patterns()));
}
