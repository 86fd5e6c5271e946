// The peer tests run these files in ONNX Runtime.
#include "format/onnx/onnx.hpp"

#include "driver/onnx_output.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("--verify says what it checked of an ONNX output") {
  const Shell shell;
  const Finished done = shell.opfit({"convert", segnet_model, shell.path("out.ONNX"), "--verify"});
  CHECK(done.said("Outputs match"));
  CHECK(done.said("the ONNX file was read back"));
  CHECK(shell.opfit({"convert", segnet_model, shell.path("first.onnx"), "--channels-first", "--verify"})
            .said("a new layout"));
  CHECK(shell.opfit({"verify", segnet_model, shell.path("first.onnx")}).status == 0);
  CHECK(shell.contents("out.ONNX").find("Identity_1") != std::string::npos);
  CHECK(shell.opfit({"convert", segnet_model, shell.path("out.onnx"), "--target", "mlu370", "--strict"}).status == 0);
  CHECK(shell.opfit({"convert", segnet_model, shell.path("out.onnx"), "--opset", "10"}).status == 2);
  CHECK(shell.opfit({"convert", segnet_model, shell.path("out.onnx"), "--target", "qnn", "--opset", "20"})
            .said("--opset cannot be lower"));
  CHECK(shell.opfit({"convert", segnet_model, shell.path("out.tflite"), "--channels-first"}).status == 2);
}

TEST_CASE("an operator without a mapping is named, and nothing is written") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::INT32, {4}});
  sketch.output(sketch.make(Op::BITWISE_XOR, {x, sketch.input(x->type)}));
  const Finished done = shell.opfit({"convert", shell.save("in.tflite", model), shell.path("out.onnx")});
  CHECK(done.status == 1);
  CHECK(done.said("BITWISE_XOR 'out0' cannot be written as ONNX: it has no mapping"));
  CHECK(shell.listing() == "in.tflite");
}

TEST_CASE("the opset rises for a model that needs it, unless one was given") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  sketch.output(sketch.make(Op::SCATTER_ND, {sketch.input({DType::INT32, {5000, 1}}),
                                             sketch.input({DType::FLOAT32, {5000}}), sketch.int32s({90000})}));
  const std::string in = shell.save("in.tflite", model);
  CHECK(shell.opfit({"convert", in, shell.path("out.onnx")}).said("the model needs opset 16"));
  CHECK(shell.opfit({"convert", in, shell.path("out.onnx"), "--opset", "13"}).said("needs opset 16"));
}

TEST_CASE("weights that go in a file of their own appear with the model, or not at all") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  sketch.output(sketch.add(sketch.input({DType::FLOAT32, {1024}}), sketch.floats(std::vector<float>(1024, 1), {1024})));
  const onnx::Files files = onnx::serialize(model, {}, "out.onnx.data", 1000);
  OnnxFiles blocked(shell.path("out.onnx"), files);
  shell.save("out.onnx/folder in the way", "");
  CHECK_THROWS_AS(blocked.commit(), Error);
  CHECK(shell.listing() == "out.onnx/folder in the way");
  OnnxFiles(shell.path("free.onnx"), files).commit();
  CHECK(shell.contents("free.onnx.data").size() == 4096);
  CHECK(shell.contents("free.onnx").find("out.onnx.data") != std::string::npos);
}
