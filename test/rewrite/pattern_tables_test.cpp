#include "rewrite/duplicates.hpp"
#include "rewrite/patterns.hpp"
#include "support/generated_docs.hpp"

using namespace opfit;

TEST_CASE("the tables of rewrites in the docs are current", "[docs]") {
  rewrite::Patterns cleanup = rewrite::cleanup_patterns();
  cleanup.push_back(&rewrite::common_subexpression());
  test::check_generated("docs/converting.md", "custom", table_of(rewrite::custom_operator_patterns()));
  test::check_generated("docs/converting.md", "cleanup", table_of(cleanup));
}
