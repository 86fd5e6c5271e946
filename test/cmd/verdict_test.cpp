// Signatures, and the one verdict of `verify` and `convert --verify`.
#include <nlohmann/json.hpp>

#include <filesystem>

#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using Words = std::vector<std::string>;

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// `batch` comes first, as TensorFlow sorts them. Both have the same weights.
Model two_signatures(Dim batch) {
  Model model;
  Random random(1);
  Bytes shared;
  for (const auto& [key, rows] : {std::pair{"batch", batch}, {"serving_default", Dim{1}}}) {
    Sketch sketch(model);
    Tensor* y = fully_connected_layer(sketch, random, sketch.input({DType::FLOAT32, {rows, 64}}), 256);
    Bytes& weights = y->producer()->input(1)->data;
    weights = shared = shared.empty() ? weights : shared;
    sketch.output(y);
    add_signature(model, sketch, key);
  }
  return model;
}

Model random_model(Random& random) {
  Model model;
  const int64_t state = random.between(0, 3);
  for (const std::string key : {"first", "serving_default"}) {
    if (key == "first" && random.coin()) continue;
    Sketch sketch(model);
    Tensor* x =
        sketch.make(Op::TANH, {fully_connected_layer(sketch, random, sketch.input({DType::FLOAT32, {1, 32}}), 32)});
    x->name = "hidden";
    if (state == 1) x = running_sum(model, sketch, x, 0.25F);
    if (state == 2) x = sketch.reshape(lstm_layer(sketch, random, sketch.reshape(x, {1, 2, 16}), 16), {1, 32});
    x = sketch.make(random.pick({Op::HARD_SWISH, Op::GELU, Op::RELU6}), {fully_connected_layer(sketch, random, x, 32)});
    sketch.output(x);
    add_signature(model, sketch, key);
  }
  return model;
}

Words random_flags(Random& random, const std::string& samples, bool is_quantized) {
  Words flags;
  const auto sometimes = [&](int64_t one_in, const Words& words) {
    if (random.one_in(one_in)) flags = flags + words;
  };
  sometimes(2, {"--target", random.pick({"xnnpack", "onert", "tflite-micro", "tim-vx", "gpu"})});
  sometimes(2, {"--state", random.pick({"keep", "ports", "reset"})});
  sometimes(4, {"--signature", "serving_default"});
  sometimes(6, {"--until", "hidden"});
  sometimes(6, {"--input-shape", "x=3,32"});
  sometimes(6, {"--runtime-version", "2.14"});
  if (is_quantized)
    sometimes(3, {random.pick({"--input-type", "--output-type"}), random.pick({"int8", "uint8", "int16"})});
  else
    sometimes(2,
              {"--quantize", random.pick({"int8", "int16x8", "dynamic", "float16", "int4"}), "--calibration", samples});
  return flags;
}

}  // namespace

TEST_CASE("convert --verify and verify agree, whatever the flags, signatures and state") {
  std::map<int, size_t> verdicts;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    const Shell shell;
    Random random(seed);
    const std::string in = shell.save("in.tflite", random_model(random)), out = shell.path("out.tflite");
    const std::string samples = shell.save("samples.npy", write_npy(random.array({DType::FLOAT32, {30, 32}})).text());
    const bool is_quantized = random.one_in(3);
    if (is_quantized)
      REQUIRE(shell
                  .opfit({"convert", in, in, "--quantize", random.pick({"int8", "int8", "dynamic"}), "--calibration",
                          samples})
                  .status == 0);
    const Words flags = random_flags(random, samples, is_quantized);
    const Words checks = random.one_in(3) ? Words{"--tolerance", "0", "--steps", "0"} : Words();
    CAPTURE(seed, join(flags + checks, " "));
    if (shell.opfit(Words{"convert", in, out} + flags).status != 0) continue;

    const Finished alone = shell.opfit(Words{"verify", in, out, "--json"} + checks);
    const Finished within =
        shell.opfit(Words{"convert", in, shell.path("again.tflite"), "--verify", "--report", "-"} + flags + checks);
    INFO(alone.err + within.err);
    REQUIRE(within.status == alone.status);
    ++verdicts[alone.status];
    if (alone.status == 1) continue;
    const nlohmann::json own = nlohmann::json::parse(within.out)["verification"],
                         other = nlohmann::json::parse(alone.out);
    for (const char* key : {"agrees", "inputs", "outputs"}) CHECK(own[key] == other[key]);
    if (checks.empty() && !is_quantized) CHECK(alone.status == 0);
  }
  CHECK(verdicts[0] >= 50);
  CHECK(verdicts[4] >= 10);
}

TEST_CASE("a quantised model is never called identical, and only its own original gets the allowance") {
  const Shell shell;
  const std::string in = shell.save("in.tflite", two_signatures(4)), out = shell.path("out.tflite");
  const Finished done = shell.opfit({"convert", in, out, "--quantize", "int4", "--verify"});
  CHECK(done.said("Outputs are approximate"));
  CHECK(done.said("output 'out0' of 'batch': signal-to-noise ratio 2"));
  CHECK(!done.said("identical"));
  CHECK(shell.opfit({"verify", in, out, "--min-snr", "40"}).status == 4);
  CHECK(shell.opfit({"verify", in, out, "--exact"}).status == 4);
  REQUIRE(shell.opfit({"convert", in, shell.path("halves.tflite"), "--quantize", "float16"}).status == 0);
  CHECK(shell.opfit({"verify", shell.path("halves.tflite"), out}).status == 4);
}

TEST_CASE("serving_default is the default, and --signature chooses in every command") {
  const Shell shell;
  const std::string in = shell.save("in.tflite", two_signatures(4)), out = shell.path("out.tflite");
  CHECK(shell.opfit({"run", in}).said("float32[1,256]"));
  CHECK(shell.opfit({"run", in, "--signature", "batch"}).said("float32[4,256]"));
  CHECK(!shell.opfit({"inspect", in, "--signature", "batch"}).said("serving_default"));
  CHECK(shell.opfit({"check", in, "--target", "xnnpack", "--signature", "batch"}).said("1 of 1 operator"));

  REQUIRE(shell.opfit({"convert", in, out, "--input-shape", "x=2,64", "--verify"}).status == 0);
  CHECK(load_model(out).subgraphs[0].outputs()[0]->shape() == Shape{4, 256});
  CHECK(load_model(out).subgraphs[1].outputs()[0]->shape() == Shape{2, 256});

  REQUIRE(shell.opfit({"convert", in, out, "--signature", "serving_default", "--verify"}).status == 0);
  const Model one = load_model(out);
  CHECK((one.subgraphs.size() == 1 && one.signatures.size() == 1 && one.main().inputs()[0]->shape() == Shape{1, 64}));

  const std::string other = shell.save("other.tflite", two_signatures(3));
  CHECK(shell.opfit({"verify", in, other}).status == 4);
  CHECK(shell.opfit({"verify", in, other, "--signature", "serving_default"}).status == 0);
  CHECK(shell.opfit({"compare", in, other, "--signature", "serving_default"}).said("'out0': identical"));
  for (const Words& command : {Words{"convert", in, out},
                               {"check", in},
                               {"inspect", in},
                               {"run", in},
                               {"bench", in},
                               {"verify", in, in},
                               {"compare", in, in},
                               {"reduce", in, out}})
    CHECK(
        shell
            .opfit(command + Words{"--signature", "absent"} + (command[0] == "reduce" ? Words{"--", "false"} : Words()))
            .said("there is no signature 'absent'"));
}

TEST_CASE("weights that signatures share stay shared, and --min-snr holds for each signature") {
  const Shell shell;
  const std::string in = shell.save("in.tflite", two_signatures(4)), out = shell.path("out.tflite");
  const std::string samples = shell.save("samples.npy", write_npy(Random(2).array({DType::FLOAT32, {40, 64}})).text());
  for (const auto& [mode, share] :
       std::map<std::string, double>{{"float16", 0.55}, {"dynamic", 0.4}, {"int4", 0.2}, {"int8", 0.5}}) {
    REQUIRE(shell.opfit({"convert", in, out, "--quantize", mode, "--calibration", samples}).status == 0);
    CHECK(static_cast<double>(std::filesystem::file_size(out)) <
          share * static_cast<double>(std::filesystem::file_size(in)));
  }
  CHECK(shell.opfit({"convert", in, out, "--quantize", "int4", "--calibration", samples, "--min-snr", "60"})
            .said("of 'batch': no error on 2 held-out"));
  const std::string wide = shell.save("wide.tflite", two_signatures(50));
  const Finished refused =
      shell.opfit({"convert", wide, out, "--quantize", "dynamic", "--calibration", samples, "--min-snr", "20"});
  CHECK((refused.status == 4 && refused.said("the samples do not fit the signature 'batch'")));
}

TEST_CASE("a flag that would have no effect is a usage error") {
  const Shell shell;
  const Words convert{"convert", segnet_model, shell.path("out.tflite")};
  for (const Words& flags :
       {Words{"--mean", "1"}, {"--std", "2"}, {"--tolerance", "1"}, {"--steps", "1"}, {"--rounding", "single"}})
    CHECK(shell.opfit(convert + flags).status == 2);
  CHECK(shell.opfit({"run", segnet_model, "--std", "255"}).status == 2);
  CHECK(shell.opfit({"run", segnet_model, "--quantize-inputs"}).status == 2);
  CHECK(shell.opfit({"verify", segnet_model, segnet_model, "--mean", "1"}).status == 2);
}

TEST_CASE("--mean and --std apply to arrays of any rank") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  sketch.output(sketch.make(Op::NEG, {sketch.input({DType::FLOAT32, {1, 2}})}));
  const std::string pixels = shell.save("x.npy", write_npy(Array::of({1, 2}, std::vector<uint8_t>{10, 50})).text());
  CHECK(shell.opfit({"run", shell.save("in.tflite", model), "--input", pixels, "--mean", "30", "--std", "10"})
            .said("  2 -2\n"));
}

TEST_CASE("an --input-shape for a dynamic axis that an operator contradicts is an error") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {1, 4}});
  sketch.output(sketch.reshape(x, {2, 2}));
  x->set_signature({1, dynamic_dim});
  const Finished done =
      shell.opfit({"convert", shell.save("in.tflite", model), shell.path("out.tflite"), "--input-shape", "1,5"});
  CHECK((done.status == 1 && done.said("RESHAPE 'out0'")));
}

TEST_CASE("JSON tells no error, NaN and minus infinity apart") {
  const Shell shell;
  const auto scaled_by = [&](float factor) {
    Model model;
    Sketch sketch(model);
    sketch.output(sketch.mul(sketch.input({DType::FLOAT32, {4}}), sketch.scalar(factor)));
    return shell.save(cat(factor, ".tflite"), model);
  };
  const auto ratio = [&](float first, float second) {
    return nlohmann::json::parse(
               shell.opfit({"compare", scaled_by(first), scaled_by(second), "--json"}).out)["outputs"][0]["snr_db"]
        .dump();
  };
  CHECK(ratio(1, 1) == "null");
  CHECK(ratio(0, 1) == "\"-inf\"");
  CHECK(ratio(1, NAN) == "\"nan\"");
}

TEST_CASE("reduce leaves out metadata and appended data") {
  const Shell shell;
  Model model = two_signatures(4);
  model.description = "secret";
  model.metadata.push_back({"vocabulary", Bytes::of(std::vector{'s', 'e', 'c', 'r', 'e', 't'})});
  shell.save("in.tflite", model);
  const std::string in = shell.save("in.tflite", shell.contents("in.tflite") + "secret words");
  REQUIRE(shell.opfit({"reduce", in, shell.path("bug.tflite"), "--", "false"}).status == 0);
  CHECK(shell.contents("bug.tflite").find("secret") == std::string::npos);
}
