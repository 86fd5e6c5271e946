#include "format/wav.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace opfit {
namespace {

constexpr uint64_t integers = 1, floats = 3, extensible = 0xfffe;

uint64_t number_at(std::string_view bytes, size_t offset, size_t size) {
  require(offset + size <= bytes.size(), "the WAV header is cut short");
  uint64_t value = 0;
  for (size_t i = size; i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[offset + i]);
  return value;
}

std::string_view chunk_named(std::string_view file, std::string_view name) {
  constexpr size_t first_chunk = 12, header = 8;
  for (size_t at = first_chunk; at + header <= file.size();) {
    const size_t size = number_at(file, at + 4, 4), left = file.size() - at - header;
    if (file.substr(at, 4) == name) {
      const bool is_streamed =
          size == 0 || size >= 0x7fff0000;  // a recorder that writes to a pipe cannot know the size
      require(is_streamed || size <= left, "the WAV file is cut short");
      return file.substr(at + header, is_streamed ? left : size);
    }
    at += header + size + size % 2;
  }
  fail("the WAV file has no ", in_quotes(name), " chunk");
}

float sample_from(uint64_t stored, uint64_t encoding, size_t size) {
  if (encoding == floats)
    return size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(stored))
                     : static_cast<float>(std::bit_cast<double>(stored));
  if (size == 1) stored ^= 0x80;  // only 8-bit samples are unsigned
  return static_cast<float>(static_cast<int32_t>(stored << (32 - 8 * size))) * 0x1p-31F;
}

}  // namespace

bool is_wav(const Bytes& file) {
  return file.size() >= 12 && file.text().starts_with("RIFF") && file.text().substr(8, 4) == "WAVE";
}

Sound read_wav(const Bytes& file) {
  require(is_wav(file), "it is not a WAV file");
  const std::string_view format = chunk_named(file.text(), "fmt "), data = chunk_named(file.text(), "data");
  const uint64_t encoding = number_at(format, number_at(format, 0, 2) == extensible ? 24 : 0, 2);
  const size_t channels = number_at(format, 2, 2), size = (number_at(format, 14, 2) + 7) / 8;
  require(
      channels > 0 && (encoding == floats ? size == 4 || size == 8 : encoding == integers && size >= 1 && size <= 4),
      "the WAV file is compressed, or has an unknown encoding; save it as PCM");
  Sound sound{static_cast<uint32_t>(number_at(format, 4, 4)), std::vector<float>(data.size() / (channels * size))};
  for (size_t i = 0; i < sound.samples.size() * channels; ++i)
    sound.samples[i / channels] +=
        sample_from(number_at(data, i * size, size), encoding, size) / static_cast<float>(channels);
  return sound;
}

}  // namespace opfit
