// ONNX Runtime's attention operators, as its CPU kernels compute them.

#include "import/operators/attention.hpp"

namespace opfit::importer {
namespace {

// 1 for a key that counts; or for each sample where its keys end, and then perhaps where they begin.
Value unpadded_keys(const Value& given, const Value& keys) {
  if (given.rank() == 2) return unsqueeze(greater(given, 0), {1, 2});
  if (given.rank() == 3) return unsqueeze(greater(given, 0), {1});
  require(given.rank() == 1, "its mask has ", given.rank(), " axes");
  const Value places = key_positions(keys);
  const Size batch = keys.size(0), count = given.size(0);
  if (batch.is_fixed() ? count.is(batch.fixed()) : count.name == batch.name) return less(places, per_sample(given));
  // The ends come first in either form, so the last `batch` numbers are the beginnings only in the longer one.
  require(!batch.is_fixed() || !count.is_fixed() || count.is(2 * batch.fixed()), "its mask has ", count.stand_in,
          " numbers for a batch of ", batch.stand_in);
  const Value bounds = reshape(cast(given, DType::INT32), {count / batch, batch});
  const Value ends = pick(bounds, 0, 0), begins = sum(bounds, {0}, false) - ends;
  return both(less(places, per_sample(ends)), greater_equal(places, per_sample(begins)));
}

// `keys` and `values` begin with `past_length` earlier ones.
Attended attend_with_padding(const OnnxNode& node, const Value& queries, const Value& keys, const Value& values,
                             const Size& past_length, const Value& padding, const Value& bias) {
  AttentionMask mask;
  const double penalty = node.real("mask_filter_value", -10000);
  if (padding) mask.add(select(unpadded_keys(padding, keys), 0, penalty));
  mask.add(bias);
  if (node.flag("unidirectional")) {
    // The last query sees every key, even where there are more keys than queries.
    const Value positions = query_positions(queries);
    mask.keep_only(either(less_equal(key_positions(keys), positions + to_value({past_length})),
                          equal(positions, to_value({queries.size(2) - 1}))));
  }
  return attend(queries, keys, values, mask, {.scale = node.real("scale", 0)});
}

// Each sample keeps `starts` entries of its past. The new ones follow, and then zeros.
Value appended_to_cache(const Value& past, const Value& fresh, const Value& starts, const Size& length) {
  const Value places = iota(length, 1, 2), step = places - reshape(starts, {-1, 1});
  const Value later = minimum(step, to_value({fresh.size(2)})) + to_value({past.size(2)});
  return make(Op::GATHER,
              {pad(concat({past, fresh}, 2), {0, 0, 0, 0}, {0, 0, 1, 0}), select(less(step, 0), places, later)},
              {{opt::axis, 2}, {opt::batch_dims, 1}});
}

Values grouped_projections(const OnnxNode& node) {
  const Dim heads = node.integer("num_heads"), groups = node.integer("kv_num_heads");
  if (node.optional_input(1))
    return {split_heads(node.input(0), heads), split_heads(node.input(1), groups), split_heads(node.input(2), groups)};
  return split(split_heads(node.input(), checked_add(heads, checked_mul(groups, 2))), 1, {heads, groups, groups});
}

}  // namespace

DEFINE_IMPORT(microsoft_Attention) {
  require(!node.flag("past_present_share_buffer") && !node.flag("do_rotary"),
          "past_present_share_buffer and do_rotary are not supported");
  node.ignore({"rotary_embedding_dim"});
  const Value weights = node.input(1), bias = node.optional_input(2), past = node.optional_input(4);
  const Integers widths = node.integers("qkv_hidden_sizes", Integers(3, weights.dim(1) / 3));
  require(widths.size() == 3 && weights.rank() == 2, "its weights are not those of three projections");
  Values parts = split(transpose(weights, {1, 0}), 0, widths);
  const Values biases = bias ? split(bias, 0, widths) : Values(3);
  for (size_t i = 0; i < 3; ++i) {
    parts[i] = split_heads(dense(node.input(), parts[i], biases[i]), node.integer("num_heads"));
    if (past && i > 0) parts[i] = concat({pick(past, 0, static_cast<Dim>(i) - 1), parts[i]}, 2);
  }
  const Attended steps = attend_with_padding(node, parts[0], parts[1], parts[2], past ? past.size(3) : 0,
                                             node.optional_input(3), node.optional_input(5));
  return {merge_heads(steps.output), node.has_output(1) ? stack({parts[1], parts[2]}, 0) : Value()};
}

DEFINE_IMPORT(microsoft_MultiHeadAttention) {
  const Value bias = node.optional_input(3), past = node.optional_input(6);
  require(node.input().rank() == 3 && node.optional_input(2), "packed queries, keys and values are not supported");
  Values parts;
  Dim begin = 0;
  for (size_t i = 0; i < 3; ++i) {
    Value x = node.input(i);
    if (x.rank() != 4) {  // keys and values that come by head have their bias already
      if (bias) x = x + slice(bias, 0, begin, begin + x.dim(2));
      begin += x.dim(2);
      x = split_heads(x, node.integer("num_heads"));
    }
    parts.push_back(past && i > 0 ? concat({node.input(5 + i), x}, 2) : x);
  }
  const Attended steps = attend_with_padding(node, parts[0], parts[1], parts[2], past ? past.size(2) : 0,
                                             node.optional_input(4), node.optional_input(5));
  require(!node.has_output(3), "its output qk is not supported");
  return {merge_heads(steps.output), parts[1], parts[2]};
}

DEFINE_IMPORT(microsoft_GroupQueryAttention) {
  require(node.integer("qk_output", 0) == 0 && !node.flag("sliding_window_cache") && node.flag("causal", true),
          "qk_output, sliding_window_cache and causal=0 are not supported");
  Values parts = grouped_projections(node);
  const Value lengths = per_sample(node.input(5)) + 1, past = node.optional_input(3);
  // A first prompt may be padded, and so longer than the sample.
  const Value starts = maximum(lengths - to_value({parts[0].size(2)}), 0),
              positions = query_positions(parts[0]) + starts;

  const Value total = reshape(cast(node.input(6), DType::INT32), {1});
  const Value cosines = node.optional_input(7), sines = node.optional_input(8);
  node.ignore({"rotary_interleaved"});
  if (node.flag("do_rotary")) {
    Value rows = squeeze(positions, {3});
    if (node.optional_input(9)) {
      // A first prompt counts up from the first of the given positions.
      const Value given = unsqueeze(cast(node.input(9), DType::INT32), {1});
      rows = select(equal(total, to_value({parts[0].size(2)})), rows + slice(given, {{0, 0, 1}, {2, 0, 1}}), given);
    }
    for (size_t i = 0; i < 2; ++i)
      parts[i] =
          rotate_pairs(parts[i], gather(cosines, rows, 0), gather(sines, rows, 0), node.flag("rotary_interleaved"));
  }

  if (past) {
    // A past that is as long as the total is a buffer with room for the new entries.
    const Size length = maximum(total, to_value({past.size(2)})).as_sizes().front();
    for (size_t i = 1; i < 3; ++i) parts[i] = appended_to_cache(node.input(2 + i), parts[i], starts, length);
  }

  AttentionMask mask;
  const Dim window = node.integer("local_window_size", -1);
  require(window != 0, "its local_window_size is 0");
  const Value places = key_positions(parts[1]);
  mask.keep_window(positions, places, window > 0 ? window - 1 : -1, 0);
  mask.keep_only(less(places, lengths));
  if (const Value bias = node.optional_input(10))
    mask.add(gather(bias, minimum(iota(parts[1].size(2)), to_value({bias.size(3) - 1})), 3));
  AttentionOptions options{
      .scale = node.real("scale", 0), .softcap = node.real("softcap", 0), .sinks = node.optional_input(11)};
  if (node.integer("smooth_softmax", 0) == 1 && !options.sinks) options.sinks = scalar(0);
  return {merge_heads(attend(parts[0], parts[1], parts[2], mask, options).output), parts[1], parts[2]};
}

}  // namespace opfit::importer
