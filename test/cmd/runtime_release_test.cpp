#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// A model of one float input that states release 1.5, and samples for it.
class ReleaseShell : public Shell {
 public:
  ReleaseShell(const Shape& shape, const std::function<Tensor*(Sketch&, Tensor*)>& network) {
    Model model;
    Sketch sketch(model);
    sketch.output(network(sketch, sketch.input({DType::FLOAT32, shape})));
    model.metadata.push_back({"min_runtime_version", Bytes::of(std::vector{'1', '.', '5'})});
    save("in.tflite", model);
    save("samples.npy", write_npy(Random(1).array({DType::FLOAT32, shape.with(0, 20 * shape[0])})).text());
  }

  // Either may be empty.
  Finished convert(const std::string& mode, const std::string& release) const {
    std::vector<std::string> words{"convert", path("in.tflite"), path("out.tflite"), "--verify"};
    if (!mode.empty()) words.insert(words.end(), {"--quantize", mode, "--calibration", path("samples.npy")});
    if (!release.empty()) words.insert(words.end(), {"--runtime-version", release});
    return opfit(words);
  }

  // The stated release, and the operators.
  std::string written(const std::string& mode, const std::string& release = "") const {
    REQUIRE(convert(mode, release).status == 0);
    const Model model = load_model(path("out.tflite"));
    const std::string_view stated = model.metadata.at(0).data.text();
    return cat(stated.substr(0, stated.find('\0')), " ", operator_names(model.main()));
  }
};

Tensor* weights_of(Sketch& s, const Shape& shape) { return s.constant(Random(2).array({DType::FLOAT32, shape})); }

Tensor* dense_sequence(Sketch& s, Tensor* x) {
  return s.make(Op::FULLY_CONNECTED, {x, weights_of(s, {32, 32}), weights_of(s, {32})}, {{opt::keep_num_dims, true}});
}

Tensor* convolution(Sketch& s, Tensor* x, Dim stride) {
  return s.make(Op::CONV_2D, {x, weights_of(s, {4, 3, 2, 4}), weights_of(s, {4})},
                {{opt::padding, Padding::SAME}, {opt::stride_h, 1}, {opt::stride_w, stride}});
}

}  // namespace

TEST_CASE("release: a FULLY_CONNECTED with a scale for each channel states or avoids what its version hides") {
  const ReleaseShell shell({1, 4, 32}, dense_sequence);
  CHECK(shell.written("int8") == "2.10.0 QUANTIZE FULLY_CONNECTED DEQUANTIZE");
  CHECK(shell.written("int8", "2.10") == "2.10.0 QUANTIZE FULLY_CONNECTED DEQUANTIZE");
  CHECK(shell.written("int8", "2.9").ends_with("RESHAPE CONV_2D RESHAPE DEQUANTIZE"));
  CHECK(shell.written("int16x8") == "2.19.0 QUANTIZE FULLY_CONNECTED DEQUANTIZE");
  CHECK(shell.written("int16x8", "2.14") == "2.10.0 QUANTIZE RESHAPE FULLY_CONNECTED RESHAPE DEQUANTIZE");
  CHECK(shell.written("int16x8", "2.8").ends_with("RESHAPE CONV_2D RESHAPE DEQUANTIZE"));
}

TEST_CASE("release: int4 blocks need 2.20, and older releases get int8") {
  const ReleaseShell shell({1, 4, 32}, dense_sequence);
  CHECK(shell.written("int4") == "2.20.0 FULLY_CONNECTED");
  CHECK(shell.written("int4", "2.20") == "2.20.0 FULLY_CONNECTED");
  CHECK(shell.written("int4", "2.19.1") == "2.17.0 FULLY_CONNECTED");
  CHECK(shell.convert("int4", "2.19").said("the weights are int8"));
}

TEST_CASE("release: an int16 operator that came later gets another form, or stays float") {
  const ReleaseShell shell({2, 4, 32}, [](Sketch& s, Tensor* x) {
    return s.make(Op::GELU, {s.make(Op::BATCH_MATMUL, {x, weights_of(s, {2, 32, 8})})});
  });
  CHECK(shell.written("int16x8") == "2.22.0 QUANTIZE BATCH_MATMUL GELU DEQUANTIZE");
  CHECK(shell.written("int16x8", "2.19") == "2.4.0 QUANTIZE BATCH_MATMUL MUL MUL ADD MUL LOGISTIC MUL DEQUANTIZE");
}

TEST_CASE("release: SAME padding that leaves out the last column becomes explicit") {
  const ReleaseShell shell({1, 5, 6, 4}, [](Sketch& s, Tensor* x) { return convolution(s, x, 3); });
  CHECK(shell.written("") == "2.22.0 CONV_2D");
  CHECK(shell.written("", "2.21").ends_with(" PAD CONV_2D"));
}

TEST_CASE("release: a float16 convolution has a float16 bias") {
  const ReleaseShell shell({1, 5, 6, 4}, [](Sketch& s, Tensor* x) { return convolution(s, x, 2); });
  CHECK(shell.written("float16") == "1.15.0 DEQUANTIZE DEQUANTIZE CONV_2D");
  CHECK(shell.written("float16", "2.19") == "1.15.0 DEQUANTIZE DEQUANTIZE CONV_2D");
}

TEST_CASE("release: a repeated axis is dropped") {
  const ReleaseShell shell({2, 3}, [](Sketch& s, Tensor* x) { return s.make(Op::SUM, {x, s.int32s({1, -1})}); });
  CHECK(shell.written("") == "2.22.0 SUM");
  CHECK(shell.written("", "2.20") == "1.10.0 SUM");
}

TEST_CASE("release: a regression counts only from the release that has it") {
  const ReleaseShell shell({2, 4, 4}, [](Sketch& s, Tensor* x) {
    return s.make(Op::BATCH_MATMUL, {x, s.make(Op::LOGISTIC, {x})});
  });
  CHECK(shell.written("int8").starts_with("2.22.0"));
  CHECK(shell.written("int8", "2.14") == "2.3.0 QUANTIZE LOGISTIC BATCH_MATMUL DEQUANTIZE");
  CHECK(shell.convert("int8", "2.14").said("is broken in TensorFlow Lite 2.21"));
  CHECK(shell.written("int8", "2.21").find("DEQUANTIZE BATCH_MATMUL") != std::string::npos);
}

TEST_CASE("release: a form that cannot be avoided is refused, with the release that has it") {
  const ReleaseShell shell({1, 5, 5, 5, 2}, [](Sketch& s, Tensor* x) {
    return s.make(Op::CONV_3D, {x, weights_of(s, {2, 2, 2, 2, 3})},
                  {{opt::stride_d, 1}, {opt::stride_h, 1}, {opt::stride_w, 1}, {opt::dilation_h_factor, 2}});
  });
  const Finished refused = shell.convert("", "2.18");
  CHECK(refused.status == 3);
  CHECK(refused.said("CONV_3D with dilation works from 2.22"));
}
