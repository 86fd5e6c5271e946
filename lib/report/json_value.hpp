#pragma once

#include <nlohmann/json.hpp>

#include <cmath>

#include "ir/task_scores.hpp"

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

inline void add_task(Json& json, const TaskScores& scores) {
  if (scores.task == Task::unknown) return;
  const bool is_language = scores.task == Task::language;
  Json& task = json["task"] = {{"kind", is_language                      ? "language"
                                        : scores.task == Task::detection ? "detection"
                                                                         : "classification"},
                               {"cases", scores.cases}};
  if (const std::optional<double> share = scores.agreement()) task["agreement"] = *share;
  if (scores.labelled > 0) task.update({{"top1_before", scores.top1(0)}, {"top1_after", scores.top1(1)}});
  if (is_language)
    task.update({{"perplexity_before", json_number(scores.perplexity(0))},
                 {"perplexity_after", json_number(scores.perplexity(1))}});
}

}  // namespace opfit
