#include "targets/toml_values.hpp"

#include "support/catch.hpp"

namespace opfit::targets {

TEST_CASE("a dotted key's length is limited, but dots elsewhere are not") {
  const std::string dots(100, '.');
  std::string key, quoted_key, numbers;
  for (int i = 0; i < 100'000; ++i) {
    key += "a.";
    quoted_key += "\"=\" . ";
    numbers += "1.5,";
  }
  for (const std::string& line : {key + "a = 1", "[" + key + "a]", "[[" + key + "a]]", quoted_key + "a = 1",
                                  "x = {y = '''a'''', " + key + "a = 1}"})
    CHECK_FAILS_WITH(parse_toml("# it's\n" + line, "t.toml"), "t.toml:2: a key can have at most 16 dotted parts");
  const std::string text =
      cat("# ", dots, "\na.b.c = \"\\\"", dots, "\"\nd = '''\n'", dots, "'''\ne = [", numbers, "]\n");
  CHECK(parse_toml(text, "t.toml").size() == 3);
}

}  // namespace opfit::targets
