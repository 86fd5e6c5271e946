#include "format/wav.hpp"

#include "support/catch.hpp"

using namespace opfit;
using namespace std::string_literals;

namespace {

Sound read(char encoding, char channels, char bits, const std::string& data, char missing = 0) {
  const std::string file = "RIFF\0\0\0\0WAVELIST\1\0\0\0x\0fmt \x10\0\0\0"s + encoding + '\0' + channels +
                           "\0\x80\x3e\0\0\0\0\0\0\0\0"s + bits + "\0data"s + static_cast<char>(data.size() + missing) +
                           "\0\0\0"s + data;
  return read_wav(Bytes::of(std::vector(file.begin(), file.end())));
}

}  // namespace

TEST_CASE("WAV samples of each width go from -1 to 1, and channels are averaged") {
  const std::vector<float> expected{-1, 0.5};
  CHECK(read(1, 1, 8, "\0\xc0"s).samples == expected);
  CHECK(read(1, 1, 16, "\0\x80\0\x40"s).samples == expected);
  CHECK(read(1, 1, 24, "\0\0\x80\0\0\x40"s).samples == expected);
  CHECK(read(3, 1, 32, "\0\0\x80\xbf\0\0\0\x3f"s).samples == expected);
  CHECK(read(1, 2, 16, "\0\x80\0\x40"s).samples == std::vector{-0.25F});
  CHECK(read(1, 1, 8, "\0"s).rate == 16000);
}

TEST_CASE("a WAV file that is compressed or cut short is refused") {
  CHECK_FAILS_WITH(read(2, 1, 4, "ab"), "save it as PCM");
  CHECK_FAILS_WITH(read(1, 0, 16, "ab"), "unknown encoding");
  CHECK_FAILS_WITH(read(1, 1, 16, "ab", 2), "cut short");
}
