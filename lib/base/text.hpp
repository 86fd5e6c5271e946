#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opfit {

// A type joins in with cat() by overloading append_text() in its own namespace.
inline void append_text(std::string& text, std::string_view part) { text += part; }
void append_text(std::string& text, double number);
void append_text(std::string& text, float number);
void append_integer(std::string& text, int64_t number);
template <std::integral T>
void append_text(std::string& text, T number) {
  append_integer(text, static_cast<int64_t>(number));
}

// cat("rank ", 4) is "rank 4".
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += before;
    append_text(text, part);
    before = separator;
  }
  return text;
}

// Text from a user's file, safe to show: control characters and broken UTF-8 become \xNN.
std::string printable(std::string_view text);

// A user's name for something, printable and in single quotes.
std::string in_quotes(std::string_view name);

// "1 node", "2 nodes".
std::string count_of(size_t count, std::string_view noun);

std::string lower_case(std::string_view text);

// The candidate that the fewest edits turn `name` into, ignoring letter case. Empty if there are none.
std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates);

// A positive number of bytes, perhaps with K, M or G, which are powers of 1,024, and B or iB. Nothing if it is not.
std::optional<size_t> parse_bytes(std::string_view text);
inline constexpr std::string_view size_example = "a size such as 200000, 256K or 1.5M";

}  // namespace opfit
