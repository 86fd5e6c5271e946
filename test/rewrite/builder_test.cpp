#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"

using namespace opfit;
using opfit::test::operator_names;
using opfit::test::Sketch;

namespace {

void sum_of_square(Sketch& sketch, test::Random& /*random*/) {
  Tensor* x = sketch.input({DType::FLOAT32, {2, 3}});
  sketch.output(sketch.add(sketch.mul(x, x), x));
}

size_t live_tensors(const Graph& graph) { return std::ranges::count(graph.tensors(), false, &Tensor::is_retired); }

}  // namespace

TEST_CASE("the builder infers dynamic shapes, folds constants and sets versions") {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.reshape(sketch.input({DType::INT64, {dynamic_dim, 6}}), {dynamic_dim, 2, 3});
  Tensor* six = sketch.cast(sketch.mul(sketch.int32(2), sketch.int32(3)), DType::INT64);
  Tensor* sum = sketch.add(x, six);
  CHECK(six->value().integers() == Integers{6});
  CHECK(open_shape(sum) == Shape{dynamic_dim, 2, 3});
  CHECK(sum->producer()->version == 4);
  CHECK(operator_names(model.main()) == "RESHAPE ADD");
}

TEST_CASE("a pattern that declines, or gives the wrong type, leaves no trace") {
  const Pattern wrong_type{.ops = {Op::ADD}, .apply = [](const Node& node, Builder& b) {
                             return b.replace(b.cast(node.input(), DType::INT32));
                           }};
  test::RewriteTrial trial(1, sum_of_square);
  CHECK(trial.apply({&wrong_type}) == 0);
  CHECK(trial.reason.find("but the rewrite gives int32[2,3]") != std::string::npos);
  CHECK(operator_names(trial.after.main()) == "MUL ADD");
  CHECK(live_tensors(trial.after.main()) == 3);
}

TEST_CASE("an output keeps its name, what dies is swept, and all of it can be taken back") {
  const Pattern forward{.name = "forward", .ops = {Op::ADD}, .apply = [](const Node& node, Builder& b) {
                          return b.replace(node.input(1));
                        }};
  test::RewriteTrial trial(1, sum_of_square);
  Graph& graph = trial.after.main();
  std::vector<Rewrite> record;
  Rewriter rewriter(graph, 0, record);
  const Rewriter::Mark start = rewriter.mark();
  REQUIRE(rewriter.attempt(forward, graph.nodes().back()).outcome.applied);
  CHECK(graph.nodes().size() == 1);
  CHECK(graph.nodes().front().label() == "RESHAPE 'out0'");
  CHECK(graph.nodes().front().origin.node == 1);
  CHECK(graph.nodes().front().origin.rewrite == "forward");

  rewriter.roll_back(start);
  CHECK(record.empty());
  CHECK(operator_names(graph) == "MUL ADD");
  CHECK(live_tensors(graph) == 3);
  CHECK(trial.difference() == 0);
}
