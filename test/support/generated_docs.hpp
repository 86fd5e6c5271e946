#pragma once

#include <cstdlib>

#include "base/files.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"

namespace opfit::test {

// Checks the part of a page between `<!-- generated: NAME -->` and `<!-- end -->`. `make docs` rewrites it instead.
inline void check_generated(const std::string& page, std::string_view name, const std::string& text) {
  const std::string stored(read_file(page).text());
  const std::string opening = cat("<!-- generated: ", name, " -->\n");
  const size_t marker = stored.find(opening);
  const size_t end = stored.find("<!-- end -->", marker);
  REQUIRE(end != std::string::npos);
  const std::string fresh = stored.substr(0, marker) + opening + text + stored.substr(end);
  if (std::getenv("OPFIT_WRITE_DOCS") != nullptr)
    write_file(page, Bytes::of(std::vector(fresh.begin(), fresh.end())));
  else if (fresh != stored)
    FAIL_CHECK(page << " is stale; run `make docs`");
}

}  // namespace opfit::test
