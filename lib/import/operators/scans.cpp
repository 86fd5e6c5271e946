// Operators that carry a state along an axis.

#include <cfloat>
#include <cmath>

#include "import/operators/attention.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_linear_attention_tokens = 256;

// [batch, heads, length, width], with each head as many times in a row as gives this many.
Value with_repeated_heads(const Value& x, Dim heads) {
  require(heads % x.dim(1) == 0, "it shares ", count_of(x.dim(1), "head"), " among ", heads);
  return heads == x.dim(1) ? x : gather(x, iota(heads) / scalar(static_cast<int>(heads / x.dim(1)), DType::INT32), 1);
}

}  // namespace

// Each round doubles the number of terms that an element holds. One maximum for the whole axis would lose the early
// sums where the later terms are far larger.
DEFINE_IMPORT(LogCumSumExp) {
  const Value x = node.input();
  const int axis = x.axis(node.integer("axis", 0));
  Value y = clamp(x, -FLT_MAX, FLT_MAX);
  for (Dim distance = 1; distance < x.dim(axis); distance *= 2) {
    const Value a = slice(y, axis, 0, -distance), b = slice(y, axis, distance, to_end), peak = maximum(a, b);
    y = concat({slice(y, axis, 0, distance), log(exp(minimum(a, b) - peak) + 1) + peak}, axis);
  }
  // LiteRT's additions clamp infinities, so they are put back.
  const auto so_far = [&](const Value& condition) {
    return greater(make(Op::CUMSUM, {cast(condition, DType::FLOAT32), scalar(axis, DType::INT32)}), 0);
  };
  y = select(so_far(not_equal(x, -INFINITY)), y, -INFINITY);
  return select(so_far(not_equal(x, x)), NAN, select(so_far(equal(x, INFINITY)), INFINITY, y));
}

DEFINE_IMPORT(CausalConvWithState) {
  const Value x = node.input(), weights = node.input(1), bias = node.optional_input(2), past = node.optional_input(3);
  require(x.rank() == 3 && weights.rank() == 3 && weights.dim(1) == 1 && weights.dim(2) > 0,
          "it is not a depthwise convolution in one dimension");
  const Dim dilation = node.integer("dilation", 1), history = checked_mul(weights.dim(2) - 1, dilation);
  require(dilation >= 1 && history < to_end, "its dilation is ", dilation);
  require(!past || past.is_dynamic(2) || past.dim(2) == history, "its state does not hold ",
          count_of(history, "sample"));
  const Value all = past ? concat({past, x}, 2) : pad(x, {0, 0, history}, {0, 0, 0});
  const Value state = history == 0 ? slice(all, 2, 0, 0) : slice(all, 2, -history, to_end);
  const bool has_silu = node.choice("activation", {"none", "silu", "swish"}) != "none";
  if (x.is_empty()) return {x, state};
  const Value filter = unsqueeze(transpose(weights, {1, 2, 0}), {0});
  const Value y = make(
      Op::DEPTHWISE_CONV_2D,
      {unsqueeze(channels_last(all), {1}), filter, bias ? bias : constant(full({weights.dim(0)}, scalar(0)).array())},
      {{opt::padding, Padding::VALID},
       {opt::stride_h, 1},
       {opt::stride_w, 1},
       {opt::depth_multiplier, 1},
       {opt::dilation_h_factor, 1},
       {opt::dilation_w_factor, history > 0 ? dilation : 1}});
  return {channels_first(squeeze(has_silu ? y * sigmoid(y) : y, {1})), state};
}

// The state is a [key width, value width] matrix for each head. The recurrence is unrolled.
DEFINE_IMPORT(LinearAttention) {
  node.ignore({"chunk_size"});
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const Dim key_heads = node.integer("kv_num_heads"), given_heads = node.integer("v_num_heads", 0),
            heads = given_heads != 0 ? given_heads : key_heads, length = node.input().dim(1);
  require(length > 0 && length <= max_linear_attention_tokens, "it takes 1 to ", max_linear_attention_tokens,
          " tokens");
  const Value values = split_heads(node.input(2), heads),
              keys = with_repeated_heads(split_heads(node.input(1), key_heads), heads);
  Value queries = split_heads(node.input(0), node.integer("q_num_heads"));
  if (given_heads != 0) queries = with_repeated_heads(queries, heads);
  const double scale = node.real("scale", 0);
  queries = queries * (scale != 0 ? scale : 1 / std::sqrt(keys.dim(3)));
  const Value decay = rule.starts_with("gated") ? exp(move_axis(split_heads(node.input(4), heads), 2, 3)) : Value();
  const Value rate = rule.ends_with("delta") ? split_heads(node.input(5), node.input(5).dim(2)) : Value();

  const Size batch = keys.size(0);
  Value state = node.optional_input(3) ? node.input(3) : full({batch, heads, keys.dim(3), values.dim(3)}, scalar(0));
  Values outputs, states;
  for (Dim t = 0; t < length; ++t) {
    const auto now = [&](const Value& x, int axis = 2) { return slice(x, axis, t, t + 1); };
    if (decay) state = state * now(decay, 3);
    const Value key = now(keys), update = rate ? now(rate) * (now(values) - matmul(key, state)) : now(values);
    state = state + move_axis(key, 2, 3) * update;
    const Value rows = reshape(now(queries), {batch, heads, queries.dim(1) / heads, queries.dim(3)});
    outputs.push_back(reshape(matmul(rows, state), {batch, 1, queries.dim(1) * values.dim(3)}));
    states.push_back(state);
  }
  return {concat(outputs, 1), state, node.has_output(2) ? stack(states, 1) : Value()};
}

}  // namespace opfit::importer
