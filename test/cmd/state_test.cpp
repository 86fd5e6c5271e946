// --state, judged by running the written file as an application would.
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "ir/entry_point.hpp"
#include "runtime/interpreter.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

std::string save_summing_model(const Shell& shell, float start) {
  Model model;
  Sketch sketch(model);
  sketch.output(sketch.make(Op::NEG, {running_sum(model, sketch, sketch.input({DType::FLOAT32, {1}}), start)}));
  add_signature(model, sketch, "serving_default");
  return shell.save("in.tflite", model);
}

std::string save_lstm_model(const Shell& shell, Dim steps) {
  Model model;
  Sketch sketch(model);
  Random random(1);
  sketch.output(lstm_layer(sketch, random, sketch.input({DType::FLOAT32, {1, steps, 4}}), 8));
  return shell.save("in.tflite", model);
}

// The first output's last value in each run on ones. Further outputs are fed back to further inputs, from `start`.
std::vector<double> series_of(const std::string& path, size_t runs, float start = 0) {
  const Model model = load_model(path);
  runtime::Interpreter interpreter(model);
  std::vector<Array> inputs;
  for (const Tensor* input : model.main().inputs())
    inputs.push_back(
        Array::of(input->shape(), std::vector<float>(input->shape().elements(), inputs.empty() ? 1 : start)));
  std::vector<double> series;
  while (series.size() < runs) {
    const std::vector<Array> outputs = interpreter.run(inputs);
    series.push_back(outputs[0].reals().back());
    std::ranges::copy(std::span(outputs).subspan(1), inputs.begin() + 1);
  }
  return series;
}

}  // namespace

TEST_CASE("a resource variable is kept, becomes ports, or starts afresh") {
  const Shell shell;
  const std::string in = save_summing_model(shell, 8), out = shell.path("out.tflite");
  const std::vector<double> series{-5, -3.5, -2.75};
  REQUIRE(shell.opfit({"convert", in, out, "--target", "xnnpack", "--verify"}).status == 0);
  CHECK(series_of(out, 3) == series);

  const Finished ports = shell.opfit({"convert", in, out, "--state", "ports", "--verify"});
  CHECK(ports.said(
      "feed output 'sum_out' to input 'sum_in', which starts at the bytes of the metadata entry 'sum_in.initial'"));
  CHECK(series_of(out, 3, 8) == series);
  const Model model = load_model(out);
  CHECK((!has_state(model) && model.subgraphs.size() == 1 && model.signatures[0].outputs.at(1).name == "sum_out"));

  REQUIRE(shell.opfit({"convert", in, out, "--state", "reset", "--verify"}).status == 0);
  CHECK(series_of(out, 3) == std::vector<double>{-5, -5, -5});
  CHECK(shell.opfit({"verify", in, out, "--exact"}).status == 4);
}

TEST_CASE("a variable tensor that an operator writes becomes ports") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor *x = sketch.input({DType::FLOAT32, {1}}), *total = model.main().add_tensor("total", x->type);
  total->is_variable = true;
  model.main().add_node({.op = Op::ADD, .options = Options("AddOptions", {})}, {total, x}, {total});
  sketch.output(sketch.make(Op::NEG, {total}));
  const std::string out = shell.path("out.tflite");
  const Finished done = shell.opfit({"convert", shell.save("in.tflite", model), out, "--state", "ports", "--optimize"});
  INFO(done.err);
  REQUIRE(done.status == 0);
  CHECK(series_of(out, 3) == std::vector<double>{-1, -2, -3});
}

TEST_CASE("an LSTM is unrolled only when --state says where its state goes") {
  for (const Dim steps : {1, 3}) {
    const Shell shell;
    const std::string in = save_lstm_model(shell, steps), out = shell.path("out.tflite");
    const std::vector<double> series = series_of(in, 3);
    const Finished kept = shell.opfit({"convert", in, out, "--target", "xnnpack", "--strict"});
    CHECK((kept.status == 3 && kept.said("--state ports") && kept.said("--state reset")));
    CHECK(shell.opfit({"convert", in, shell.path("out.onnx")}).said("--state ports"));
    CHECK(shell.opfit({"convert", in, out, "--state", "ports", "--exact"}).status == 1);

    REQUIRE(
        shell.opfit({"convert", in, out, "--target", "xnnpack", "--strict", "--state", "ports", "--verify"}).status ==
        0);
    CHECK(std::abs(series_of(out, 3)[2] - series[2]) < 1e-6);
    REQUIRE(shell.opfit({"convert", in, out, "--state", "reset", "--verify"}).status == 0);
    CHECK(std::abs(series_of(out, 3)[2] - series[0]) < 1e-6);
    CHECK(std::abs(series[2] - series[0]) > 1e-3);
  }
}

TEST_CASE("state ports are calibrated from the model's own inputs, and keep their type") {
  const Shell shell;
  const std::string in = save_lstm_model(shell, 2), out = shell.path("out.tflite");
  const std::string samples =
      shell.save("samples.npy", write_npy(Random(2).array({DType::FLOAT32, {60, 2, 4}})).text());
  const Finished done = shell.opfit({"convert", in, out, "--state", "ports", "--quantize", "int8", "--calibration",
                                     samples, "--input-type", "int8", "--min-snr", "20"});
  INFO(done.err);
  REQUIRE(done.status == 0);
  const Model model = load_model(out);
  CHECK(model.main().inputs().at(0)->dtype() == DType::INT8);
  CHECK(model.main().inputs().at(1)->type == model.main().outputs().at(1)->type);
}

TEST_CASE("a target file that names unroll-lstm still opens") {
  const Shell shell;
  const std::string board =
      shell.save("board.toml", "format = 1\nextends = \"xnnpack\"\n[lowerings]\nprefer = [\"unroll-lstm\"]\n");
  CHECK(shell
            .opfit({"convert", save_lstm_model(shell, 2), shell.path("out.tflite"), "--target", board, "--strict",
                    "--state", "reset"})
            .status == 0);
}
