#include "format/c_array.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.hpp"

namespace opfit {
namespace {

std::string extension_of(std::string_view path) { return lower_case(std::filesystem::path(path).extension().native()); }

// The prefix keeps it apart from keywords, and from a leading digit.
std::string array_name(const std::string& path) {
  std::string name = "g_" + std::filesystem::path(path).stem().native();
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

}  // namespace

bool names_c_source(std::string_view path) {
  constexpr std::array<std::string_view, 5> extensions{".c", ".cc", ".cpp", ".h", ".hpp"};
  return std::ranges::count(extensions, extension_of(path)) > 0;
}

void write_c_array(OutputFile& file, const std::string& path, const std::vector<Bytes>& parts) {
  const std::string name = array_name(path);
  const bool is_header = extension_of(path).starts_with(".h");
  const std::string_view linkage = is_header ? "static " : extension_of(path) == ".c" ? "" : "extern ";
  std::string text = cat(is_header ? "#pragma once\n\n" : "", "#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n",
                         "alignas(16) ", linkage, "const unsigned char ", name, "[] = {");
  const auto flush = [&] {
    file.write({Bytes::of(std::vector<char>(text.begin(), text.end()))});
    text.clear();
  };
  size_t count = 0;
  for (const Bytes& part : parts)
    for (const unsigned char byte : part.text()) {
      constexpr std::string_view digits = "0123456789abcdef";
      text += count++ % 16 == 0 ? "\n  0x" : " 0x";
      text += {digits[byte / 16], digits[byte % 16], ','};
      if (text.size() >= size_t{1} << 20) flush();
    }
  text += cat("\n};\n", linkage, "const unsigned int ", name, "_len = ", count, ";\n");
  flush();
}

}  // namespace opfit
