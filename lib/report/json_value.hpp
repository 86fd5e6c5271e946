#pragma once

#include <nlohmann/json.hpp>

#include <cmath>

// Slow to compile, so for source files only.
namespace opfit {

using Json = nlohmann::ordered_json;

// JSON has no infinity or NaN, so these become the strings "inf", "-inf" and "nan".
inline Json json_number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

// A ratio in dB, which is null where there is no error.
inline Json json_decibels(double snr) { return snr == INFINITY ? Json() : json_number(snr); }

// Names come from users' files and need not be UTF-8.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace opfit
