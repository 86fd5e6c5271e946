#include "support/catch.hpp"
#include "support/generated_docs.hpp"
#include "support/target_trial.hpp"
#include "targets/rules.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

const Pattern toy_subtraction{.name = "sub-as-add", .ops = {Op::SUB}, .apply = [](const Node& node, Builder& b) {
                                return b.replace(b.add(node.input(0), b.make(Op::NEG, {node.input(1)})));
                              }};
const Pattern toy_negation{
    .name = "neg-as-mul",
    .exactness = Exactness::within_rounding,
    .ops = {Op::NEG},
    .apply = [](const Node& node, Builder& b) { return b.replace(b.mul(node.input(), b.scalar(-1))); }};
const Pattern toy_circle{.name = "abs-as-abs", .ops = {Op::ABS}, .apply = [](const Node& node, Builder& b) {
                           return b.replace(b.make(Op::ABS, {node.input()}));
                         }};

std::shared_ptr<const targets::Target> toy_target(std::vector<Op> operators) {
  targets::Target toy = targets::parse_target("format = 1\nmax_rank = 2\nchecks = ['static-shape']", "toy.toml");
  toy.operators = std::move(operators);
  toy.preferred = {&toy_subtraction, &toy_negation, &toy_circle};
  toy.forbidden = transforms::lowering_patterns();
  toy.backend.call = [](const Node& node) { return node.op_name(); };
  return std::make_shared<targets::Target>(std::move(toy));
}

// (x + x - x) + x, and on the side a second output that needs nothing from the host.
void toy_graph(Sketch& sketch, Random& /*random*/) {
  Tensor* x = sketch.input({DType::FLOAT32, {2, 3}});
  sketch.output({sketch.add(sketch.make(Op::SUB, {sketch.add(x, x), x}), x), sketch.add(x, sketch.scalar(1))});
}

}  // namespace

TEST_CASE("lowerings chain until every piece fits") {
  const auto toy = toy_target({Op::ADD, Op::MUL});
  TargetTrial trial("", 1, toy_graph, {.target = toy});
  CHECK(trial.calls() == "ADD; MUL; ADD; ADD; ADD");
  CHECK(trial.done.before->partitions == 2);
  CHECK(trial.done.after->partitions == 1);
  CHECK(trial.done.after->nodes[1].origin.node == 1);
  CHECK(trial.difference() == 0);
  CHECK(trial.is_settled());
}

TEST_CASE("a lowering whose pieces do not fit is not applied, and the obstacle is told") {
  const auto toy = toy_target({Op::ADD});
  const TargetTrial trial("", 1, toy_graph, {.target = toy});
  CHECK(operator_names(trial.after.main()) == operator_names(trial.before.main()));
  CHECK(trial.done.rewrites.empty());
  CHECK(trial.leftovers().find("sub-as-add would need NEG, which toy does not support") != std::string::npos);
}

TEST_CASE("--exact rules out a chain with one inexact link") {
  const auto toy = toy_target({Op::ADD, Op::MUL});
  const TargetTrial trial("", 1, toy_graph, {.target = toy, .exact = true});
  CHECK(trial.done.rewrites.empty());
  CHECK(trial.leftovers().find("within rounding, which --exact rules out") != std::string::npos);
}

TEST_CASE("a lowering that leads to itself ends, and every broken rule is listed") {
  const auto toy = toy_target({Op::ABS});
  const auto build = [](Sketch& sketch, Random&) {
    sketch.output(sketch.make(Op::ABS, {sketch.input({DType::FLOAT32, {dynamic_dim, 2, 2}})}));
  };
  const TargetTrial trial("", 1, build, {.target = toy});
  CHECK(trial.done.rewrites.empty());
  CHECK(trial.broken_rules() == "rank static-shape");
}

TEST_CASE("a final index CAST may stay on the host, unless --io-int32 does away with it") {
  const auto toy = toy_target({Op::ARG_MAX});
  const auto build = [](Sketch& sketch, Random&) {
    sketch.output(sketch.cast(sketch.arg_max(sketch.input({DType::FLOAT32, {2, 3}}), 1), DType::INT64));
  };
  const TargetTrial kept("", 1, build, {.target = toy});
  CHECK(kept.done.after->fits());
  CHECK(kept.done.after->count(targets::Placement::boundary) == 1);

  const TargetTrial narrowed("", 1, build, {.target = toy, .io_int32 = true});
  CHECK(narrowed.after.main().outputs()[0]->dtype() == DType::INT32);
  CHECK(narrowed.after.main().outputs()[0]->name == "out0");
  CHECK(operator_names(narrowed.after.main()) == "ARG_MAX");
}

TEST_CASE("each target's page in the docs is current", "[docs]") {
  for (const std::string& name : targets::builtin_target_names())
    check_generated(cat("docs/targets/", name, ".md"), "rules", manual_of(*targets::find_target(name)));
}

TEST_CASE("a node that would stop the model is replaced even by nodes for the CPU, or the summary says so") {
  const auto dense_of_rank_7 = [](Sketch& s, Random& r) {
    const Tensors inputs{s.input({DType::FLOAT32, {1, 1, 1, 1, 1, 2, 3}}),
                         s.constant(r.array({DType::FLOAT32, {4, 3}})), nullptr};
    s.output(s.make(Op::FULLY_CONNECTED, inputs, {{opt::keep_num_dims, true}}));
  };
  TargetTrial trial("xnnpack", 1, dense_of_rank_7);
  CHECK(cat(*trial.done.before)
            .ends_with("XNNPACK claims a FULLY_CONNECTED that it then fails on, so the model will not load"));
  CHECK(trial.done.after->worst_failure() == nullptr);
  CHECK(operator_names(trial.after.main()) == "RESHAPE FULLY_CONNECTED RESHAPE");
  CHECK(trial.difference() == 0);
}
