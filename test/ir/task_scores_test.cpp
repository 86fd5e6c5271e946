#include "ir/task_scores.hpp"

#include <cmath>

#include "support/catch.hpp"

using namespace opfit;

namespace {

Array reals(Shape shape, std::vector<float> values) {
  values.resize(shape.elements());
  return Array::of(std::move(shape), std::move(values));
}

// 300 anchors with a large first coordinate, and these scores for the first few.
Array anchors(const std::vector<std::array<float, 3>>& scores, bool anchors_last) {
  constexpr size_t count = 300, columns = 7;
  std::vector<float> values(count * columns);
  values[0] = 50;
  for (size_t anchor = 0; anchor < scores.size(); ++anchor)
    for (size_t i = 0; i < 3; ++i)
      values[anchors_last ? (4 + i) * count + anchor : anchor * columns + 4 + i] = scores[anchor][i];
  return reals(anchors_last ? Shape{1, columns, count} : Shape{1, count, columns}, values);
}

}  // namespace

TEST_CASE("a classifier is scored by its top class, against the first model's and the true one") {
  TaskScores scores;
  scores.add({}, {reals({2, 3}, {1, 2, 0, 5, 1, 1})}, {reals({2, 3}, {1, 2, 0, 1, 5, 1})},
             std::array<int64_t, 2>{1, 0});
  CHECK(cat(scores) == "same top-1 on 1 of 2 (50%); top-1 accuracy 100% before and 50% after");

  TaskScores of_mask;
  of_mask.add({reals({1, 3}, {})}, {reals({1, 3}, {})}, {reals({1, 3}, {})});
  CHECK(of_mask.task == Task::unknown);
}

TEST_CASE("listed detections match by class and overlap, in any order") {
  const auto listed = [](std::vector<float> boxes, std::vector<float> classes, std::vector<float> scores) {
    return std::vector{reals({1, 3, 4}, std::move(boxes)), reals({1, 3}, std::move(classes)),
                       reals({1, 3}, std::move(scores))};
  };
  TaskScores scores;
  scores.add({}, listed({0, 0, 1, 1, 2, 2, 3, 3, 5, 5, 6, 6}, {1, 1, 2}, {0.9F, 0.6F, 0.55F}),
             listed({2, 2, 3, 3.1F, 0, 0, 1, 1, 5, 5, 6, 6}, {1, 1, 3}, {0.8F, 0.4F, 0.55F}));
  CHECK(cat(scores) == "matched detections: 2 of 4 (50%)");
}

TEST_CASE("raw detections match by anchor, with objectness where the layout has it") {
  for (const bool anchors_last : {false, true}) {
    TaskScores scores;
    scores.add({}, {anchors({{0.9F, 0.95F, 0}, {0.1F, 0.9F, 0}}, anchors_last)},
               {anchors({{0.9F, 0.95F, 0}, {0.1F, 0, 0}}, anchors_last)});
    CHECK(scores.agreement() == (anchors_last ? 0.5 : 1));
  }
}

TEST_CASE("token logits are scored by the perplexity of the next tokens") {
  std::vector<float> logits(3 * 1000);
  logits[7] = logits[1000 + 900] = std::log(999.0F);
  TaskScores scores;
  scores.add({Array::of({1, 3}, std::vector<int32_t>{5, 7, 900})}, {reals({1, 3, 1000}, logits)},
             {reals({1, 3, 1000}, {})});
  CHECK(cat(scores) == "perplexity 2 before and 1000 after, on 2 tokens");
}
