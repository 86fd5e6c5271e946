#include "transforms/simplify/cleanup.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

std::vector<Rewrite> cleaned(Model& model, const transforms::CleanupScope& scope = {.whole_graph = true}) {
  std::vector<Rewrite> record;
  Rewriter rewriter(model.main(), 0, record);
  transforms::clean_up(rewriter, scope);
  return record;
}

Integers shuffled(Random& random, Integers values) {
  for (size_t i = 1; i < values.size(); ++i) std::swap(values[i], values[random.between(0, i)]);
  return values;
}

// Made through make(), which unlike the builder's shorthands keeps an operator that changes nothing.
Tensor* random_move(Sketch& sketch, Random& random, Tensor* x) {
  Integers axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  const Integers zeros(x->rank(), 0);
  switch (random.between(0, 7)) {
    case 0:
      return sketch.make(Op::RESHAPE, {x, sketch.int32s(shuffled(random, x->shape()))});
    case 1:
      return x->rank() < 5 ? sketch.make(Op::EXPAND_DIMS, {x, sketch.int32(random.between(0, x->rank()))}) : x;
    case 2:
    case 3:
      return sketch.make(Op::TRANSPOSE, {x, sketch.int32s(shuffled(random, axes))});
    case 4:
    case 5:
      return sketch.make(Op::CAST, {x}, {},
                         random.pick({DType::FLOAT32, DType::INT8, DType::UINT8, DType::INT32, DType::INT64}));
    case 6:
      return sketch.make(
          Op::STRIDED_SLICE,
          {x, sketch.int32s(zeros), sketch.int32s(zeros), sketch.int32s(Integers(x->rank(), random.pick({1, -1})))},
          {{opt::begin_mask, 31}, {opt::end_mask, 31}});
    default:
      return sketch.make(Op::PAD,
                         {x, sketch.int32s(Integers(2 * x->rank(), random.pick({0, 0, 0, 1})), {x->rank(), 2})});
  }
}

void random_moves(Sketch& sketch, Random& random) {
  Tensors pool{sketch.input({DType::FLOAT32, random.shape(random.between(1, 3), 3)})};
  for (int i = 0; i < 12; ++i) pool.push_back(random_move(sketch, random, pool[random.between(std::max(0, i - 2), i)]));
  sketch.output({pool[random.between(0, 12)], pool[11], pool[12]});
}

}  // namespace

TEST_CASE("cleaning up keeps the results, never adds operators, and is done in one go") {
  std::set<std::string_view> seen;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, random_moves);
    trial.rewrites = cleaned(trial.after);
    for (const Rewrite& rewrite : trial.rewrites) seen.insert(rewrite.pattern->name);
    CAPTURE(seed, operator_names(trial.before.main()), operator_names(trial.after.main()));
    CHECK(trial.difference() == 0);
    CHECK(trial.after.main().nodes().size() <= trial.before.main().nodes().size());
    CHECK(cleaned(trial.after).empty());
  }
  CHECK(seen == std::set<std::string_view>{"common-subexpression", "merge-casts", "merge-reshapes", "merge-transposes",
                                           "remove-no-op", "transpose-as-reshape"});
}

TEST_CASE("constants are folded unless they would grow much") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Dim side = 0;
    RewriteTrial trial(seed, [&](Sketch& sketch, Random& random) {
      side = random.pick({random.between(1, 60), random.between(70, 100)});
      Tensor* column = sketch.input({DType::FLOAT32, {side, 1}});
      Tensor* row = sketch.input({DType::FLOAT32, {1, side}});
      Tensor* table = sketch.mul(column, row);
      sketch.output(sketch.add(table, column));
      Graph::set_input(table->producer(), 0, sketch.constant(random.array(column->type)));
      Graph::set_input(table->producer(), 1, sketch.constant(random.array(row->type)));
    });
    trial.rewrites = cleaned(trial.after);
    CHECK(operator_names(trial.after.main()) == (side <= 60 ? "ADD" : "MUL ADD"));
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("cleaning up drops dead nodes and shares equal constants, but only within its scope") {
  const auto build = [](Sketch& sketch, Random&) {
    Tensor* x = sketch.input({DType::FLOAT32, {2, 3}});
    sketch.mul(x, sketch.scalar(5));
    sketch.output(
        sketch.mul(sketch.add(sketch.reshape(sketch.reshape(x, {6}), {3, 2}), sketch.scalar(2)), sketch.scalar(2)));
  };
  RewriteTrial trial(1, build);
  cleaned(trial.after, {});
  CHECK(operator_names(trial.after.main()) == "MUL RESHAPE RESHAPE ADD MUL");

  cleaned(trial.after,
          {.whole_graph = true, .is_acceptable = [](const Node& node) { return node.origin.rewrite.empty(); }});
  CHECK(operator_names(trial.after.main()) == "RESHAPE RESHAPE ADD MUL");

  cleaned(trial.after);
  CHECK(operator_names(trial.after.main()) == "RESHAPE ADD MUL");
  CHECK(std::ranges::count(trial.after.main().tensors(), false, &Tensor::is_retired) == 6);
  CHECK(trial.difference() == 0);
}

TEST_CASE("two equal chains of any length become one") {
  Model model;
  Sketch sketch(model);
  Tensors ends(2, sketch.input({DType::FLOAT32, {3}}));
  for (Tensor*& end : ends)
    for (int i = 0; i < 40; ++i) end = sketch.make(Op::TANH, {end});
  sketch.output(sketch.add(ends[0], ends[1]));
  cleaned(model);
  CHECK(model.main().nodes().size() == 41);
}

TEST_CASE("a constant that is concatenated with itself again and again stops being folded") {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.floats({1}, {1});
  for (int i = 0; i < 24; ++i) x = sketch.concatenate({x, x}, 0);
  CHECK(model.main().nodes().size() == 11);
  CHECK(model.main().nodes().front().input()->data.size() == 32 << 10);
}
