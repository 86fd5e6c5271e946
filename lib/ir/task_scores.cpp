#include "ir/task_scores.hpp"

#include <algorithm>
#include <cmath>

#include "ir/detections.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

// A detection counts from the first score, and is matched by one from the second, so that 0.51 against 0.49 is no miss.
constexpr float detection_score = 0.5F, matching_score = 0.3F;
constexpr Dim min_vocabulary = 1000;

void add_classes(TaskScores& scores, const Array& expected, const Array& found, std::span<const int64_t> labels) {
  const Dim classes = expected.type.shape.back();
  const std::array values{real_values(expected), real_values(found)};
  for (size_t row = 0; row * classes < values[0].size(); ++row, ++scores.cases) {
    const auto top = [&](size_t model) {
      const std::span own = std::span(values[model]).subspan(row * classes, classes);
      return std::ranges::max_element(own) - own.begin();
    };
    scores.matches += top(0) == top(1) ? 1 : 0;
    if (row >= labels.size()) continue;
    require(labels[row] < classes, "the label ", labels[row], " is past the model's ", classes, " classes");
    ++scores.labelled;
    for (const size_t model : {0, 1}) scores.right[model] += top(model) == labels[row] ? 1 : 0;
  }
}

void add_detections(TaskScores& scores, const DetectorOutputs& form, const std::vector<Array>& expected,
                    const std::vector<Array>& found) {
  const std::array all{form.read(expected, matching_score), form.read(found, matching_score)};
  for (const size_t model : {0, 1})
    for (const Detection& own : all[model]) {
      if (own.score < detection_score) continue;
      float best = 0;
      for (const Detection& other : all[1 - model])
        if (form.is_same(own, other)) best = std::max(best, other.score);
      if (model == 1 && best >= detection_score) continue;  // counted already
      ++scores.cases;
      scores.matches += best > 0 ? 1 : 0;
    }
}

// The integer input whose next values the logits predict.
const Array* tokens_for(const Array& logits, const std::vector<Array>& inputs) {
  const Shape& shape = logits.type.shape;
  if (!logits.type.is_real() || shape.rank() != 3 || shape[1] < 2 || shape[2] < min_vocabulary) return nullptr;
  const auto found = std::ranges::find_if(inputs, [&](const Array& x) {
    if (x.type.shape != shape.without(2) || !is_integer(x.type.dtype) || x.type.is_quantized()) return false;
    const auto [least, most] = std::ranges::minmax(x.integers());
    return least >= 0 && most >= shape[1] && most < shape[2];  // neither a mask nor positions
  });
  return found != inputs.end() ? &*found : nullptr;
}

void add_tokens(TaskScores& scores, const Array& tokens, const std::array<const Array*, 2>& logits) {
  const std::vector<int64_t> ids = tokens.integers();
  const Dim length = tokens.type.shape[1], vocabulary = logits[0]->type.shape[2];
  for (const size_t model : {0, 1}) {
    const std::vector<float> values = real_values(*logits[model]);
    for (Dim i = 0; i + 1 < std::ssize(ids); ++i) {
      if ((i + 1) % length == 0) continue;
      const std::span row = std::span(values).subspan(i * vocabulary, vocabulary);
      const float peak = std::ranges::max(row);
      double sum = 0;
      for (const float value : row) sum += std::exp(value - peak);
      scores.loss[model] += std::log(sum) + peak - row[ids[i + 1]];
      scores.cases += model;
    }
  }
}

std::string percent_of(size_t part, size_t whole) {
  return cat(std::round(1000.0 * static_cast<double>(part) / static_cast<double>(whole)) / 10, "%");
}

}  // namespace

const Array* class_scores(const std::vector<Array>& outputs) {
  if (outputs.size() != 1) return nullptr;
  const auto& [dtype, shape, quant] = outputs[0].type;
  const bool has_rows = shape.rank() >= 2 && shape.back() >= 2 && shape.elements() == shape[0] * shape.back();
  return has_rows && outputs[0].type.is_real() ? outputs.data() : nullptr;
}

void TaskScores::add(const std::vector<Array>& inputs, const std::vector<Array>& expected,
                     const std::vector<Array>& found, std::span<const int64_t> labels) {
  if (expected.empty() || !std::ranges::equal(expected, found, [](const Array& a, const Array& b) {
        return a.type.shape.rank() == b.type.shape.rank();
      }))
    return;
  const bool is_same_shape = expected[0].type.shape == found[0].type.shape;
  // A model that maps a vector to one of the same length, such as a mask, is no classifier.
  const auto is_like_output = [&](const Array& input) { return input.type.shape == expected[0].type.shape; };
  if (is_same_shape && class_scores(expected) != nullptr &&
      (!labels.empty() || std::ranges::none_of(inputs, is_like_output))) {
    task = Task::classification;
    add_classes(*this, expected[0], found[0], labels);
  } else if (const Array* tokens = is_same_shape ? tokens_for(expected[0], inputs) : nullptr) {
    task = Task::language;
    add_tokens(*this, *tokens, {expected.data(), found.data()});
  } else if (const auto form = DetectorOutputs::recognize(expected)) {
    task = Task::detection;
    add_detections(*this, *form, expected, found);
  }
}

std::optional<double> TaskScores::agreement() const {
  if (cases == 0 || task == Task::language) return std::nullopt;
  return static_cast<double>(matches) / static_cast<double>(cases);
}

double TaskScores::top1(size_t model) const {
  return static_cast<double>(right[model]) / static_cast<double>(labelled);
}

double TaskScores::perplexity(size_t model) const { return std::exp(loss[model] / static_cast<double>(cases)); }

void append_text(std::string& text, const TaskScores& scores) {
  const auto rounded = [](double value) { return std::round(value * 100) / 100; };
  if (scores.task == Task::language)
    text += cat("perplexity ", rounded(scores.perplexity(0)), " before and ", rounded(scores.perplexity(1)),
                " after, on ", count_of(scores.cases, "token"));
  else if (scores.task == Task::detection && scores.cases == 0)
    text += cat("no detection has a score of ", detection_score, " or more");
  else if (scores.cases > 0)
    text += cat(scores.task == Task::detection ? "matched detections: " : "same top-1 on ", scores.matches, " of ",
                scores.cases, " (", percent_of(scores.matches, scores.cases), ")");
  if (scores.labelled > 0)
    text += cat("; top-1 accuracy ", percent_of(scores.right[0], scores.labelled), " before and ",
                percent_of(scores.right[1], scores.labelled), " after");
}

}  // namespace opfit
