#include <filesystem>

#include "base/files.hpp"
#include "format/model_paths.hpp"
#include "shell.hpp"
#include "support/argmax_pool.hpp"
#include "support/catch.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void add_pooling_graph(Model& model) {
  Sketch sketch(model);
  const Options options("ArgmaxPoolOptions",
                        {{opt::filter_height, 2}, {opt::filter_width, 2}, {opt::stride_h, 2}, {opt::stride_w, 2}});
  const Operation pool{
      .op = Op::CUSTOM, .options = options, .custom = encode_argmax_pool(options, DType::FLOAT32, DType::INT32)};
  sketch.output(sketch.make_all(pool, {sketch.input({DType::FLOAT32, {1, 4, 4, 1}})}, {{}, DType::INT32}));
}

// Right about the values, but takes every maximum to lie in the top left corner of its window.
const Pattern corner_guess{
    .name = "corner-guess", .custom_kind = "MaxPoolWithArgmax", .apply = [](const Node& node, Builder& b) {
      const Settings window{{opt::filter_height, 2}, {opt::filter_width, 2}, {opt::stride_h, 2}, {opt::stride_w, 2}};
      return b.replace({b.make(Op::MAX_POOL_2D, {node.input()}, window), b.int32s({0, 2, 8, 10}, {1, 2, 2, 1})});
    }};

}  // namespace

TEST_CASE("convert rewrites, verifies and writes the same bytes every time") {
  const Shell shell;
  const Finished done = shell.opfit({"convert", segnet_model, shell.path("a.circle"), "--verify"});
  CHECK(done.status == 0);
  CHECK(done.said("2 x argmax-pool-by-gather (exact)"));
  CHECK(done.said("Outputs match on 6 kinds of generated input (random, negative, ties, smooth, pixels, extremes)"));
  CHECK(shell.contents("a.circle").substr(4, 4) == "CIR0");
  CHECK(shell.opfit({"convert", "-q", segnet_model, "-", "--to", "circle"}).out == shell.contents("a.circle"));
}

TEST_CASE("a wrong rewrite fails --verify with status 4, and leaves no output") {
  const Shell shell;
  Model model;
  add_pooling_graph(model);
  const std::string input = shell.save("in.tflite", model);
  const ConvertOptions wrong{.transform = {.custom_patterns = {&corner_guess}}};

  const Finished failed = shell.opfit({"convert", input, shell.path("out.circle"), "--verify"}, wrong);
  CHECK(failed.status == 4);
  CHECK(failed.said("output 'out0': identical"));
  CHECK(failed.said("the first difference is in tensor 'out1'"));
  CHECK(failed.said("from the rewrite corner-guess"));
  CHECK(failed.said("the outputs first differ after the pass resolve-custom-ops"));
  CHECK(shell.listing() == "in.tflite");

  CHECK(shell.opfit({"convert", input, shell.save("old.circle", "earlier"), "--verify"}, wrong).status == 4);
  CHECK(shell.contents("old.circle") == "earlier");
  CHECK(shell.opfit({"convert", input, shell.path("out.circle"), "--verify"}).status == 0);
}

TEST_CASE("custom operators are rewritten in every subgraph, with shapes that are missing too") {
  const Shell shell;
  Model model;
  add_pooling_graph(model);
  add_pooling_graph(model);
  for (Tensor* output : model.subgraphs[1].outputs()) output->type.shape = {};
  REQUIRE(shell.opfit({"convert", shell.save("in.tflite", model), shell.path("out.TFLITE")}).status == 0);
  const Model converted = load_model(shell.path("out.TFLITE"));
  CHECK(operator_names(converted.main()).find("ARG_MAX") != std::string::npos);
  CHECK(operator_names(converted.subgraphs[1]) == operator_names(converted.main()));
}

TEST_CASE("malformed options are an error that names the file, the node and the field") {
  const Shell shell;
  Model model;
  add_pooling_graph(model);
  Node& node = model.main().nodes().front();
  node.custom = encode_argmax_pool(node.options.with({{opt::stride_h, 0}}), DType::FLOAT32, DType::INT32);
  const Finished failed = shell.opfit({"convert", shell.save("in.tflite", model), shell.path("out.circle")});
  CHECK(failed.status == 1);
  CHECK(failed.said("in.tflite: MaxPoolWithArgmax 'out0': "));
  CHECK(failed.said("strides"));
  CHECK(shell.listing() == "in.tflite");
}

TEST_CASE("bad usage has status 2 and bad input status 1") {
  const Shell shell;
  CHECK(shell.opfit({}).status == 2);
  CHECK(shell.opfit({"convert", segnet_model}).status == 2);
  CHECK(shell.opfit({"convert", segnet_model, shell.path("out.bin")}).status == 2);
  CHECK(shell.opfit({"run", segnet_model, "--isa", "mmx"}).status == 2);
  CHECK(shell.opfit({"convert", shell.path("absent.tflite"), shell.path("out.circle")}).status == 1);
  CHECK(shell.opfit({"convert", "--help"}).status == 0);
  CHECK(shell.listing().empty());
}

TEST_CASE("a model may be converted in place, through a link, or into /dev/null") {
  const Shell shell;
  const std::string expected = shell.opfit({"convert", "-q", segnet_model, "-", "--to", "tflite"}).out;
  const std::string model = shell.save("m.tflite", read_file(segnet_model).text());
  std::filesystem::create_symlink("m.tflite", shell.path("link.tflite"));
  CHECK(shell.opfit({"convert", model, shell.path("link.tflite"), "--verify"}).status == 0);
  CHECK(std::filesystem::is_symlink(shell.path("link.tflite")));
  CHECK(shell.contents("m.tflite") == expected);
  CHECK(shell.opfit({"convert", model, model, "--verify"}).status == 0);
  CHECK(shell.contents("m.tflite") == expected);
  CHECK(shell.opfit({"convert", model, "/dev/null", "--to", "circle", "--verify"}).status == 0);
  CHECK(std::filesystem::is_character_file("/dev/null"));
}

TEST_CASE("a full disk under the output or the report is an error that changes no model") {
  const Shell shell;
  const Finished no_report =
      shell.opfit({"convert", segnet_model, shell.save("old.circle", "earlier"), "--report", "/dev/full"});
  CHECK(no_report.status == 1);
  CHECK(no_report.err == "opfit: error: cannot write '/dev/full': No space left on device\n");
  CHECK(shell.contents("old.circle") == "earlier");

  CHECK(
      shell.opfit({"convert", segnet_model, "/dev/full", "--to", "circle", "--report", shell.path("r.json")}).status ==
      1);
  CHECK(shell.contents("r.json").find("No space left on device") != std::string::npos);
}

TEST_CASE("--optimize simplifies, as do the flags of circle2circle that it covers; the others are refused") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {2, 3}});
  Tensor* swapped = sketch.make(Op::TRANSPOSE, {x, sketch.int32s({1, 0})});
  sketch.output(sketch.make(Op::TRANSPOSE, {sketch.make(Op::NEG, {swapped}), sketch.int32s({1, 0})}));
  const std::string source = shell.save("in.tflite", model);

  for (const char* flag : {"--optimize", "--remove_redundant_transpose"}) {
    CHECK(shell.opfit({"convert", source, shell.path("out.circle"), flag}).status == 0);
    CHECK(load_model(shell.path("out.circle")).main().nodes().size() == 1);
  }
  const Finished refused = shell.opfit({"convert", source, shell.path("none.circle"), "--fuse_instnorm"});
  CHECK(refused.status == 2);
  CHECK(refused.said("opfit lacks circle2circle's --fuse_instnorm"));
  CHECK(!std::filesystem::exists(shell.path("none.circle")));
}
