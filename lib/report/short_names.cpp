#include "report/short_names.hpp"

namespace opfit {

std::string with_short_names(std::string_view text) {
  constexpr size_t kept_at_each_end = 28;
  constexpr std::string_view gap = "...";
  const auto character_start = [&](size_t position) {
    while ((text[position] & 0xc0) == 0x80) --position;
    return position;
  };
  std::string shown;
  size_t copied = 0;
  // An apostrophe has no space before it.
  for (size_t open = text.find(" '"); open != std::string_view::npos; open = text.find(" '", open + 1)) {
    const size_t begin = open + 2, end = text.find_first_of("'\n", begin);
    if (end == std::string_view::npos || text[end] != '\'' || begin < copied) continue;
    if (end - begin <= 2 * kept_at_each_end + gap.size()) continue;
    shown.append(text.substr(copied, character_start(begin + kept_at_each_end) - copied)).append(gap);
    copied = character_start(end - kept_at_each_end);
  }
  return shown.append(text.substr(copied));
}

}  // namespace opfit
