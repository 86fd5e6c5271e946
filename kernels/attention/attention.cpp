#include "kernels/attention/attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace opfit::kernels {
namespace {

constexpr size_t max_queries_in_a_strip = 48;
constexpr size_t max_unpacked_queries = 4;

}  // namespace

Attention::Attention(AttentionSpec spec, const ConvolutionKernels& matrix, const ElementwiseKernels& elementwise)
    : spec_(std::move(spec)),
      elementwise_(elementwise),
      lanes_(matrix.lanes),
      score_pitch_(round_up(spec_.keys, lanes_)),
      packs_(spec_.queries > max_unpacked_queries || spec_.depth % lanes_ != 0 || spec_.value_depth % lanes_ != 0 ||
             spec_.key_layout.order != WeightOrder::outputs_first ||
             spec_.value_layout.order != WeightOrder::outputs_last),
      by_keys_(matrix, spec_.depth, max_queries_in_a_strip, spec_.query_layout.pitch, score_pitch_),
      by_values_(matrix, spec_.keys, max_queries_in_a_strip, score_pitch_, spec_.value_depth) {}

size_t Attention::scratch_bytes() const {
  const size_t scores = std::min(spec_.queries, max_queries_in_a_strip) * score_pitch_;
  return (by_keys_.packed_size(spec_.keys) + by_values_.packed_size(spec_.value_depth) + scores) * sizeof(float);
}

void Attention::run(const Operands& operands, ThreadPool& pool) const {
  pool.reserve_scratch(scratch_bytes());
  const size_t strips = divide_up(spec_.queries, max_queries_in_a_strip);
  const size_t cost = spec_.queries / strips * spec_.keys * (spec_.depth + spec_.value_depth) / lanes_;
  pool.run_ranges(spec_.heads * strips, cost, [&](size_t begin, size_t end, int thread) {
    auto* const keys = static_cast<float*>(pool.scratch(thread));
    float* const values = keys + by_keys_.packed_size(spec_.keys);
    float* const scores = values + by_values_.packed_size(spec_.value_depth);
    for (size_t task = begin; task < end; ++task) {
      const size_t head = task / strips, strip = task % strips;
      const Matrices &k = spec_.key_layout, &v = spec_.value_layout;
      const float *own_keys = operands.keys + k.starts[head], *own_values = operands.values + v.starts[head];
      if (packs_ && (task == begin || strip == 0)) {
        by_keys_.pack(own_keys, spec_.keys, k.order, k.pitch, keys);
        by_values_.pack(own_values, spec_.value_depth, v.order, v.pitch, values);
      }
      const size_t first = strip * max_queries_in_a_strip;
      run_strip(operands, head * spec_.queries + first, std::min(max_queries_in_a_strip, spec_.queries - first),
                packs_ ? keys : own_keys, packs_ ? values : own_values, scores);
    }
  });
}

// Rows that are evenly spaced in both operands go in one call.
void Attention::adjust(const ScoreAdjustment& adjustment, const float* other, size_t first, size_t rows,
                       float* scores) const {
  const size_t* const starts = &adjustment.row_starts[first];
  for (size_t row = 0, end = 1; row < rows; row = end++) {
    const size_t pitch = end < rows && starts[end] > starts[row] ? starts[end] - starts[row] : 0;
    while (score_pitch_ == spec_.keys && end < rows && starts[end] == starts[end - 1] + pitch) ++end;
    float* const own = scores + row * score_pitch_;
    elementwise_.binary(
        adjustment.function,
        {{own, 1, score_pitch_}, {other + starts[row], adjustment.step, pitch}, own, end - row, spec_.keys});
  }
}

// Softmax's division waits for the output, which is smaller than the scores.
void Attention::run_strip(const Operands& operands, size_t first, size_t rows, const float* keys, const float* values,
                          float* scores) const {
  const Matrices& q = spec_.query_layout;
  const float* const queries = operands.queries + q.starts[first / spec_.queries] + first % spec_.queries * q.pitch;
  if (packs_) by_keys_.run(queries, rows, keys, spec_.keys, scores);
  for (size_t row = 0; !packs_ && row < rows; ++row)
    elementwise_.dot_rows(queries + row * q.pitch, {keys, spec_.keys, spec_.depth, spec_.key_layout.pitch},
                          scores + row * score_pitch_);
  for (size_t i = 0; i < spec_.adjustments.size(); ++i)
    adjust(spec_.adjustments[i], operands.adjustments[i], first, rows, scores);
  std::array<float, max_queries_in_a_strip> divisors{};
  constexpr size_t cached_scores = 4096;
  for (size_t row = 0, at_once = cached_scores / score_pitch_ + 1; row < rows; row += at_once)
    elementwise_.exponentiate(scores + row * score_pitch_, std::min(at_once, rows - row), spec_.keys, spec_.beta,
                              &divisors[row]);
  float* const output = operands.output + first * spec_.value_depth;
  if (packs_) by_values_.run(scores, rows, values, spec_.value_depth, output);
  for (size_t row = 0; !packs_ && row < rows; ++row)
    elementwise_.mix_rows(scores + row * score_pitch_,
                          {values, spec_.keys, spec_.value_depth, spec_.value_layout.pitch},
                          output + row * spec_.value_depth);
  static const BinaryFunction division{Binary::divide, Element::float32, {-INFINITY, INFINITY}};
  elementwise_.binary(division,
                      {{output, 1, spec_.value_depth}, {divisors.data(), 0, 1}, output, rows, spec_.value_depth});
}

}  // namespace opfit::kernels
