// TensorFlow's forms of non-maximum suppression.

#include "import/operators/suppression.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "import/expansions/custom_node.hpp"
#include "import/expansions/unstack.hpp"

namespace opfit::importer {

using enum fb::TensorType;

namespace {

constexpr Dim max_soft_results = 256;
constexpr Dim max_classes_and_images = 4096;

// `boxes` is [rows, boxes, 4], with each row sorted by score. Gives each row's first `slots` survivors, and then -1s.
Value kept_ranks(const Value& boxes, const Value& is_candidate, Dim slots, const Value& overlap) {
  const Dim rows = boxes.dim(0), length = boxes.dim(1);
  const Values by_row = unstack(self_suppressing(boxes, overlap), 0, rows);
  const Values merits =
      unstack(select(is_candidate, cast(static_cast<double>(length) - iota(length), FLOAT32), -1), 0, rows);
  const Value threshold = builtin_threshold(overlap), count = scalar(static_cast<double>(slots), INT32),
              zero = scalar(0);
  Values kept, counts;
  for (Dim row = 0; row < rows; ++row) {
    const Values found =
        make_all(Op::NON_MAX_SUPPRESSION_V4, {by_row[row], merits[row], count, threshold, zero}, {}, {INT32, INT32});
    kept.push_back(found[0]);
    counts.push_back(found[1]);
  }
  return select(less(iota(slots), unsqueeze(stack(counts, 0), {1})), stack(kept, 0), -1);
}

// Without any padding: as many as are not -1.
Size kept_count(const Value& kept) { return sum(cast(greater_equal(kept, 0), INT32), {0}).as_sizes().front(); }

Value overlaps(const Value& low, const Value& high, const Value& index) {
  const auto area = [](const Value& sides) { return pick(sides, -1, 0) * pick(sides, -1, 1); };
  const Value areas = area(high - low);
  const Value shared = area(relu(minimum(high, gather(high, index, 0)) - maximum(low, gather(low, index, 0))));
  return shared / maximum(areas + gather(areas, index, 0) - shared, FLT_MIN);
}

// Each box that is taken lowers the scores of those that it overlaps. Gives the boxes, then -1s, and their scores.
Values soft_suppression(const CustomNode& node) {
  const Value boxes = node.input(), first = slice(boxes, 1, 0, 2), second = slice(boxes, 1, 2, 4);
  const Dim count = node.input(2).integer();
  require(count > 0 && count <= max_soft_results, "it is soft, and keeps ", count, " boxes; the limit is ",
          max_soft_results);
  const Value low = minimum(first, second), high = maximum(first, second);
  Value scores = node.input(1), is_left = greater(scores, node.input(4));
  Values kept, kept_scores;
  for (Dim i = 0; i < count; ++i) {
    const Value best = arg_max(select(is_left, scores, -INFINITY), 0), overlap = overlaps(low, high, best);
    kept.push_back(select(gather(is_left, best, 0), best, -1));
    kept_scores.push_back(gather(scores, best, 0));
    scores = scores * exp(overlap * overlap * (-0.5 / node.input(5).real()));
    is_left = both(both(is_left, greater(scores, node.input(4))), not_equal(iota(scores.size(0)), best));
  }
  return {stack(kept, 0), stack(kept_scores, 0)};
}

Value in_fixed_sizes(const Value& boxes, const Value& scores, const SuppressionLimits& limits) {
  const Dim length = scores.dim(0);
  const Values sorted =
      make_all(Op::TOPK_V2, {scores, scalar(static_cast<double>(length), INT32)}, {}, {FLOAT32, INT32});
  const Value passes = greater(sorted[0], limits.score ? limits.score : scalar(-INFINITY));
  const Value ranks = squeeze(kept_ranks(unsqueeze(gather(boxes, sorted[1], 0), {0}), unsqueeze(passes, {0}),
                                         std::min(limits.count.integer(), length), limits.overlap),
                              {0});
  return select(less(ranks, 0), -1, gather(sorted[1], maximum(ranks, 0), 0));
}

Values hard_suppression(const CustomNode& node) {
  const size_t given = node.inputs().size();
  require(node.input().rank() == 2 && node.input(1).rank() == 1, "its boxes and scores do not have ranks 2 and 1");
  const SuppressionLimits limits{node.input(2), given > 3 ? node.input(3) : scalar(node.real("iou_threshold", 0.5)),
                                 given > 4 ? node.input(4) : Value()};
  const Value scores = node.input(1);
  const Value kept =
      scores.is_static() && !scores.is_empty() && limits.count.is_constant() && limits.count.integer() > 0
          ? in_fixed_sizes(node.input(), scores, limits)
          : surviving_boxes(node.input(), scores, limits);
  return {kept, gather(pad(scores, {0}, {1}), maximum(kept, 0), 0)};
}

// The boxes and their scores, cut or padded as the operator asks, and their number.
Values suppression(const CustomNode& node) {
  const Values found =
      node.inputs().size() > 5 && node.input(5).real() > 0 ? soft_suppression(node) : hard_suppression(node);
  const Size count = kept_count(found[0]);
  Values results;
  for (const Value& all : found) {
    if (!node.flag("pad_to_max_output_size")) {
      results.push_back(slice(all, 0, 0, count));
      continue;
    }
    const Value places = iota(reshape(node.input(2), {1}).as_sizes().front());
    const Value last = reshape(to_value({all.size(0) - 1}), {});
    results.push_back(select(less(places, to_value({count})), gather(all, minimum(places, last), 0), 0));
  }
  results.push_back(reshape(to_value({count}), {}));
  return results;
}

}  // namespace

DEFINE_EXPANSION(NonMaxSuppression) { return suppression(node).front(); }
DEFINE_EXPANSION(NonMaxSuppressionV5) { return suppression(node); }

DEFINE_EXPANSION(NonMaxSuppressionV4) {
  const Values results = suppression(node);
  return {results[0], results[2]};
}

// Each class of each image is suppressed alone, and then the image's best are taken. Every size is fixed.
DEFINE_EXPANSION(CombinedNonMaxSuppression) {
  const Value boxes = node.input(), scores = node.input(1);
  require(boxes.rank() == 4 && scores.rank() == 3, "its boxes and scores do not have ranks 4 and 3");
  const Dim images = scores.dim(0), anchors = scores.dim(1), classes = scores.dim(2), rows = images * classes;
  const Dim per_class = node.input(2).integer(), wanted = node.input(3).integer();
  require(per_class > 0 && wanted > 0 && anchors > 0 && rows > 0, "a limit or a size is 0");
  require(rows <= max_classes_and_images, "it has ", rows, " classes in all its images; the limit is ",
          max_classes_and_images);
  const Dim total = node.flag("pad_per_class") ? std::min(wanted, per_class * classes) : wanted;
  const Dim slots = std::min({per_class, total, anchors}), found = std::min(total, slots * classes);
  const Dim variants = boxes.dim(2);
  require(variants == 1 || variants == classes, "it has ", variants, " boxes for each anchor");

  const Values sorted = make_all(Op::TOPK_V2, {move_axis(scores, 2, 1), scalar(static_cast<double>(anchors), INT32)},
                                 {}, {FLOAT32, INT32});
  const auto times = [](const Value& x, Dim factor) { return x * static_cast<double>(factor); };
  // Positions among all the boxes, by image, class and rank.
  const Value all_boxes = reshape(boxes, {-1, 4});
  const Value places = times(sorted[1] + times(iota(images, 0, 3), anchors), variants) + iota(variants, 1, 3);
  const Value kept =
      reshape(kept_ranks(gather(all_boxes, reshape(places, {rows, anchors}), 0),
                         reshape(greater(sorted[0], node.input(5)), {rows, anchors}), slots, node.input(4)),
              {images, classes, slots});
  const auto of_kept = [&](const Value& x) {
    return reshape(make(Op::GATHER, {x, maximum(kept, 0)}, {{opt::axis, 2}, {opt::batch_dims, 2}}), {images, -1});
  };
  constexpr double unused = -0x1p100;  // finite, which lowerings need
  const Value is_kept = reshape(greater_equal(kept, 0), {images, -1});
  const Values best =
      make_all(Op::TOPK_V2, {select(is_kept, of_kept(sorted[0]), unused), scalar(static_cast<double>(found), INT32)},
               {}, {FLOAT32, INT32});
  const Value is_valid = greater(best[0], unused);
  Value chosen =
      gather(all_boxes, make(Op::GATHER, {of_kept(places), best[1]}, {{opt::axis, 1}, {opt::batch_dims, 1}}), 0);
  if (node.flag("clip_boxes", true)) chosen = clamp(chosen, 0, 1);
  const auto padded = [&](const Value& x) { return pad(select(is_valid, x, 0), {0, 0}, {0, total - found}); };
  return {pad(select(unsqueeze(is_valid, {2}), chosen, 0), {0, 0, 0}, {0, total - found, 0}), padded(best[0]),
          padded(cast(best[1] / static_cast<double>(slots), FLOAT32)), sum(cast(is_valid, INT32), {1}, false)};
}

}  // namespace opfit::importer
