#include "import/expansions/expand.hpp"
#include "support/generated_docs.hpp"

TEST_CASE("the manual lists the operators that are written in builtins", "[docs]") {
  opfit::test::check_generated("docs/custom-operators.md", "expansions", opfit::importer::expansion_names() + ".\n");
}
