#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"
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

std::vector<float> every_other(float even, float odd) {
  std::vector<float> values(32, odd);
  for (size_t i = 0; i < values.size(); i += 2) values[i] = even;
  return values;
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
    return s.make(Op::SOFTMAX, {s.add(x, s.floats(mask, {32}))}, {{opt::beta, 1.0}});
  });
  shell.quantize("int8");
  CHECK(shell.operators() == "QUANTIZE ADD SOFTMAX DEQUANTIZE");
  CHECK(shell.snr() >= 28);
}

TEST_CASE("a max pooling's padding does not take the range of the image") {
  const QuantizingShell shell([](Sketch& s, Random&, Tensor* x) {
    const Tensors inputs{s.reshape(x, {4, 4, 4, 2}), s.int32s({0, 0, 1, 1, 1, 1, 0, 0}, {4, 2}), s.scalar(-FLT_MAX)};
    return s.make(Op::MAX_POOL_2D, {s.make(Op::PADV2, inputs)},
                  {{opt::padding, Padding::VALID},
                   {opt::filter_height, 3},
                   {opt::filter_width, 3},
                   {opt::stride_h, 2},
                   {opt::stride_w, 2}});
  });
  for (const char* mode : {"int8", "int16x8"}) {
    CHECK(!shell.quantize(mode).said("in float32"));
    CHECK(shell.snr() >= 40);
  }
}

TEST_CASE("float arithmetic that finds indices stays float") {
  const QuantizingShell shell(
      [](Sketch& s, Random& r, Tensor* x) { return s.arg_max(dense_layer(s, r, x, std::vector<float>(300, 1)), 1); });
  REQUIRE(shell.opfit({"convert", shell.path("in.tflite"), shell.path("in.tflite"), "--target", "xnnpack", "--strict"})
              .said("indices are found by float arithmetic"));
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
  CHECK(refused.said("is the best for output 'out0' within what the target allows. Most is lost in "));
}

TEST_CASE("an output under 6 dB is mended or refused, unless the floor is removed") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Tensor* offset =
        s.add(dense_layer(s, r, x, std::vector<float>(8, 0.01F)), s.floats({100, 0, 0, 0, 0, 0, 0, 100}, {8}));
    return s.add(s.make(Op::ABS, {s.make(Op::RELU, {s.add(s.make(Op::LEAKY_RELU, {offset}), s.scalar(1))})}),
                 s.floats({-101, -1, -1, -1, -1, -1, -1, -101}, {8}));
  });
  CHECK(shell.quantize("int8", {"--min-snr=-99"}).status == 0);
  REQUIRE(shell.snr() < 6);
  CHECK(shell.quantize("int8").said("since the outputs need it to reach 6 dB"));
  CHECK(shell.snr() >= 5.5);
  const std::string board = shell.save(
      "board.toml", "format = 1\nfallback = false\n[[rules]]\nexcept = [\"QUANTIZE\"]\ntypes = [\"int8\"]\n");
  const Finished refused = shell.quantize("int8", {"--target", board});
  CHECK((refused.status == 4 && refused.said("needs at least 6 dB") && refused.said("--quantize int16x8")));
  CHECK(shell.opfit({"convert", shell.path("in.tflite"), "--out-dir", shell.path("all"), "--quantize", "float16"})
            .said(" dB on generated inputs\n"));
}

TEST_CASE("constant calibration data is refused") {
  const QuantizingShell shell(uneven_channels);
  for (const float value : {0.0F, 0.5F}) {
    shell.save("samples.npy", write_npy(Array::of({40, 32}, std::vector<float>(1280, value))).text());
    const Finished done = shell.quantize("int8");
    CHECK((done.status == 1 && done.said(value == 0 ? "is all zeros" : "is constant")));
  }
}

TEST_CASE("a normalisation is not folded into weights that are then rounded") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    return dense_layer(s, r, s.mul(x, s.floats(every_other(1e-3F, 1), {32})), std::vector<float>(32, 1));
  });
  std::vector<double> values = Random(3).array({DType::FLOAT32, {160, 32}}).reals();
  for (size_t i = 0; i < values.size(); i += 2) values[i] *= 1e3;
  shell.save("samples.npy", write_npy(Array::of_reals({DType::FLOAT32, {160, 32}}, values)).text());
  REQUIRE(shell.quantize("dynamic", {"--min-snr=-99"}).status == 0);
  CHECK(shell.snr() > 38);
}

TEST_CASE("a branch that SELECT discards does not widen its result") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Tensor* z = dense_layer(s, r, x, std::vector<float>(8, 1.5F));
    Tensor* below = s.mul(s.make(Op::SUB, {s.make(Op::EXP, {z}), s.scalar(1)}), s.scalar(1.76F));
    return s.make(Op::SELECT_V2, {s.make(Op::GREATER, {z, s.scalar(0)}, {}, DType::BOOL), z, below});
  });
  REQUIRE(shell.quantize("int8", {"--min-snr=-99"}).status == 0);
  CHECK(shell.snr() > 25);
}

TEST_CASE("a logarithm over orders of magnitude stays float, with what leads to it") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    return s.make(Op::LOG, {s.add(s.make(Op::EXP, {dense_layer(s, r, x, std::vector<float>(8, 1.5F))}), s.scalar(1))});
  });
  for (const char* mode : {"int8", "int16x8"}) {
    CHECK(shell.quantize(mode, {"--min-snr=-99"}).said("needs its small values: EXP"));
    CHECK(shell.snr() > 30);
  }
}

TEST_CASE("a channel of zero or nearly zero weights gets an ordinary scale, and keeps its bias") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    std::vector<float> weights;
    for (const float size : {1.0F, 0.0F, 1e-9F, 1e-30F})
      for (int i = 0; i < 32; ++i) weights.push_back(size * static_cast<float>(r.real(-0.3, 0.3)));
    return s.make(Op::FULLY_CONNECTED, {x, s.floats(weights, {4, 32}), s.floats({0, 3, -2, 0}, {4})});
  });
  for (const char* mode : {"int8", "int16x8"}) {
    CAPTURE(mode);
    REQUIRE(shell.quantize(mode).status == 0);
    CHECK(shell.snr() > 36);
    const Model model = load_model(shell.path("out.tflite"));
    const Node& layer = *std::ranges::find(model.main().nodes(), Op::FULLY_CONNECTED, &Node::op);
    for (const float scale : layer.input(1)->quant().scales)
      CHECK(scale * layer.input()->quant().scale() / layer.output()->quant().scale() > 0x1p-12F);
    for (const int64_t bias : layer.input(2)->value().integers()) CHECK(std::abs(bias) < 1 << 26);
  }
}

TEST_CASE("a constant of nearly zero does not get a tiny scale") {
  const QuantizingShell shell([](Sketch& s, Random&, Tensor* x) {
    return s.add(s.make(Op::PRELU, {x, s.floats(every_other(0, 1e-20F), {32})}), s.scalar(1e-12F));
  });
  for (const char* mode : {"int8", "int16x8"}) {
    REQUIRE(shell.quantize(mode).status == 0);
    REQUIRE(shell.operators() == "QUANTIZE PRELU ADD DEQUANTIZE");
    const Model model = load_model(shell.path("out.tflite"));
    for (const Node& node : model.main().nodes()) {
      if (node.inputs().size() != 2) continue;
      const float factor = node.op == Op::PRELU ? node.input()->quant().scale() : 1;
      CHECK(factor * node.input(1)->quant().scale() / node.output()->quant().scale() >
            (node.op == Op::PRELU ? 0x1p-29F : 0x1p-10F));
    }
  }
}

TEST_CASE("a BATCH_MATMUL over two batch axes keeps float weights, as LiteRT's dynamic-range kernel is wrong there") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    return s.make(Op::BATCH_MATMUL, {s.reshape(x, {2, 2, 1, 32}), s.constant(r.array({DType::FLOAT32, {2, 32, 32}}))});
  });
  CHECK(shell.quantize("dynamic").said("nothing was quantised"));
}

TEST_CASE("quantising that the output would undo is refused") {
  const QuantizingShell shell(uneven_channels);
  for (const char* mode : {"int4", "dynamic", "float16"})
    CHECK(shell.quantize(mode, {"--target", "tflite-micro"}).status == 3);
  CHECK(shell.quantize("float16", {"--to", "onnx"}).said("would have them in float32 again"));
  CHECK(shell.quantize("dynamic", {"--target", "xnnpack"}).status == 0);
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

TEST_CASE("auto raises the few layers that need it, and leaves the costly one in int8") {
  // A difference of two large values needs 16 bits.
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Tensor* large = dense_layer(s, r, x, std::vector<float>(32, 100));
    Tensor* small = s.make(Op::SUB, {s.add(large, x), large});
    return dense_layer(s, r, s.make(Op::TANH, {dense_layer(s, r, small, std::vector<float>(512, 0.2F))}),
                       std::vector<float>(32, 1));
  });
  REQUIRE(shell.quantize("int8", {"--min-snr=-99"}).status == 0);
  CHECK(shell.snr() < 15);
  const Finished done = shell.quantize("auto", {"--target", "ethos-u", "--strict"});
  CHECK((done.status == 0 && done.said("in int16, since the accuracy needs it")));
  CHECK(shell.snr() >= 20);
  const Model model = load_model(shell.path("out.tflite"));
  CHECK(std::prev(model.main().nodes().end(), 2)->input()->dtype() == DType::INT8);
}

TEST_CASE("every common activation has an int16 form that an Ethos-U takes") {
  for (const Op op :
       {Op::HARD_SWISH, Op::GELU, Op::ELU, Op::RELU_0_TO_1, Op::RELU_N1_TO_1, Op::RELU6, Op::TANH, Op::LOGISTIC}) {
    CAPTURE(cat(op));
    const QuantizingShell shell([&](Sketch& s, Random&, Tensor* x) { return s.make(op, {x}); });
    REQUIRE(shell.quantize("int16x8", {"--target", "ethos-u", "--strict"}).status == 0);
    CHECK(shell.snr() >= 55);
  }
}

TEST_CASE("a gate of its own lets equalisation through HARD_SWISH and SiLU") {
  for (const bool is_hard : {true, false}) {
    const QuantizingShell shell([&](Sketch& s, Random& r, Tensor* x) {
      Tensor* image = s.reshape(x, {4, 1, 1, 32});
      const auto pointwise = [&](Tensor* input, const std::vector<float>& rows, const std::vector<float>& columns) {
        std::vector<float> weights;
        for (const float row : rows)
          for (const float column : columns) weights.push_back(row * column * static_cast<float>(r.real(-0.3, 0.3)));
        return s.make(Op::CONV_2D, {input, s.floats(weights, {32, 1, 1, 32}), s.floats(every_other(0, 0), {32})},
                      {{opt::stride_h, 1}, {opt::stride_w, 1}});
      };
      Tensor* hidden = pointwise(image, every_other(0.01F, 1), every_other(1, 1));
      Tensor* gated = is_hard ? s.make(Op::HARD_SWISH, {hidden}) : s.mul(hidden, s.make(Op::LOGISTIC, {hidden}));
      return pointwise(gated, every_other(1, 1), every_other(100, 0.5F));
    });
    REQUIRE(shell.quantize("int8").status == 0);
    CHECK(shell.operators().find("DEPTHWISE_CONV_2D") != std::string::npos);
    CHECK(shell.snr() >= 19);
  }
}

TEST_CASE("--precision pins operators by name or kind, and must match one") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Tensor* hidden = dense_layer(s, r, x, std::vector<float>(32, 1));
    hidden->name = "body/dense";
    return s.make(Op::TANH, {hidden});
  });
  CHECK(shell.quantize("int8", {"--precision", "body/*=float32"}).said("in float32, since --precision asks for it"));
  CHECK(shell.operators() == "FULLY_CONNECTED QUANTIZE TANH DEQUANTIZE");
  CHECK(shell.quantize("int8", {"--precision", "*=int16", "--precision", "TANH=int8"})
            .said("in int16, since --precision"));
  CHECK(shell.quantize("int8", {"--precision", "head/*=int16"}).said("matches no operator"));
  CHECK(shell.quantize("int8", {"--precision", "*=int4"}).status == 2);
}

TEST_CASE("weights get one scale on request, or where the target needs that") {
  const QuantizingShell shell(uneven_channels);
  const std::string board = shell.save(
      "board.toml",
      "format = 1\nextends = 'ethos-u'\n[[rules]]\noperators = ['FULLY_CONNECTED', 'CONV_2D']\nper_channel = false\n");
  for (const std::vector<std::string>& flags :
       {std::vector<std::string>{"--per-tensor"}, {"--target", board, "--strict"}}) {
    REQUIRE(shell.quantize("int8", flags).status == 0);
    const Model model = load_model(shell.path("out.tflite"));
    CHECK(std::ranges::none_of(model.main().tensors(), [](const Tensor& x) { return x.quant().is_per_channel(); }));
    CHECK(shell.operators() == "QUANTIZE FULLY_CONNECTED FULLY_CONNECTED DEQUANTIZE");
    CHECK(shell.snr() >= 28);
  }
}

TEST_CASE("a classifier's summary gives top-1, and --min-agreement gates on it") {
  const QuantizingShell shell(
      [](Sketch& s, Random& r, Tensor* x) { return dense_layer(s, r, x, std::vector<float>(3, 1)); });
  std::string lines = "\xef\xbb\xbf";
  for (int i = 0; i < 160; ++i) lines += cat(i % 3, "\r\n");
  const std::string truth = shell.save("truth.txt", lines);
  const Finished done = shell.quantize("int8", {"--truth", truth, "--min-agreement", "0.9"});
  CHECK((done.status == 0 && done.said(" of 32 (") && done.said("top-1 accuracy")));
  CHECK(shell.compare({"--truth", truth}).said(" of 160 ("));
  CHECK(shell.quantize("int8", {"--truth", shell.save("short.txt", "1\n2\n")})
            .said("short.txt: it has 2 labels for 160 samples"));

  // int8 cannot tell two classes apart that are this close, and pinned layers cannot be raised.
  const QuantizingShell close([](Sketch& s, Random& r, Tensor* x) {
    return s.add(dense_layer(s, r, x, {1}), dense_layer(s, r, x, {1e-4F, 1e-4F}));
  });
  CHECK(close.quantize("int8", {"--min-agreement", "0.9", "--precision", "*=int8"}).status == 4);
  CHECK(close.quantize("int8", {"--min-agreement", "0.9"}).status == 0);
}

TEST_CASE("with samples, int4 makes up for its rounding where the inputs are alike") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Tensor* few = dense_layer(s, r, x, std::vector<float>(4, 1));
    return dense_layer(s, r, dense_layer(s, r, few, std::vector<float>(64, 1)), std::vector<float>(32, 1));
  });
  REQUIRE(shell.opfit({"convert", shell.path("in.tflite"), shell.path("out.tflite"), "--quantize", "int4"}).status ==
          0);
  const double nearest = shell.snr();
  REQUIRE(shell.quantize("int4").status == 0);
  CHECK(shell.snr() > nearest + 4);
  CHECK(shell.quantize("int4", {"--min-snr", "36"}).said("in int8, since --min-snr needs it"));
}

TEST_CASE("a misfit that no calibration could mend is reported without reading the samples") {
  const QuantizingShell shell([](Sketch& s, Random&, Tensor* x) { return s.make(Op::SIN, {x}); });
  shell.save("samples.npy", "not an array");
  const Finished done = shell.quantize("int8", {"--target", "ethos-u", "--strict"});
  CHECK((done.status == 3 && done.said("SIN") && done.said("was not calibrated")));
}

TEST_CASE("--feedback streams the samples, and gives both ports one type") {
  const Shell shell;
  Model model;
  Sketch s(model);
  Random r(1);
  Tensor *before = s.input({DType::FLOAT32, {1, 8}}), *x = s.input({DType::FLOAT32, {1, 16}});
  Tensor* after = s.add(s.mul(before, s.scalar(0.9F)), dense_layer(s, r, x, std::vector<float>(8, 1)));
  s.output({dense_layer(s, r, after, std::vector<float>(16, 1)), after});
  std::tie(before->name, after->name) = std::pair("old", "new");
  const std::string in = shell.save("in.tflite", model), out = shell.path("out.tflite");
  const std::string frames = shell.save("frames.npy", write_npy(r.array({DType::FLOAT32, {500, 16}})).text());
  const std::vector<std::string> words{
      "convert",       in,     out,         "--quantize", "int8", "--calibration", frames, "--input-type", "int8",
      "--output-type", "int8", "--feedback"};
  const auto convert = [&](const std::string& pair) {
    std::vector<std::string> all = words;
    all.push_back(pair);
    return shell.opfit(all);
  };
  const Finished done = convert("new=old");
  CHECK((done.said("on 100 held-out samples") && done.said("state int8[1,8]: feed output 'new' to input 'old'")));
  const Model written = load_model(out);
  CHECK(written.main().inputs()[0]->type == written.main().outputs()[1]->type);
  const std::string compared = shell.opfit({"compare", in, out, "--input", frames}).out;
  CHECK(std::stod(compared.substr(compared.find(": SNR ") + 6)) > 28);
  CHECK(convert("new=1").said("the output is float32[1,8], and the input float32[1,16]"));
}

TEST_CASE("a variable is quantised with the operators around it") {
  const Shell shell;
  Model model;
  Sketch s(model);
  Random r(1);
  s.output(dense_layer(s, r, running_sum(model, s, s.input({DType::FLOAT32, {1, 8}}), 1), std::vector<float>(8, 1)));
  const std::string frames = shell.save("frames.npy", write_npy(r.array({DType::FLOAT32, {200, 8}})).text());
  REQUIRE(shell
              .opfit({"convert", shell.save("in.tflite", model), shell.path("out.tflite"), "--quantize", "int8",
                      "--calibration", frames, "--input-type", "int8", "--output-type", "int8", "--min-snr", "30",
                      "--target", "tflite-micro", "--strict"})
              .status == 0);
  const Model written = load_model(shell.path("out.tflite"));
  for (const Graph& graph : written.subgraphs)
    CHECK(std::ranges::count(graph.tensors(), DType::FLOAT32, &Tensor::dtype) == 0);
}

TEST_CASE("a loop's body is quantised, on the values that it gets") {
  const QuantizingShell shell([](Sketch& s, Random& r, Tensor* x) {
    Sketch condition = s.subgraph(), body = s.subgraph();
    const Type counter{DType::INT32, {}};
    condition.output(condition.make(Op::LESS, {condition.input(counter), condition.int32(3)}, {}, DType::BOOL));
    condition.input(x->type);
    Tensor *count = body.input(counter), *h = body.input(x->type);
    body.output({body.add(count, body.int32(1)), dense_layer(body, r, h, std::vector<float>(32, 1))});
    return s.make_all(Op::WHILE, {s.int32(0), x}, {{opt::cond_subgraph_index, 1}, {opt::body_subgraph_index, 2}},
                      {Result(DType::INT32).shaped({}), Result(DType::FLOAT32).shaped(x->shape())})[1];
  });
  REQUIRE(shell.quantize("int8").status == 0);
  CHECK(shell.snr() >= 25);
  size_t layers = 0;
  const Model written = load_model(shell.path("out.tflite"));
  for (const Graph& graph : written.subgraphs)
    for (const Node& node : graph.nodes()) {
      if (node.op != Op::FULLY_CONNECTED) continue;
      ++layers;
      CHECK(node.input()->dtype() == DType::INT8);
    }
  CHECK(layers > 0);
}
