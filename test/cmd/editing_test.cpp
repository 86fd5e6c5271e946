#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// int8 inside, and float at both ends.
std::string save_wrapped(const Shell& shell) {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.make(Op::QUANTIZE, {sketch.input({DType::FLOAT32, {1, 40}})}, {},
                          {DType::INT8, Quantization::per_tensor(0.01F, -3)});
  Tensor* y = sketch.make(Op::TANH, {x}, {}, {DType::INT8, Quantization::per_tensor(0x1p-7F, 0)});
  y->name = "block/tanh";
  sketch.output(sketch.make(Op::DEQUANTIZE, {y}, {}, DType::FLOAT32));
  model.signatures.push_back({"serve", 0, {{"x", model.main().inputs()[0]}}, {{"y", model.main().outputs()[0]}}});
  model.metadata.push_back({"TFLITE_METADATA", Bytes::of(std::vector<char>(8))});
  return shell.save("in.tflite", model);
}

}  // namespace

TEST_CASE("a cut keeps a true signature, drops stale metadata, and suggests names") {
  const Shell shell;
  const std::string in = save_wrapped(shell), out = shell.path("out.tflite");
  const Finished done = shell.opfit({"convert", in, out, "--until", "block/tanh", "--verify"});
  CHECK(done.said("'TFLITE_METADATA' was dropped"));
  CHECK(done.said("Outputs match"));
  const Model part = load_model(out);
  CHECK(operator_names(part.main()) == "QUANTIZE TANH");
  CHECK((part.signatures.at(0).inputs.at(0).name == "x" && part.signatures[0].outputs.at(0).name == "block/tanh"));
  CHECK(shell.opfit({"convert", in, out, "--from", "blok/tanh"}).said("the nearest names are 'block/tanh', "));
  CHECK(shell.opfit({"convert", in, out, "--from", "y", "--until", "block/tanh"}).said("no output depends on 'out0'"));
  CHECK(shell.opfit({"inspect", in, "--tensors", "--operators"})
            .said("operator 1 TANH 'block/tanh': version 2, tensors [1] -> [2]"));
}

TEST_CASE("inputs and outputs go from any type to any other, with one conversion at most") {
  const Shell shell;
  const std::string in = save_wrapped(shell), first = shell.path("first.tflite"), second = shell.path("second.tflite");
  const std::map<std::string, std::string> operators{{"float32", "QUANTIZE TANH DEQUANTIZE"},
                                                     {"int8", "TANH"},
                                                     {"uint8", "QUANTIZE TANH QUANTIZE"},
                                                     {"int16", "QUANTIZE TANH QUANTIZE"}};
  for (const auto& from : operators)
    for (const auto& [type, expected] : operators) {
      CAPTURE(from.first, type);
      REQUIRE(shell.opfit({"convert", in, first, "--input-type", from.first, "--output-type", from.first}).status == 0);
      CHECK(shell.opfit({"convert", first, second, "--input-type", type, "--output-type", type, "--verify"}).status ==
            0);
      CHECK(operator_names(load_model(second).main()) == expected);
    }
  CHECK(shell.opfit({"convert", in, first, "--input-type", "uint8"})
            .said("input 'in0' is uint8[1,40], scale 0.01, zero point 125"));
  CHECK(shell.opfit({"convert", segnet_model, first, "--input-type", "int8"})
            .said("has no scale for int8; add --quantize"));
}

TEST_CASE("run converts inputs and outputs, and gives inner tensors, when asked") {
  const Shell shell;
  const std::string bytes = shell.path("bytes.tflite"), in = save_wrapped(shell);
  const std::string input = shell.save("x.npy", write_npy(Random(1).array({DType::FLOAT32, {1, 40}})).text());
  shell.opfit({"convert", in, bytes, "--input-type", "int8", "--output-type", "uint8"});
  CHECK(shell.opfit({"run", bytes, "--input", input}).status == 1);
  CHECK(shell.opfit({"run", bytes, "--input", input, "--quantize-inputs", "--dequantize-outputs"}).out ==
        shell.opfit({"run", in, "--input", input}).out);
  CHECK(shell.opfit({"run", in, "--tensor", "block/tanh"}).said("\nblock/tanh: int8[1,40]"));
}

TEST_CASE("--runtime-version lowers what is too new, or names it") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  sketch.output(
      sketch.make(Op::GELU, {sketch.make(Op::CUMSUM, {sketch.input({DType::FLOAT32, {9}}), sketch.int32(0)})}));
  const std::string in = shell.save("in.tflite", model), out = shell.path("out.tflite");
  CHECK(shell.opfit({"convert", in, out, "--runtime-version", "2.5", "--verify"}).said("gelu-from-tanh"));
  const Finished refused = shell.opfit({"convert", in, out, "--runtime-version", "2.3"});
  CHECK(refused.status == 3);
  CHECK(refused.said("is too new for TensorFlow Lite 2.3: version 1 came in 2.4.0"));
  CHECK(shell.opfit({"convert", in, out, "--runtime-version", "latest"}).status == 2);
}

TEST_CASE("reduce takes 100 operators to the two that a command fails on") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.add(sketch.input({DType::FLOAT32, {3}}), sketch.scalar(100));
  for (int i = 1; i < 100; ++i) (x = sketch.make(i == 30 ? Op::SIN : Op::ABS, {x}))->name = cat("step", i, "_");
  sketch.output(x);
  const std::string in = shell.save("in.tflite", model), out = shell.path("a part.tflite");
  const std::string fault = R"(grep -q step29_ "$0" && grep -q step31_ "$0" && grep -q step30_ "$0" && exit 7; exit 0)";
  const Finished done = shell.opfit({"reduce", in, out, "--", "sh", "-c", fault});
  CHECK(done.said("100 operators became 2"));
  CHECK(done.said("the command still exits with 7"));
  CHECK(operator_names(load_model(out).main()) == "SIN ABS");
  const std::string inputs = shell.contents("a part.npz");
  CHECK(read_npz(Bytes::of(std::vector(inputs.begin(), inputs.end()))).at(0).array.reals().at(0) > 98);
  CHECK(shell.opfit({"reduce", in, out, "--", "true"}).said("the command succeeds on the whole model"));
  CHECK(shell.opfit({"reduce", in, out, "--", "no such program"}).said("cannot run 'no such program'"));
  CHECK(shell.opfit({"reduce", in, out, "--timeout", "0.05", "--", "sh", "-c", "sleep 60", "{model}"})
            .said("still runs out of time"));
}

TEST_CASE("--config holds any flags, and the command line wins") {
  const Shell shell;
  const std::string config = shell.save("a b.toml",
                                        "\xef\xbb\xbftarget = 'mlu'\r\nstrict = true\r\nexact = false\r\n"
                                        "[convert]\r\nkeep_custom = [\r\n  'Kept',\r\n]\r\n[run]\r\nthreads = 2\r\n");
  const std::vector<std::string> words{"convert", segnet_model, shell.path("out.tflite"), "--config", config};
  const auto with = [&](const std::vector<std::string>& more) {
    std::vector<std::string> all = words;
    all.insert(all.end(), more.begin(), more.end());
    return shell.opfit(all);
  };
  CHECK(with({}).said("no custom operator 'Kept' to keep"));
  CHECK(with({"--target", "ethos-u"}).status == 3);
  shell.save("a b.toml", "targt = 'mlu'");
  CHECK(with({}).said("a b.toml: convert has no flag 'targt'"));
  shell.save("a b.toml", "\nruntime-version = 2.10");
  CHECK(with({}).said("a b.toml:2: put the version in quotes"));
}

TEST_CASE("--resume skips an output until its input, its flags or the output itself changes") {
  const Shell shell;
  const std::string in = save_wrapped(shell);
  const auto is_skipped = [&](const std::string& flag = "--exact") {
    return shell.opfit({"convert", in, "--out-dir", shell.path("out"), "--resume", flag}).said("up to date");
  };
  CHECK(!is_skipped());
  CHECK(is_skipped());
  CHECK(!is_skipped("--optimize"));
  CHECK(is_skipped("--optimize"));
  shell.save("out/in.circle", "damaged");
  CHECK(!is_skipped("--optimize"));
  shell.opfit({"convert", in, in, "--input-type", "int8"});
  CHECK(!is_skipped("--optimize"));
}

TEST_CASE("check prints a table for many models, and one that is broken stops no other") {
  const Shell shell;
  save_wrapped(shell);
  shell.save("broken.tflite", "text");
  const Finished done = shell.opfit({"check", shell.path("."), "--target", "tflite-micro"});
  CHECK(done.status == 1);
  CHECK(done.said("in.tflite  tflite-micro  yes       yes\n"));
}
