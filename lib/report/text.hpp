#pragma once

#include "evaluate/benchmark.hpp"
#include "report/results.hpp"

// Results as lines of text for a person.
namespace opfit {

// "the given inputs", or which kinds were generated.
// What the outputs do: "match", "are approximate" or "differ".
std::string_view verdict_on(const Verification& verification);
std::string describe_inputs(const Verification& verification);
std::string describe(const Verification& verification);
std::string describe(const Accuracy& accuracy);
// A table of what each pass did, without a final newline.
std::string describe_passes(const Transformation& transformation);
std::string describe(const Benchmark& benchmark);
std::string describe(const Conversion& conversion);
// Its fit and accuracy, each after a semicolon.
std::string describe_figures(const Conversion& conversion);
// One line.
std::string describe_briefly(const Conversion& conversion);
std::string describe_batch(const std::map<Status, size_t>& counts, size_t jobs);
// Why the output was not written, without a final newline.
std::string describe_refusal(const Conversion& conversion);
// Empty unless the array has one score for each label.
std::string describe_top_classes(const Array& scores, const std::vector<std::string>& labels);
std::string describe(const std::string& name, const Array& array);

}  // namespace opfit
