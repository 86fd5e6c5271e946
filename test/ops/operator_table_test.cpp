#include "ops/operator_table.hpp"

#include <set>

#include "ops/operators.hpp"
#include "support/generated_docs.hpp"

using namespace opfit;

TEST_CASE("the operator table in the docs is current", "[docs]") {
  test::check_generated("docs/operators.md", "operators", ops::operator_table());
}

TEST_CASE("every definition is listed once, can run, and names a real options table") {
  std::set<std::string> names;
  for (const ops::Definition& definition : ops::all_definitions()) {
    CAPTURE(definition.name());
    CHECK(names.insert(definition.name()).second);
    CHECK((definition.prepare != nullptr || definition.aliasing == ops::Aliasing::view));
    CHECK((definition.options_table.empty() || schema::find_option_table(definition.options_table) != nullptr));
  }
}
