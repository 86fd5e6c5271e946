#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using Network = std::function<Tensor*(Sketch&, Random&, Tensor*)>;

Tensor* dense_layer(Sketch& s, Random& r, Tensor* x, const std::vector<float>& row_sizes,
                    const std::vector<float>& column_sizes = {1}) {
  std::vector<float> weights;
  for (const float size : row_sizes)
    for (Dim i = 0; i < x->shape().back(); ++i)
      weights.push_back(size * column_sizes[i % column_sizes.size()] * static_cast<float>(r.real(-0.3, 0.3)));
  return s.make(Op::FULLY_CONNECTED, {x, s.floats(weights, {std::ssize(row_sizes), x->shape().back()}), nullptr});
}

// Half of the hidden channels are a hundred times smaller, and matter as much.
Tensor* uneven_channels(Sketch& s, Random& r, Tensor* x) {
  std::vector<float> sizes(32, 1);
  for (size_t i = 0; i < sizes.size(); i += 2) sizes[i] = 0.01F;
  return dense_layer(s, r, s.make(Op::RELU, {dense_layer(s, r, x, sizes)}), std::vector<float>(32, 1), {100, 1});
}

Tensor* boxes_and_scores(Sketch& s, Random& r, Tensor* x) {
  return s.concatenate({dense_layer(s, r, x, {50, 50, 50, 50}), s.make(Op::LOGISTIC, {dense_layer(s, r, x, {0.3F})})},
                       1);
}

// A model of one input, and samples for it.
class QuantizingShell : public Shell {
 public:
  explicit QuantizingShell(const Network& network) {
    Model model;
    Sketch sketch(model);
    Random random(1);
    sketch.output(network(sketch, random, sketch.input({DType::FLOAT32, {4, 32}})));
    save("in.tflite", model);
    save("samples.npy", write_npy(random.array({DType::FLOAT32, {160, 32}})).text());
  }

  Finished quantize(const std::string& mode, const std::vector<std::string>& flags = {}) const {
    std::vector<std::string> words{"convert", path("in.tflite"), path("out.tflite"), "--quantize",
                                   mode,      "--calibration",   path("samples.npy")};
    words.insert(words.end(), flags.begin(), flags.end());
    return opfit(words);
  }

  Finished compare(const std::vector<std::string>& flags = {}) const {
    std::vector<std::string> words{"compare", path("in.tflite"), path("out.tflite"), "--input", path("samples.npy")};
    words.insert(words.end(), flags.begin(), flags.end());
    return opfit(words);
  }

  double snr() const {
    const std::string text = compare().out;
    return std::stod(text.substr(text.find(": SNR ") + 6));
  }

  std::string operators() const { return operator_names(load_model(path("out.tflite")).main()); }
};

}  // namespace

TEST_CASE("every mode keeps float inputs and outputs, and reaches the accuracy of its bits") {
  const QuantizingShell shell(
      [](Sketch& s, Random& r, Tensor* x) { return dense_layer(s, r, x, std::vector<float>(32, 1)); });
  for (const auto& [mode, least] :
       std::map<std::string, double>{{"int8", 36}, {"int16x8", 44}, {"dynamic", 42}, {"float16", 68}, {"int4", 22}}) {
    CAPTURE(mode);
    REQUIRE(shell.quantize(mode, {"--verify"}).status == 0);
    CHECK(shell.snr() >= least);
    CHECK(shell.contents("out.tflite").size() < shell.contents("in.tflite").size());
    CHECK(load_model(shell.path("out.tflite")).main().inputs()[0]->dtype() == DType::FLOAT32);
  }
}

TEST_CASE("equalisation saves small channels, and gives the same bytes on any number of threads") {
  const QuantizingShell shell(uneven_channels);
  REQUIRE(shell.quantize("int8", {"--threads", "1"}).said("on 8 held-out samples"));
  CHECK(shell.snr() >= 30);  // one scale for all channels gives less than 10
  CHECK(shell.operators() == "QUANTIZE FULLY_CONNECTED FULLY_CONNECTED DEQUANTIZE");
  const std::string alone = shell.contents("out.tflite");
  shell.quantize("int8", {"--threads", "3"});
  CHECK(shell.contents("out.tflite") == alone);
}

TEST_CASE("scores do not take the scale of boxes, or a warning says what they lose") {
  const QuantizingShell shell(boxes_and_scores);
  shell.quantize("int8");
  CHECK(shell.operators().ends_with("DEQUANTIZE CONCATENATION"));
  CHECK(shell.quantize("int8", {"--output-type", "int8"}).said("the output's type needs one scale for all its parts"));
  CHECK(
      shell.quantize("int8", {"--target", "ethos-u", "--strict"}).said("the target needs one scale for all its parts"));
  CHECK(shell.compare().said("dB: QUANTIZE"));
}

TEST_CASE("an attention mask does not take the range of the scores") {
  const QuantizingShell shell([](Sketch& s, Random&, Tensor* x) {
    std::vector<float> mask(32, -1e9F);
    std::fill_n(mask.begin(), 4, 0.0F);
    return s.make(Op::SOFTMAX, {s.add(x, s.floats(mask, {32}))}, {{"beta", 1.0}});
  });
  shell.quantize("int8");
  CHECK(shell.operators() == "QUANTIZE ADD SOFTMAX DEQUANTIZE");
  CHECK(shell.snr() >= 28);
}

TEST_CASE("float arithmetic that finds indices stays float") {
  const QuantizingShell shell(
      [](Sketch& s, Random& r, Tensor* x) { return s.arg_max(dense_layer(s, r, x, std::vector<float>(300, 1)), 1); });
  REQUIRE(shell.opfit({"convert", shell.path("in.tflite"), shell.path("in.tflite"), "--target", "xnnpack"})
              .said("do not quantise the output"));
  CHECK(shell.quantize("int8").said("quantised 1 operator to int8"));
  CHECK(shell.snr() >= 10);
}

TEST_CASE("--min-snr raises only what it must, and fails if the target forbids it") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    return s.add(s.make(Op::TANH, {dense_layer(s, r, x, {0.01F, 0.01F})}), dense_layer(s, r, x, {0.01F, 0.01F}));
  });
  shell.quantize("int8");
  REQUIRE(shell.snr() < 35);
  const Finished raised = shell.quantize("int8", {"--min-snr", "35"});
  INFO(raised.out);
  CHECK(raised.said("quantised 3 operators"));
  CHECK(raised.said("since --min-snr needs it: TANH"));
  CHECK(shell.snr() >= 34);
  const Finished refused = shell.quantize("int8", {"--min-snr", "90", "--target", "ethos-u"});
  CHECK(refused.status == 4);
  CHECK(refused.said("is the best within what the target allows"));
}

TEST_CASE("for mlu the layers stay float, and the report has their scales") {
  const QuantizingShell shell(uneven_channels);
  CHECK(shell.quantize("int8", {"--target", "mlu", "--strict", "--report", shell.path("r.json")}).status == 0);
  CHECK(shell.contents("r.json").find("\"input_scale\": 0.031") != std::string::npos);  // 4 / 127
}

TEST_CASE("bad calibration data is named") {
  const QuantizingShell shell([](Sketch& s, Random&, Tensor* x) { return s.make(Op::SQRT, {x}); });
  CHECK(shell.quantize("int8").said("samples.npy: tensor 'out0' has NaN"));
  shell.save("samples.npy", write_npy(Random(1).array({DType::FLOAT32, {8, 31}})).text());
  CHECK(shell.quantize("int8").said("samples.npy: input 'in0' expects samples of float32[4,32], found float32[8,31]"));
  CHECK(shell.opfit({"convert", shell.path("in.tflite"), shell.path("out.tflite"), "--quantize", "int8"}).status == 2);
  CHECK(shell.listing() == "in.tflite samples.npy");
}

TEST_CASE("a folder's other files are counted, and float64 is taken") {
  const QuantizingShell shell(uneven_channels);
  for (const char* name : {"data/a.NPY", "data/more/b.npy"})
    shell.save(name, write_npy(Random(1).array({DType::FLOAT64, {8, 32}})).text());
  shell.save("data/notes.txt", "text");
  CHECK(shell
            .opfit({"convert", shell.path("in.tflite"), shell.path("out.tflite"), "--quantize", "int8", "--calibration",
                    shell.path("data")})
            .said("with 4 samples (1 other file skipped)"));
}

TEST_CASE("compare tells the error that a layer adds from what it inherits") {
  const auto chain = [](float factor) {
    Model model;
    Sketch sketch(model);
    Tensor* scaled = sketch.mul(sketch.input({DType::FLOAT32, {1, 50}}), sketch.scalar(factor));
    scaled->name = "<scaled>";
    sketch.output(sketch.make(Op::NEG, {scaled}));
    return model;
  };
  const Shell shell;
  const Finished done = shell.opfit({"compare", shell.save("a.tflite", chain(1)), shell.save("b.tflite", chain(1.1F)),
                                     "--report", shell.path("r.html")});
  CHECK(done.said("      20.0      20.0     exact   1.00000"));
  CHECK(done.said("      20.0     exact      20.0   1.00000"));
  CHECK(done.said("same top-1 on 4 of 4\n  adds most error, at 20.0 dB: MUL '<scaled>'\n  note"));
  CHECK(shell.contents("r.html").find("<title>MUL '&lt;scaled&gt;': 20.0</title>") != std::string::npos);
}
