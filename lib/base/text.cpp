#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <numeric>
#include <utility>

namespace opfit {
namespace {

template <class T>
void append_number(std::string& text, T number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

// The length of the character that starts `text`, or 0 if it is malformed or would steer a terminal.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 5> least{0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  const bool reorders = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return point < least[length] || point > 0x10ffff || surrogate || reorders ? 0 : length;
}

}  // namespace

void append_text(std::string& text, double number) { append_number(text, number); }
void append_text(std::string& text, float number) { append_number(text, number); }
void append_integer(std::string& text, int64_t number) { append_number(text, number); }

std::string printable(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  if (std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; })) return std::string(text);
  std::string shown;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    const auto byte = static_cast<uint8_t>(text[0]);
    if (length == 0)
      shown += {'\\', 'x', hex[byte >> 4], hex[byte & 15]};
    else
      shown += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return shown;
}

std::string in_quotes(std::string_view name) { return cat("'", printable(name), "'"); }

std::string count_of(size_t count, std::string_view noun) { return cat(count, " ", noun, count == 1 ? "" : "s"); }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return lower;
}

std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates) {
  const std::string wanted = lower_case(name.substr(0, 128));
  const auto edit_distance = [&](const std::string& candidate) {
    std::vector<size_t> row(wanted.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : lower_case(candidate)) {
      size_t diagonal = row[0]++;
      for (size_t i = 1; i < row.size(); ++i)
        diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter != wanted[i - 1])}));
    }
    return row.back();
  };
  return candidates.empty() ? "" : std::ranges::min(candidates, {}, edit_distance);
}

std::optional<size_t> parse_bytes(std::string_view text) {
  static const std::map<std::string, double> units{{"", 1},         {"b", 1},       {"k", 0x1p10},  {"kb", 0x1p10},
                                                   {"kib", 0x1p10}, {"m", 0x1p20},  {"mb", 0x1p20}, {"mib", 0x1p20},
                                                   {"g", 0x1p30},   {"gb", 0x1p30}, {"gib", 0x1p30}};
  double number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  const auto unit = units.find(lower_case(std::string_view(end, text.end())));
  const double bytes = unit != units.end() ? number * unit->second : 0;
  return bytes >= 1 && bytes <= 0x1p53 ? std::optional(static_cast<size_t>(bytes)) : std::nullopt;
}

}  // namespace opfit
