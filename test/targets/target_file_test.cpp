#include "support/catch.hpp"
#include "support/generated_docs.hpp"
#include "support/message.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

TargetTrial trial_for_file(const std::string& text, const RewriteTrial::Build& build) {
  return {"", 1, build, {.target = std::make_shared<targets::Target>(targets::parse_target(text, "board.toml"))}};
}

std::string error_in_file(const std::string& text) {
  return message_of([&] { targets::parse_target(text, "board.toml"); });
}

// A channel shuffle of rank 5 with a HARD_SWISH inside.
void shuffle_with_hard_swish(Sketch& s, Random& /*random*/) {
  Tensor* groups = s.reshape(s.input({DType::FLOAT32, {1, 3, 3, 6}}), {1, 3, 3, 2, 3});
  s.output(s.reshape(s.transpose(s.make(Op::HARD_SWISH, {groups}), {0, 1, 2, 4, 3}), {1, 3, 3, 6}));
}

void strided_convolution(Sketch& s, Random& r) {
  const Tensors inputs{s.input({DType::FLOAT32, {1, 8, 8, 2}}), s.input({DType::FLOAT32, {2, 1, 1, 2}}),
                       s.constant(r.array({DType::FLOAT32, {2}}))};
  s.output(s.make(Op::CONV_2D, inputs,
                  {{opt::stride_h, 1}, {opt::stride_w, 4}, {opt::fused_activation_function, Activation::RELU}}));
}

}  // namespace

TEST_CASE("a file that extends a target narrows it, however the file was saved") {
  const std::string plain = "format = 1\nextends = \"xnnpack\"\nmax_rank = 4\nwithout = [\"HARD_SWISH\"]\n";
  const std::string windows =
      "\xef\xbb\xbf"
      "format = 1\r\nextends = 'xnnpack'\r\nmax_rank = 4\r\nwithout = ['Hard_Swish']";
  for (const std::string& text : {plain, windows}) {
    TargetTrial trial = trial_for_file(text, shuffle_with_hard_swish);
    CHECK(trial.options.target->name == "board");
    CHECK(trial.broken_rules() == "operator rank");
    CHECK(trial.leftovers().empty());
    for (const Node& node : trial.after.main().nodes())
      CHECK((node.op != Op::HARD_SWISH && node.output()->rank() <= 4));
    CHECK(trial.difference() <= 1e-5);
  }
}

TEST_CASE("each constraint of a target file is checked") {
  const std::map<std::string, std::string> broken_by{{"types = ['INT8']", "data-type"},
                                                     {"not_types = 'float32'", "data-type"},
                                                     {"result_types = ['int8']", "result-type"},
                                                     {"not_tensor_types = ['float32']", "tensor-type"},
                                                     {"max_rank = 3", "rank"},
                                                     {"rank = 3", "input-rank"},
                                                     {"result_rank = { min = 5 }", "result-rank"},
                                                     {"inputs = { max = 2 }", "input-count"},
                                                     {"outputs = 2", "output-count"},
                                                     {"stride = { max = 3 }", "stride"},
                                                     {"stride = { max = 4 }, dilation = 1", ""},
                                                     {"constant = ['filter', 'bias']", "constant-operands"},
                                                     {"constant = ['bias'], per_channel = false", ""},
                                                     {"activations = ['relu6']", "fused-activation"},
                                                     {"options = { stride_h = 2 }", "options"}};
  for (const auto& [constraint, rule] : broken_by) {
    CAPTURE(constraint);
    CHECK(trial_for_file("format = 1\n[operators]\nconv_2d = { " + constraint + " }", strided_convolution)
              .broken_rules() == rule);
  }
}

TEST_CASE("a file can drop a rule, add an operator, and forbid a lowering") {
  const std::string base = "format = 1\nextends = 'xnnpack'\n";
  const auto split_and_sum = [](Sketch& s, Random&) {
    Tensor* sums = s.make(Op::CUMSUM, {s.input({DType::FLOAT32, {12}}), s.int32(0)});
    s.output(s.make_all(Op::SPLIT, {s.int32(0), sums}, {{opt::num_splits, 6}}, std::vector<Result>(6)));
  };
  CHECK(trial_for_file(base, split_and_sum).broken_rules() == "operator split-outputs");
  CHECK(trial_for_file(base + "without_rules = ['split-outputs']\n[operators]\nCUMSUM = {}", split_and_sum)
            .broken_rules()
            .empty());
  CHECK(trial_for_file(base + "lowerings.forbid = ['split-as-tree']", split_and_sum).used("split-as-slices"));
  CHECK(trial_for_file(base + "lowerings.prefer = ['split-as-slices']", split_and_sum).used("split-as-slices"));
  CHECK(trial_for_file("format = 1\nwithout = ['SPLIT']", split_and_sum).used("split-as-slices"));
}

TEST_CASE("a mistake in a target file gets the line and the nearest valid name") {
  CHECK(error_in_file("format = 1\n\nmax_rnak = 4") ==
        "board.toml:3: unknown key 'max_rnak'; did you mean 'max_rank'?");
  CHECK(error_in_file("format = 1\nwithout = [\n'ADD',\n'conv2d']") ==
        "board.toml:4: unknown operator 'conv2d'; did you mean 'CONV_2D'?");
  CHECK(error_in_file("format = 1\n[operators]\nADD = { types = ['flaot32'] }") ==
        "board.toml:3: unknown type 'flaot32'; did you mean 'float32'?");
  CHECK(error_in_file("format = 1\nextends = 'timvx'") ==
        "board.toml:2: unknown target 'timvx'; did you mean 'tim-vx'?");
  CHECK(error_in_file("format = 1\n[operators]\nADD = { stride = 1 }") == "board.toml:3: ADD has no stride");
  CHECK(error_in_file("format = 1\nmax_rank = '4'").starts_with("board.toml:2: expected a whole number"));
  CHECK(error_in_file("format = 2\nnew_key = 1") == "board.toml:1: format 2 is unknown; this opfit reads format 1");
  CHECK(error_in_file("extends = 'mlu'") == "board.toml:1: the file needs the line: format = 1");
  CHECK(error_in_file("format = 1\nname = ").starts_with("board.toml:2: "));
  CHECK(error_in_file(std::string("\xff\xfe"
                                  "f\0",
                                  4))
            .ends_with("save it as UTF-8"));
}

TEST_CASE("a built-in target's file, once printed, is the same target") {
  for (const std::string& name : targets::builtin_target_names()) {
    const auto builtin = targets::find_target(name);
    CHECK(builtin->name == name);
    CHECK(manual_of(targets::parse_target(builtin->source, "copy.toml")) == manual_of(*builtin));
  }
}

TEST_CASE("a damaged target file is read or refused with its name") {
  const std::string good = targets::find_target("tim-vx")->source;
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::string text = good;
    text.replace(random.between(0, std::ssize(text) - 1), random.between(0, 3),
                 random.pick({"", "\"", "-1", "[", "\n", "x"}));
    const std::string message = error_in_file(text);
    CAPTURE(trial, message);
    CHECK((message == "(none)" || message.starts_with("board.toml:")));
  }
}

TEST_CASE("the table of lowerings in the docs is current", "[docs]") {
  check_generated("docs/lowerings.md", "lowerings", table_of(transforms::lowering_patterns()));
}
