#include <cstdlib>
#include <fstream>
#include <set>

#include "support/catch.hpp"
#include "targets/all_patterns.hpp"

using namespace opfit;

// Hidden, since it must run after the suites that write the log. `ctest -R pattern_coverage` runs them first.
TEST_CASE("every pattern is applied in a RewriteTrial that is then compared with the original", "[.][coverage]") {
  const char* path = std::getenv("OPFIT_TESTED_PATTERNS");
  REQUIRE(path != nullptr);
  std::set<std::string, std::less<>> tested;
  std::ifstream log(path);
  for (std::string name; log >> name;) tested.insert(name);

  std::set<std::string_view> untested;
  for (const Pattern* pattern : test::all_patterns())
    if (!tested.contains(pattern->name)) untested.insert(pattern->name);
  INFO("these patterns need a test: " << join(untested, " "));
  CHECK(untested.empty());
}
