#include "format/c_array.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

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

void append(OutputFile& file, std::string_view text) {
  file.write({Bytes::of(std::vector<char>(text.begin(), text.end()))});
}

void write_array(OutputFile& file, const std::string& path, const std::vector<Bytes>& parts) {
  const std::string name = array_name(path);
  const bool is_header = extension_of(path).starts_with(".h");
  const std::string_view linkage = is_header ? "static " : extension_of(path) == ".c" ? "" : "extern ";
  std::string text = cat(is_header ? "#pragma once\n\n" : "", "#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n",
                         "alignas(16) ", linkage, "const unsigned char ", name, "[] = {");
  size_t count = 0;
  for (const Bytes& part : parts)
    for (const unsigned char byte : part.text()) {
      constexpr std::string_view digits = "0123456789abcdef";
      text += count++ % 16 == 0 ? "\n  0x" : " 0x";
      text += {digits[byte / 16], digits[byte % 16], ','};
      if (text.size() >= size_t{1} << 20) append(file, std::exchange(text, {}));
    }
  append(file, cat(text, "\n};\n", linkage, "const unsigned int ", name, "_len = ", count, ";\n"));
}

constexpr std::string_view header_mark = "// Written by opfit, which replaces it with each conversion.";

std::string declarations(const std::string& name, bool has_c_linkage) {
  const std::string plain =
      cat("extern const unsigned char ", name, "[];\nextern const unsigned int ", name, "_len;\n");
  return has_c_linkage ? cat("#ifdef __cplusplus\nextern \"C\" {\n#endif\n", plain, "#ifdef __cplusplus\n}\n#endif\n")
                       : plain;
}

// The function is a template, so that the header needs none of TFLite Micro's.
std::string set_up_code(const std::string& name, const FirmwareFacts& facts) {
  std::string calls;
  for (const std::string& method : facts.registrations)
    if (!method.starts_with("AddCustom")) calls += cat("  if (resolver.", method, "() != 0) return false;\n");
  return cat("\n// With the reference kernels. Align the arena to 16 bytes.\nenum { ", name,
             "_arena_size = sizeof(void*) > 4 ? ", facts.arena_bytes_64, " : ", facts.arena_bytes_32, " };\nenum { ",
             name, "_operator_count = ", facts.registrations.size(),
             " };\n\n#ifdef __cplusplus\n// Takes a tflite::MicroMutableOpResolver<", name,
             "_operator_count>. False if it has no room.\ntemplate <class Resolver>\nbool ", name,
             "_add_operators(Resolver& resolver) {\n", calls, "  return true;\n}\n#endif\n");
}

}  // namespace

bool names_c_source(std::string_view path) {
  constexpr std::array<std::string_view, 5> extensions{".c", ".cc", ".cpp", ".h", ".hpp"};
  return std::ranges::count(extensions, extension_of(path)) > 0;
}

CSourceFiles::CSourceFiles(const std::string& path, const std::vector<Bytes>& parts,
                           const std::optional<FirmwareFacts>& facts)
    : array_(path) {
  write_array(array_, path, parts);
  const std::string name = array_name(path), set_up = facts ? set_up_code(name, *facts) : "";
  const std::string header = std::filesystem::path(path).replace_extension(".h");
  if (extension_of(path).starts_with(".h"))
    append(array_, set_up);
  else if (std::filesystem::exists(header) &&
           !(std::filesystem::is_regular_file(header) && read_file(header).text().starts_with(header_mark)))
    kept_header_ = header;
  else
    append(header_.emplace(header),
           cat(header_mark, "\n#pragma once\n\n", declarations(name, extension_of(path) == ".c"), set_up));
}

void CSourceFiles::commit() {
  if (header_) header_->commit();
  array_.commit();
}

}  // namespace opfit
