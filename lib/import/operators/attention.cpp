#include "import/operators/attention.hpp"

#include <cfloat>
#include <cmath>

namespace opfit::importer {
namespace {

// The heads of `a` that share a head of `b` become more rows, so that `b` is not copied.
Value product_by_heads(const Value& a, const Value& b) {
  const Dim heads = a.dim(1), groups = b.dim(1);
  require(groups > 0 && heads % groups == 0, "it has ", heads, " heads of queries for ", groups, " of keys or values");
  if (heads == groups) return matmul(a, b);
  const Value rows = reshape(a, {a.size(0), groups, a.size(2) * (heads / groups), a.size(3)});
  return reshape(matmul(rows, b), {a.size(0), heads, a.size(2), b.size(3)});
}

Value attention_scores(const Value& queries, const Value& keys, double scale) {
  require(queries.rank() == 4 && keys.rank() == 4, "its queries and keys do not have 4 axes");
  if (scale == 0) scale = 1 / std::sqrt(queries.dim(3));
  return product_by_heads(scale == 1 ? queries : queries * scale, move_axis(keys, 2, 3));
}

Value softmax_with_sinks(const Value& scores, const Value& sinks) {
  if (!sinks) return softmax(scores);
  const Value sink = reshape(sinks, {1, -1, 1, 1}), peak = maximum(reduce(Op::REDUCE_MAX, scores, {3}), sink);
  const Value terms = exp(scores - peak);
  return terms / (sum(terms, {3}) + exp(sink - peak));
}

// A mask that is shorter than the keys hides the last of them.
void apply_given_mask(AttentionMask& mask, Value given, const Value& keys, bool may_be_shorter) {
  given = widen(given, 4);
  const Size length = given.size(3), total = keys.size(2);
  require(!length.is_fixed() || !total.is_fixed() || length.fixed() <= total.fixed(),
          "its mask is longer than its keys");
  if (may_be_shorter && (total.is_fixed() ? !length.is(total.fixed()) : length.name != total.name)) {
    given = gather(given, minimum(iota(total), to_value({length - 1})), 3);
    mask.keep_only(less(key_positions(keys), to_value({length})));
  }
  if (given.dtype() != DType::BOOL) mask.add(given);
  mask.keep_only(given.dtype() == DType::BOOL ? given : not_equal(given, -INFINITY));
}

// `angles` gives the cosines or sines as [batch, length, pairs] from the input with that index.
template <class Angles>
Value rotary_embedding(const OnnxNode& node, Dim heads, const Angles& angles) {
  const Value x = node.input();
  require(x.rank() == 4 || (x.rank() == 3 && heads > 0), "it needs an input with 4 axes, or 3 and num_heads");
  const Value by_head = x.rank() == 4 ? x : reshape(x, {x.size(0), x.size(1), heads, x.dim(2) / heads});
  const Dim given = node.integer("rotary_embedding_dim", 0), pairs = (given != 0 ? given : by_head.dim(3)) / 2;
  const auto spread = [&](int index) {
    const Value table = angles(index);
    require(table.rank() == 3 && table.dim(2) == pairs, "its tables do not hold ", count_of(pairs, "angle"),
            " a token");
    return unsqueeze(table, {x.rank() == 4 ? 1 : 2});
  };
  return reshape(rotate_pairs(by_head, spread(0), spread(1), node.flag("interleaved")), x.sizes());
}

}  // namespace

Value split_heads(const Value& x, Dim heads) {
  require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0, "it cannot split ", open_shape(x.tensor()), " into ",
          count_of(heads, "head"));
  return move_axis(reshape(x, {x.size(0), x.size(1), heads, x.dim(2) / heads}), 2, 1);
}

Value merge_heads(const Value& x) { return reshape(move_axis(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

void AttentionMask::keep_window(const Value& queries, const Value& keys, Dim before, Dim after) {
  const auto limit = [](Dim places) { return static_cast<double>(std::min(places, to_end / 2)); };
  if (before >= 0) keep_only(greater_equal(keys, queries - limit(before)));
  if (after >= 0) keep_only(less_equal(keys, after == 0 ? queries : queries + limit(after)));
}

Attended attend(const Value& queries, const Value& keys, const Value& values, const AttentionMask& mask,
                const AttentionOptions& options) {
  require(values.rank() == 4, "its values do not have 4 axes");
  Attended steps;
  steps.scores = attention_scores(queries, keys, options.scale);
  steps.capped = options.softcap > 0 ? tanh(steps.scores * (1 / options.softcap)) * options.softcap : steps.scores;
  steps.masked = mask.bias ? steps.capped + mask.bias : steps.capped;
  Value bias = mask.bias, has_keys;
  if (mask.visible) {
    steps.masked = select(mask.visible, steps.masked, -INFINITY);
    // A row of infinities would give NaN, so hidden keys get a finite score, below that of any other key.
    bias = select(mask.visible, bias ? maximum(bias, -FLT_MAX / 2) : scalar(0), -FLT_MAX);
    if (mask.may_hide_all_keys) has_keys = reduce(Op::REDUCE_ANY, mask.visible, {-1});
    if (has_keys.is_constant() && std::ranges::count(has_keys.integers(), 0) == 0) has_keys = {};
  }
  const Value weights = softmax_with_sinks(bias ? steps.capped + bias : steps.capped, options.sinks);
  const auto where_keys = [&](const Value& x) { return has_keys ? x * cast(has_keys, DType::FLOAT32) : x; };
  steps.weights = where_keys(weights);
  steps.output = where_keys(product_by_heads(weights, values));
  return steps;
}

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool is_interleaved) {
  const Dim pairs = cosines.dim(-1), width = 2 * pairs;
  require(pairs > 0 && width <= x.dim(-1), "it rotates ", width, " elements of heads that have ", x.dim(-1));
  const Value a = is_interleaved ? slice(x, -1, 0, width, 2) : slice(x, -1, 0, pairs);
  const Value b = is_interleaved ? slice(x, -1, 1, width, 2) : slice(x, -1, pairs, width);
  Values parts{a * cosines - b * sines, a * sines + b * cosines};
  if (is_interleaved) {
    Sizes sizes = x.sizes();
    sizes.back() = width;
    parts = {reshape(concat({reshape(parts[0], {-1, 1}), reshape(parts[1], {-1, 1})}, 1), sizes)};
  }
  if (width < x.dim(-1)) parts.push_back(slice(x, -1, width, to_end));
  return concat(parts, -1);
}

DEFINE_IMPORT(Attention) {
  node.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});
  const bool has_heads = node.input().rank() == 4;
  const auto by_head = [&](size_t index, std::string_view count) {
    return has_heads ? node.input(index) : split_heads(node.input(index), node.integer(count));
  };
  const Value queries = by_head(0, "q_num_heads"), past = node.optional_input(4), lengths = node.optional_input(6);
  Value keys = by_head(1, "kv_num_heads"), values = by_head(2, "kv_num_heads"), positions = query_positions(queries);
  AttentionMask mask;
  if (past) {
    require(!lengths, "it has both past_key and nonpad_kv_seqlen");
    keys = concat({past, keys}, 2);
    values = concat({node.input(5), values}, 2);
    positions = positions + to_value({past.size(2)});
  } else if (lengths) {
    mask.keep_only(less(key_positions(keys), per_sample(lengths)));
    positions = positions + (per_sample(lengths) - to_value({queries.size(2)}));
  }
  const Dim before = node.integer("left_window_size", -1), after = node.integer("right_window_size", -1);
  mask.keep_window(positions, key_positions(keys), before, node.flag("is_causal") ? 0 : after);
  const Value given = node.optional_input(3);
  if (given) apply_given_mask(mask, given, keys, node.opset() >= 24);
  mask.may_hide_all_keys = given || lengths || before >= 0;

  const Attended steps =
      attend(queries, keys, values, mask, {.scale = node.real("scale", 0), .softcap = node.real("softcap", 0)});
  const Values shown{steps.scores, steps.capped, steps.masked, steps.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < std::ssize(shown), "its qk_matmul_output_mode is ", mode);
  return {has_heads ? steps.output : merge_heads(steps.output), keys, values, shown[mode]};
}

DEFINE_IMPORT(preview_FlexAttention) {
  node.ignore({"softmax_precision"});
  const auto modified = [&](std::string_view name, const Value& x) {
    if (!node.has(name)) return x;
    const Values results = node.run(node.graph(name), {x});
    require(results.size() == 1, "its ", name, " has ", count_of(results.size(), "output"));
    return results.front();
  };
  const Value scores = modified("score_mod", attention_scores(node.input(0), node.input(1), node.real("scale", 0)));
  return product_by_heads(modified("prob_mod", softmax(scores)), node.input(2));
}

DEFINE_IMPORT(RotaryEmbedding) {
  const Value positions = node.optional_input(3);
  return rotary_embedding(node, node.integer("num_heads", 0), [&](int index) {
    return positions ? gather(node.input(1 + index), positions, 0) : node.input(1 + index);
  });
}

DEFINE_IMPORT(microsoft_RotaryEmbedding) {
  require(!node.flag("is_packed_batching") && node.real("scale", 1) == 1, "it has packed batches or a scale");
  const Value x = node.input();
  Value positions = cast(node.input(1), DType::INT32);
  if (positions.rank() < 2) positions = iota(x.size(-2), 1, 2) + reshape(positions, {1, 1});  // that of the first token
  const Dim heads = node.integer("num_heads", 0), width = std::max<Dim>(2 * node.input(2).dim(1), 1);
  return rotary_embedding(node, heads != 0 ? heads : x.dim(-1) / width,
                          [&](int index) { return gather(node.input(2 + index), positions, 0); });
}

DEFINE_IMPORT(TensorScatter) {
  const Value cache = node.input(0), update = node.input(1), given = node.optional_input(2);
  const int axis = cache.axis(node.integer("axis", -2));
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  require(axis > 0, "its axis is the batch");
  if (!given) return concat({update, slice(cache, axis, update.size(axis), to_end)}, axis);
  const Value starts = cast(given, DType::INT32), length = to_value({cache.size(axis)});
  if (!wraps && cache.size(0).is(1) && cache.dtype() == DType::FLOAT32)
    return make(Op::DYNAMIC_UPDATE_SLICE,
                {cache, update, pad(reshape(starts, {1}), {axis}, {cache.rank() - 1 - axis})});
  const Value places = iota(cache.size(axis), 1, 2), distance = places - reshape(starts, {-1, 1});
  const Value step = wraps ? floor_mod(distance, length) : distance;
  const Value is_new = both(greater_equal(step, 0), less(step, to_value({update.size(axis)})));
  return make(Op::GATHER, {concat({cache, update}, axis), select(is_new, step + length, places)},
              {{opt::axis, axis}, {opt::batch_dims, 1}});
}

}  // namespace opfit::importer
