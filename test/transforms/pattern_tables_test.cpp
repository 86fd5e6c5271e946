#include "support/generated_docs.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/duplicates.hpp"

using namespace opfit;

TEST_CASE("the tables of rewrites in the docs are current", "[docs]") {
  rewrite::Patterns cleanup = transforms::cleanup_patterns();
  cleanup.push_back(&transforms::common_subexpression());
  test::check_generated("docs/converting.md", "custom", table_of(transforms::custom_operator_patterns()));
  test::check_generated("docs/converting.md", "cleanup", table_of(cleanup));
}
