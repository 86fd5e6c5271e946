#pragma once

#include <nlohmann/json.hpp>

// Slow to compile, so for source files only.
namespace opfit {

using Json = nlohmann::ordered_json;

// Names come from users' files and need not be UTF-8.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace opfit
