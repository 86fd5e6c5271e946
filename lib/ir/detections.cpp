#include "ir/detections.hpp"

#include <algorithm>
#include <cmath>

#include "ir/real_values.hpp"

namespace opfit {
namespace {

constexpr Dim min_anchors = 256;

bool is_probability(float value) { return value >= 0 && value <= 1; }

// Of the values from `first_column` on in each row of `columns`.
bool are_probabilities(const Array& array, Dim columns = 1, Dim first_column = 0) {
  const std::vector<float> values = real_values(array);
  for (Dim i = 0; i < std::ssize(values); ++i)
    if (i % columns >= first_column && !is_probability(values[i])) return false;
  return array.type.is_real();
}

bool has_rows(const Array& array) {
  return array.type.is_real() && array.type.shape.rank() == 3 && array.type.shape[0] == 1;
}

float overlap(const Detection& a, const Detection& b) {
  const auto area = [](float top, float left, float bottom, float right) {
    return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F);
  };
  const float shared = area(std::max(a.box[0], b.box[0]), std::max(a.box[1], b.box[1]), std::min(a.box[2], b.box[2]),
                            std::min(a.box[3], b.box[3]));
  return shared / (std::apply(area, a.box) + std::apply(area, b.box) - shared);
}

}  // namespace

std::optional<DetectorOutputs> DetectorOutputs::recognize(const std::vector<Array>& outputs) {
  const auto position_of = [&](const auto& holds) {
    const auto found = std::ranges::find_if(outputs, holds);
    return found != outputs.end() ? std::optional<size_t>(found - outputs.begin()) : std::nullopt;
  };
  if (const auto boxes = position_of([](const Array& x) { return has_rows(x) && x.type.shape[2] == 4; })) {
    const auto is_column = [&](const Array& x) { return x.type.shape == outputs[*boxes].type.shape.without(2); };
    const auto is_whole = [](const Array& x) {
      return std::ranges::all_of(x.reals(), [](double value) { return value == std::trunc(value); });
    };
    if (const auto scores =
            position_of([&](const Array& x) { return is_column(x) && are_probabilities(x) && !is_whole(x); })) {
      DetectorOutputs list(Form::list, *scores);
      list.boxes_ = *boxes;
      list.classes_ = position_of([&](const Array& x) { return is_column(x) && is_whole(x); });
      return list;
    }
  }
  if (outputs.empty() || outputs.size() > 2 || !std::ranges::all_of(outputs, has_rows)) return std::nullopt;
  const Shape &first = outputs.front().type.shape, &last = outputs.back().type.shape;
  if (outputs.size() == 2) {
    const bool is_second = last[2] == 1 || first[2] == 4;
    if (first[1] != last[1] || first[1] < min_anchors || (!is_second && first[2] != 1 && last[2] != 4))
      return std::nullopt;
    return DetectorOutputs(are_probabilities(outputs[is_second ? 1 : 0]) ? Form::scores : Form::logits,
                           is_second ? 1 : 0);
  }
  if (are_probabilities(outputs[0])) return std::nullopt;
  if (first[1] >= min_anchors && first[2] > 4 && are_probabilities(outputs[0], first[2], 4))
    return DetectorOutputs(Form::objectness, 0);
  if (first[2] >= min_anchors && first[1] > 4 && are_probabilities(outputs[0], first.elements(), 4 * first[2]))
    return DetectorOutputs(Form::anchors_last, 0);
  return std::nullopt;
}

std::vector<Detection> DetectorOutputs::read(const std::vector<Array>& outputs, float min_score) const {
  const std::vector<float> values = real_values(outputs[scores_]);
  const Shape shape = form_ == Form::list ? Shape{1, std::ssize(values), 1} : outputs[scores_].type.shape;
  const bool is_transposed = form_ == Form::anchors_last;
  const Dim anchors = shape[is_transposed ? 2 : 1], columns = shape[is_transposed ? 1 : 2];
  // Of several plain scores, the first is the background's.
  const Dim first = form_ == Form::objectness ? std::min<Dim>(5, columns - 1) : is_transposed ? 4 : columns > 1 ? 1 : 0;
  std::vector<Detection> found;
  for (Dim anchor = 0; anchor < anchors; ++anchor) {
    const auto at = [&](Dim column) {
      return values[is_transposed ? column * anchors + anchor : anchor * columns + column];
    };
    Detection best{at(first), first, anchor};
    for (Dim column = first + 1; column < columns; ++column)
      if (at(column) > best.score) best = {at(column), column, anchor};
    if (form_ == Form::logits) best.score = 1 / (1 + std::exp(-best.score));
    if (form_ == Form::objectness && first > 4) best.score *= at(4);
    if (best.score >= min_score) found.push_back(best);
  }
  if (form_ != Form::list) return found;

  const std::vector<float> boxes = real_values(outputs[boxes_]);
  const std::vector<double> classes = classes_ ? outputs[*classes_].reals() : std::vector<double>(values.size());
  for (Detection& detection : found) {
    detection.label = std::llround(classes.at(detection.anchor));
    for (size_t i = 0; i < detection.box.size(); ++i) detection.box[i] = boxes.at(4 * detection.anchor + i);
  }
  return found;
}

bool DetectorOutputs::is_same(const Detection& a, const Detection& b) const {
  return a.label == b.label && (form_ == Form::list ? a.box == b.box || overlap(a, b) >= 0.5F : a.anchor == b.anchor);
}

}  // namespace opfit
