#pragma once

#include <map>

#include "base/text.hpp"

namespace opfit {

// All text passes through here on its way into the page.
template <class... Parts>
std::string escaped(const Parts&... parts) {
  static const std::map<char, std::string_view> entities{{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}};
  std::string html;
  for (const char letter : printable(cat(parts...)))
    html += entities.contains(letter) ? entities.at(letter) : std::string_view(&letter, 1);
  return html;
}

inline std::string html_row(const std::vector<std::string>& cells, std::string_view tag = "td") {
  return cat("<tr><", tag, ">", join(cells, cat("</", tag, "><", tag, ">")), "</", tag, "></tr>\n");
}

inline std::string html_table(const std::vector<std::string>& headings, const std::string& rows) {
  return cat("<table>\n", html_row(headings, "th"), rows, "</table>\n");
}

}  // namespace opfit
