#pragma once

#include "evaluate/benchmark.hpp"
#include "report/results.hpp"

// Results as JSON documents, each ending in a newline. Scripts rely on the keys.
namespace opfit {

std::string to_json(const Verification& verification);
std::string to_json(const Benchmark& benchmark);
std::string to_json(const Check& check);
std::string to_json(const Survey& survey);
std::string to_json(const Accuracy& accuracy);
std::string to_json(const Conversion& conversion);
// Each document with its model's path, in one list.
std::string json_by_model(const std::vector<std::pair<std::string, std::string>>& documents);

}  // namespace opfit
