#pragma once

#include <optional>

#include "ir/array.hpp"

namespace opfit {

// What a model is for, as far as its outputs show.
enum class Task : uint8_t { unknown, classification, detection, language };

// How well a second model does the task of a first, over several runs.
struct TaskScores {
  Task task = Task::unknown;
  size_t cases = 0;    // rows of class scores, detections by either model, or tokens
  size_t matches = 0;  // the same top class, or a detection by both
  size_t labelled = 0;
  std::array<size_t, 2> right{};  // these two are for the first model and the second
  std::array<double, 2> loss{};   // of the next tokens, summed

  // `labels` has the true class of each row, or is empty. Arrays that carry state must be left out.
  void add(const std::vector<Array>& inputs, const std::vector<Array>& expected, const std::vector<Array>& found,
           std::span<const int64_t> labels = {});

  // Nothing for a language model, or without any cases.
  std::optional<double> agreement() const;
  double top1(size_t model) const;
  double perplexity(size_t model) const;
};

// "same top-1 on 19 of 20 (95%)". Empty for an unknown task.
void append_text(std::string& text, const TaskScores& scores);

// The class scores, if the outputs are those of a classifier.
const Array* class_scores(const std::vector<Array>& outputs);

}  // namespace opfit
