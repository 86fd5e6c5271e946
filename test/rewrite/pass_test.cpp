#include "rewrite/pass.hpp"

#include "support/catch.hpp"
#include "support/message.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

const Pattern rounded_negation{.name = "rounded-negation",
                               .exactness = Exactness::within_rounding,
                               .ops = {Op::NEG},
                               .apply = [](const Node& node, Builder& b) {
                                 return b.replace(b.mul(b.mul(node.input(), b.scalar(-3)), b.scalar(1.0F / 3)));
                               }};

const Pass negation_pass{"negate", [](PassContext& context) {
                           context.rewriter(0).attempt(rounded_negation, context.model.main().nodes().front());
                         }};

void add_negation(Model& model) {
  Sketch sketch(model);
  sketch.output(sketch.make(Op::NEG, {sketch.input({DType::FLOAT32, {4}})}));
}

}  // namespace

TEST_CASE("a pass is logged with its rewrites, and --exact holds for every pass") {
  const bool exact = GENERATE(false, true);
  Model model;
  add_negation(model);
  PassContext context(model, {exact ? Exactness::finite_inputs : Exactness::within_rounding});
  run_pass(negation_pass, context);
  CHECK(operator_names(model.main()) == (exact ? "NEG" : "MUL MUL"));
  CHECK(context.log.passes.at(0).rewrites == (exact ? 0 : 1));
  CHECK(context.log.passes.at(0).operators == (exact ? 1 : 2));
  if (!exact) CHECK(context.log.rewrites.at(0).pass == "negate");
}

TEST_CASE("a pass that breaks the graph is named") {
  Model model;
  add_negation(model);
  PassContext context(model, {});
  context.checks_invariants = true;
  const Pass careless{"careless", [](PassContext& own) { Graph::set_retired(own.model.main().inputs()[0], true); }};
  CHECK(message_of([&] { run_pass(careless, context); }).starts_with("the pass careless broke the graph: "));
}

TEST_CASE("a pattern declines on an error of the model, but a programmer's error is thrown on") {
  Model model;
  add_negation(model);
  PassContext context(model, {});
  const auto attempt = [&](decltype(Pattern::apply) apply) {
    const Pattern pattern{.name = "faulty", .ops = {Op::NEG}, .apply = apply};
    return context.rewriter(0).attempt(pattern, model.main().nodes().front()).outcome;
  };
  CHECK(attempt([](const Node&, Builder&) -> Outcome { fail("it is damaged"); }).reason == "it is damaged");
  CHECK_THROWS_AS(attempt([](const Node& node, Builder& b) { return b.replace(node.input(In::bias)); }),
                  std::logic_error);

  const auto needs_sizes = [](const Node&, Builder&) -> Outcome { throw DynamicShapeError("it is dynamic"); };
  CHECK(attempt(needs_sizes).reason == "it is dynamic");
  model.main().inputs()[0]->set_signature({dynamic_dim});
  CHECK(attempt(needs_sizes).reason == "it is dynamic; fix the inputs' shapes with --input-shape");
}
