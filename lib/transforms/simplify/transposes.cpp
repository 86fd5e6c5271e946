#include "transforms/simplify/transposes.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "ops/operators.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/unit_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Shape permuted_shape(const Shape& shape, const Integers& order) {
  Shape permuted;
  for (const int64_t axis : order) permuted.push_back(shape[axis]);
  return permuted;
}

// A TRANSPOSE that merges with one before it, and is a RESHAPE if it moves only axes of size 1.
Tensor* cheap_transpose(Builder& b, Tensor* x, Integers order) {
  require(!x->quant().is_per_channel() && has_known_rank(*x), "an operand cannot be transposed");
  if (x->rank() < std::ssize(order) && x->is_static() && x->shape().elements() == 1) return x;
  x = b.reshape(x, open_shape(x).widened(static_cast<int>(order.size())));
  if (const std::optional<Integers> earlier = transposition_of(x)) {
    for (int64_t& axis : order) axis = earlier->at(axis);
    x = x->producer()->input();
  }
  const Shape shape = open_shape(x);
  Integers moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved) && is_deducible(shape) ? b.reshape(x, permuted_shape(shape, order))
                                                              : b.transpose(x, order);
}

// The two shapes of a view, with stand-ins for the dynamic sizes that group the axes as every real size does.
std::pair<Shape, Shape> with_dynamic_lengths(const Node& view) {
  constexpr Dim prime = 2'147'483'647;
  Shape from = open_shape(view.input()), to = open_shape(view.output());
  require(from.elements() != 0 && to.elements() != 0 && ops::has_constant_parameters(view),
          "its shape is empty or computed");
  if (changes_only_unit_axes(view)) {
    for (Shape* shape : {&from, &to}) std::ranges::replace(*shape, dynamic_dim, Dim{2});
  } else if (!view.input()->is_static() || !view.output()->is_static()) {
    require(std::ranges::count(from, dynamic_dim) == 1 && std::ranges::count(to, dynamic_dim) == 1 &&
                from.elements() % to.elements() == 0,
            "it regroups dynamic axes");
    *std::ranges::find(to, dynamic_dim) = checked_mul(from.elements() / to.elements(), prime);
    std::ranges::replace(from, dynamic_dim, prime);
  }
  return {from, to};
}

// Possible if each group of axes that the RESHAPE merges or splits lay together before the TRANSPOSE too.
Outcome sink_below_reshape(const Node& node, Builder& b, const Integers& order) {
  const auto [from, to] = with_dynamic_lengths(node);
  require(from.elements() == to.elements() && node.input()->quant() == node.output()->quant(),
          "it changes more than the shape");
  Tensor* source = node.input()->producer()->input();
  const Shape stored = permuted_shape(from, sorting_order(order));
  Integers origins;  // for each axis of the result, the first axis of the source that its group has
  Dim taken = 1, given = 1, origin = -1;
  int axis = 0, previous = -1;
  for (const Dim size : to) {
    if (taken == given && size > 1) previous = -1;
    for (given *= size; taken < given; taken *= from[axis++]) {
      if (from[axis] == 1) continue;
      const int next = static_cast<int>(order[axis]);
      if (previous >= 0 && (next < previous || stored.elements(previous + 1, next) > 1)) return no_match();
      if (previous < 0) origin = next;
      previous = next;
    }
    origins.push_back(origin);
  }
  const Integers placed = sorting_order(origins);
  return b.replace(cheap_transpose(b, with_unit_axes(b, source, permuted_shape(open_shape(node.output()), placed)),
                                   sorting_order(placed)));
}

// Changes the operands and settings that go by axis to the source's axes. Gives the permutation for the result.
Integers renumber_axes(const Node& node, Builder& b, Integers order, Tensors& inputs, Settings& settings) {
  const Shape& shape = node.input(In::data)->shape();
  for (const In name : ops::find_definition(node)->axes.per_axis) {
    const Tensor* rows = node.input(name);
    const Integers values = constant_integers(rows, "the bounds");
    require(rows->rank() > 0 && rows->shape()[0] == std::ssize(order), "the bounds leave out axes");
    const Dim width = rows->shape().elements(1, rows->rank());
    Integers moved;
    for (const int64_t axis : sorting_order(order))
      std::copy_n(values.begin() + axis * width, width, std::back_inserter(moved));
    inputs[node.position(name)] = b.int32s(moved, rows->shape());
  }
  if (node.options.has(opt::axis)) settings.emplace_back(opt::axis, order[shape.axis(node.options[opt::axis])]);
  for (const auto mask : {opt::ellipsis_mask, opt::new_axis_mask, opt::shrink_axis_mask})
    require(!node.options.has(mask) || node.options[mask] == 0, mask.name, " is set");
  for (const auto mask : {opt::begin_mask, opt::end_mask}) {
    if (!node.options.has(mask)) continue;
    int64_t moved = 0;
    for (size_t i = 0; i < order.size(); ++i) moved |= (node.options[mask] >> i & 1) << order[i];
    settings.emplace_back(mask, moved);
  }
  if (const std::optional<size_t> operand = node.find_position(In::axes)) {
    Integers axes = constant_integers(node.input(*operand), "the axes");
    for (int64_t& axis : axes) axis = order[shape.axis(axis)];
    inputs[*operand] = b.int32s(axes, node.input(*operand)->shape());
    if (node.output()->rank() < shape.rank())
      std::erase_if(order, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  }
  return sorting_order(sorting_order(order));
}

std::vector<Op> transposable_operators() {
  std::vector<Op> all{Op::TRANSPOSE};
  for (const ops::Definition& definition : ops::all_definitions())
    if (definition.axes.takes_any_order || definition.aliasing == ops::Aliasing::view) all.push_back(definition.op);
  return all;
}

// Sinks one TRANSPOSE step by step, and keeps the steps up to the one after which the fewest elements were transposed.
class SinkTrial {
 public:
  SinkTrial(Rewriter& rewriter, const CleanupScope& scope) : rewriter_(rewriter), scope_(scope) {}

  bool run(const Node& seed) {
    constexpr int max_steps = 64;
    constexpr double negligible_time = 1000;  // in nanoseconds
    const Rewriter::Mark start = rewriter_.mark();
    Rewriter::Mark best = start;
    double best_change = 0;
    follow(seed, {});
    for (int steps = 0; !pending_.empty() && steps < max_steps; pending_.pop_front()) {
      if (!step(*pending_.front())) continue;
      ++steps;
      if (const double now = change();
          now < best_change &&
          !(scope_.time_of && rewriter_.editor().change_since(start.edits, scope_.time_of) > negligible_time)) {
        best_change = now;
        best = rewriter_.mark();
      }
    }
    rewriter_.roll_back(best);
    rewriter_.editor().commit();
    return best_change < 0;
  }

 private:
  struct Watched {
    const Node* transpose;
    bool is_new;
    double elements;
  };

  void follow(const Node& transpose, const std::vector<Node*>& made) {
    constexpr size_t max_readers = 16;
    if (transpose.output()->uses().size() > max_readers) return;
    for (Node* user : users_to_revisit(transpose))
      if (std::ranges::count(made, user) == 0) pending_.push_back(user);
  }

  void watch(const Node* node, bool is_new) {
    if (node != nullptr && node->op == Op::TRANSPOSE && std::ranges::count(watched_, node, &Watched::transpose) == 0)
      watched_.push_back({node, is_new, static_cast<double>(node->input()->shape().elements())});
  }

  bool step(Node& node) {
    if (node.is_detached() || !sink_transpose().concerns(node)) return false;
    watch(&node, false);
    for (const Tensor* input : node.inputs())
      if (input != nullptr) watch(input->producer(), false);
    const std::optional<Simplified> done = try_to_simplify(rewriter_, sink_transpose(), node, scope_);
    if (!done) return false;
    for (const Node* made : done->made) {
      watch(made, true);
      if (made->op == Op::TRANSPOSE) follow(*made, done->made);
    }
    return true;
  }

  double change() const {
    double sum = 0;
    for (const auto& [transpose, is_new, elements] : watched_)
      if (is_new != transpose->is_detached()) sum += is_new ? elements : -elements;
    return sum;
  }

  Rewriter& rewriter_;
  const CleanupScope& scope_;
  std::deque<Node*> pending_;
  std::vector<Watched> watched_;
};

}  // namespace

std::optional<Integers> transposition_of(const Tensor* x) {
  const Node* node = x->producer();
  if (node == nullptr || node->op != Op::TRANSPOSE || !node->input(In::permutation)->is_plain_constant())
    return std::nullopt;
  if (node->input()->quant() != x->quant() || x->quant().is_per_channel() || node->input()->rank() != x->rank())
    return std::nullopt;
  Integers order = node->input(In::permutation)->value().integers();
  for (int64_t& axis : order) axis = x->shape().axis(axis);
  const bool is_permutation =
      std::ssize(order) == x->rank() && std::unordered_set(order.begin(), order.end()).size() == order.size();
  return is_permutation ? std::optional(order) : std::nullopt;
}

Integers sorting_order(const Integers& values) {
  Integers positions(values.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, [&](int64_t i) { return values[i]; });
  return positions;
}

bool sink_transposes(Rewriter& rewriter, const CleanupScope& scope) {
  bool changed = false;
  for (const Node* node : node_list(rewriter.graph()))
    if (node->op == Op::TRANSPOSE && !node->is_detached() && node->outputs().size() == 1)
      changed |= SinkTrial(rewriter, scope).run(*node);
  return changed;
}

DEFINE_PATTERN(
    sink_transpose,
    "Moves a TRANSPOSE below elementwise operators, reshapes, slices, pads and reductions, until it cancels or shrinks",
    .ops = transposable_operators()) {
  const bool has_parameters = !ops::find_definition(node)->shape_operands.empty();
  const Tensors data = has_parameters ? Tensors{node.input(In::data)} : node.inputs();
  const int rank = std::ranges::max(data, {}, &Tensor::rank)->rank();
  std::optional<Integers> order;
  for (const Tensor* input : data)
    if (!order && input->rank() == rank) order = transposition_of(input);
  if (!order || rank > 6 || !has_known_rank(*node.output()) || node.output()->quant().is_per_channel())
    return no_match();
  if (ops::is_view(node)) return sink_below_reshape(node, b, *order);
  if (node.op == Op::TRANSPOSE) {
    const std::optional<Integers> second = transposition_of(node.output());
    return second ? b.replace(cheap_transpose(b, node.input(), *second)) : no_match();
  }

  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (std::ranges::count(data, input) > 0) input = cheap_transpose(b, input, sorting_order(*order));
  Settings settings;
  const Integers result_order = renumber_axes(node, b, *order, inputs, settings);
  Tensors results = b.remake(node, inputs, settings);
  for (Tensor*& result : results) result = cheap_transpose(b, result, result_order);
  return b.replace(results);
}

}  // namespace opfit::transforms
