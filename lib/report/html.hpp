#pragma once

#include "report/results.hpp"

// One self-contained page, without scripts.
namespace opfit {

// A model's part of the page. In a batch it is folded to its verdict, unless it failed.
std::string html_section(const Conversion& conversion, bool in_batch);
// `operators` are the second model's.
std::string html_section(const Accuracy& accuracy, const std::vector<ListedOperator>& operators);
// For `inspect`.
std::string html_section(const std::string& path, const Model& model);
std::string html_batch_verdict(size_t done, size_t all);
std::string html_page(const std::string& body);

}  // namespace opfit
