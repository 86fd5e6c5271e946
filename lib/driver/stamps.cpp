#include "driver/stamps.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "evaluate/sample_folders.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace opfit {
namespace {

std::string hash_of_file(const std::string& path) { return content_hash({read_file(path)}); }

std::string stamp_path(const std::string& output) {
  std::filesystem::path path = output;
  return path.replace_filename(cat(".", path.filename().native(), ".opfit"));
}

std::string stamp_text(const std::string& output, const std::string& sources) {
  return cat(sources, " ", hash_of_file(output));
}

}  // namespace

std::string fingerprint(const std::string& text, const std::vector<std::string>& paths) {
  std::string all = text;
  for (const std::string& path : paths)
    for (const std::string& file : files_under(path))
      if (file == path || is_plain_file(file))  // a folder may hold broken links and pipes, which are no samples
        all += cat("\n", file.substr(path.size()), " ", hash_of_file(file));
  return content_hash({Bytes(nullptr, std::as_bytes(std::span(all)))});
}

std::optional<EarlierRun> stamped_run(const std::string& output, const std::string& sources) {
  try {
    const nlohmann::json json = nlohmann::json::parse(read_file(stamp_path(output)).text());
    if (json.at("state") != stamp_text(output, sources)) return std::nullopt;
    return EarlierRun{json.at("figures"), json.at("summary"), json.at("report")};
  } catch (const Error&) {
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

void stamp(const Conversion& conversion, const std::string& sources) {
  const nlohmann::json json{{"state", stamp_text(conversion.output, sources)},
                            {"figures", describe_figures(conversion)},
                            {"summary", describe(conversion)},
                            {"report", to_json(conversion)}};
  const std::string text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  write_file(stamp_path(conversion.output), Bytes::of(std::vector(text.begin(), text.end())));
}

}  // namespace opfit
