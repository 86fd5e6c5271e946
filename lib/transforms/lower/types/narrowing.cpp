#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/inference.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/lower/types/value_range.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// These operators produce indices, bools or input values, so their results fit int32 if their inputs do.
constexpr ops::Traits keeps_width = ops::moves_values | ops::selects_extreme | ops::compares_values;

// These may overflow.
constexpr std::array overflowing_operators{Op::ADD, Op::SUB, Op::MUL, Op::NEG, Op::SUM, Op::FLOOR_DIV, Op::FLOOR_MOD};

bool is_wide(const Tensor* x) { return x != nullptr && x->dtype() == DType::INT64; }

bool can_overflow(Op op) { return std::ranges::count(overflowing_operators, op) > 0; }

// Recomputes int64 values in int32. Throws if a value cannot be proved to fit.
class Narrower {
 public:
  explicit Narrower(Builder& b) : b_(b) {}

  // The node's results, with int32 for int64.
  const Tensors& results_of(const Node& node) {
    if (const auto known = done_.find(&node); known != done_.end()) return known->second;
    require(--nodes_left_ >= 0, "the int64 values pass through too many operators");
    ops::check_node(node);
    Tensors inputs;
    for (Tensor* input : node.inputs()) inputs.push_back(is_wide(input) ? narrow(input) : input);
    return done_[&node] = node.op == Op::CAST ? Tensors{recast(node, inputs.at(0))} : remake(node, inputs);
  }

 private:
  Tensor* narrow(Tensor* x) {
    if (x->is_plain_constant()) return b_.int32s(x->value().integers(), x->shape());
    const Node* producer = x->producer();
    if (producer == nullptr || !narrow_int64().concerns(*producer)) fail(in_quotes(x->name), " may not fit int32");
    return results_of(*producer).at(std::ranges::find(producer->outputs(), x) - producer->outputs().begin());
  }

  Tensor* recast(const Node& node, Tensor* x) {
    if (!is_wide(node.output())) return b_.cast(x, node.output()->dtype());
    Tensor* narrowed = b_.cast(x, DType::INT32);
    const bool is_small_float = x->dtype() == DType::FLOAT32 && narrowed->producer() != nullptr &&
                                true_range(*narrowed->producer()).value_or(ValueRange{0, INT32_MAX}).max < INT32_MAX;
    const bool fits = x->dtype() == DType::BOOL || x->dtype() == DType::INT32 || is_small_float ||
                      (is_integer(x->dtype()) && bit_width(x->dtype()) < 32);
    require(fits, "a CAST from ", x->dtype(), " may not fit int32");
    return narrowed;
  }

  Tensors remake(const Node& node, const Tensors& inputs) {
    Operation operation = node;
    if (operation.options.has(opt::output_type)) operation.options.set({opt::output_type, DType::INT32});
    std::vector<Result> results;
    for (const Tensor* output : node.outputs())
      results.push_back(is_wide(output) ? DType::INT32 : Result::like(output));
    const bool needs_proof = can_overflow(node.op) && is_wide(node.output());
    // Arithmetic on constants alone would be folded, overflow and all, before its range is known.
    require(!needs_proof || !std::ranges::all_of(inputs, &Tensor::is_constant), node.label(), " is constant");
    Tensors outputs = b_.make_all(std::move(operation), inputs, results);
    if (needs_proof) {
      const std::optional<ValueRange> range = true_range(*outputs.front()->producer());
      if (!range || !fits_int32(*range)) fail(node.label(), " may overflow int32");
    }
    return outputs;
  }

  Builder& b_;
  std::unordered_map<const Node*, Tensors> done_;
  int nodes_left_ = 64;
};

std::vector<Op> narrowed_operators() {
  std::vector<Op> all = ops::operators_with(keeps_width);
  all.push_back(Op::CAST);
  all.insert(all.end(), overflowing_operators.begin(), overflowing_operators.end());
  return all;
}

}  // namespace

// ARG_MAX(x) as int64          ->  CAST(ARG_MAX(x) as int32)
// GATHER(table, CAST(int32s))  ->  GATHER(table, int32s)
// RESHAPE(CAST(int32s))        ->  CAST(RESHAPE(int32s))
DEFINE_PATTERN(narrow_int64,
               "Narrows int64 indices, constants and values computed from them to int32 where they provably fit, "
               "moving the CAST to int64 towards the output",
               .ops = narrowed_operators()) {
  const bool reads_wide = std::ranges::any_of(node.inputs(), is_wide);
  const bool finds_wide = is_arg_min_max(node) && is_wide(node.output());
  const auto is_fixed = [](const Tensor* input) { return input == nullptr || input->is_constant(); };
  if ((!reads_wide && !finds_wide) || std::ranges::all_of(node.inputs(), is_fixed)) return no_match();
  Tensors results = Narrower(b).results_of(node);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.cast(results[i], node.output(i)->dtype());
  return b.replace(results);
}

}  // namespace opfit::transforms
