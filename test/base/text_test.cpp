#include "base/text.hpp"

#include "base/error.hpp"
#include "support/catch.hpp"

using namespace opfit;

TEST_CASE("cat writes numbers in their shortest exact form") {
  CHECK(cat("n=", int8_t{-3}, " ", 0.1F, " ", 2.5) == "n=-3 0.1 2.5");
  CHECK(join(std::vector{1, 2, 3}, "x") == "1x2x3");
}

TEST_CASE("a user's text cannot steer a terminal") {
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");
  CHECK(printable("cut \xe2\x82") == "cut \\xe2\\x82");
  CHECK(printable("模型/é") == "模型/é");
}

TEST_CASE("within puts the place before the cause") {
  CHECK_FAILS_WITH(within([] { return "file"; }, [] { fail("rank ", 3); }), "file: rank 3");
}
