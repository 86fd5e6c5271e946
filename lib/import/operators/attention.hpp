#pragma once

#include "import/onnx_node.hpp"

// What ONNX's and ONNX Runtime's attention operators share. Queries, keys and values are [batch, heads, length, width].
namespace opfit::importer {

// From [batch, length, heads * width], and back.
Value split_heads(const Value& x, Dim heads);
Value merge_heads(const Value& x);

// The place of each query or key along its axis of the scores, as int32.
inline Value query_positions(const Value& queries) { return iota(queries.size(2), 2, 4); }
inline Value key_positions(const Value& keys) { return iota(keys.size(2), 3, 4); }
// A number for each sample, as int32 [batch, 1, 1, 1].
inline Value per_sample(const Value& numbers) { return reshape(cast(numbers, DType::INT32), {-1, 1, 1, 1}); }

// Which keys each query attends to. Both parts broadcast to [batch, heads, queries, keys], and either may be omitted.
struct AttentionMask {
  void keep_only(const Value& condition) { visible = visible ? both(visible, condition) : condition; }
  void add(const Value& term) { bias = bias && term ? bias + term : term ? term : bias; }
  // Keeps the keys from `before` places before each query to `after` places after it. A negative bound is no limit.
  void keep_window(const Value& queries, const Value& keys, Dim before, Dim after);

  Value visible;
  Value bias;
  bool may_hide_all_keys = false;  // the result for such a query is zero
};

struct AttentionOptions {
  double scale = 0;  // 0 stands for 1 / sqrt(width)
  double softcap = 0;
  Value sinks;  // for each head, the score of one more key, whose value is zero
};

// The result, and the steps towards it.
struct Attended {
  Value scores, capped, masked, weights, output;
};

// softmax(scale * queries * keys' + mask) * values. Neighbouring query heads may share a head of keys and values.
Attended attend(const Value& queries, const Value& keys, const Value& values, const AttentionMask& mask,
                const AttentionOptions& options);

// Rotates pairs of elements at the start of the last axis, one pair for each angle.
Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool is_interleaved);

}  // namespace opfit::importer
