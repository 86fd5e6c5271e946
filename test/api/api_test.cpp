#include <opfit/opfit.hpp>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <span>

#include "support/catch.hpp"

using opfit::api::Model;

TEST_CASE("the library converts, checks and runs a model") {
  Model model = Model::load("test/data/segnet/model.tflite");
  std::vector<opfit::api::Tensor> inputs = model.inputs();
  REQUIRE(inputs.size() == 1);
  CHECK(inputs[0].shape == std::vector<int64_t>{1, 64, 96, 3});
  for (size_t i = 3; i < inputs[0].data.size(); i += 4) inputs[0].data[i] = static_cast<std::byte>(0x3d + i % 7 % 3);
  const std::vector<opfit::api::Tensor> before = model.run(inputs);
  CHECK(!model.check("tim-vx").problems.empty());

  model.convert({.target = "tim-vx"});
  CHECK(model.check("tim-vx").problems.empty());
  const std::vector<opfit::api::Tensor> after = model.run(inputs);
  CHECK(after.at(1).type == "int64");
  CHECK((after.at(0).data == before.at(0).data && after.at(1).data == before.at(1).data));
}

TEST_CASE("an output that is fed back stays in the model") {
  using Floats = std::array<float, 2>;
  const auto tensor_of = [](Floats values) {
    const auto bytes = std::as_bytes(std::span(values));
    return opfit::api::Tensor{"", "float32", {2}, {bytes.begin(), bytes.end()}};
  };
  Model model = Model::load("test/data/onnx/running_sum.onnx");
  const auto gives = [&](Floats want) {
    const std::vector<opfit::api::Tensor> outputs = model.run({tensor_of({1, 2})});
    return outputs.size() == 1 && outputs[0].name == "square" && outputs[0].data == tensor_of(want).data;
  };
  model.feed_back("sum", "total");
  CHECK(model.input_ports().size() == 1);
  CHECK(gives({1, 4}));
  CHECK(gives({4, 16}));
  model.feed_back("sum", "total", tensor_of({9, 1}));
  CHECK(gives({100, 9}));
  CHECK(model.bench({}, 2).status == 0);
  CHECK(gives({100, 9}));
  CHECK_FAILS_WITH(model.feed_back("square", "total"), "can be fed back once");
  CHECK_FAILS_WITH(model.feed_back("x", "x"), "'x' is no output");
}

TEST_CASE("the library throws its own Error, which names the cause") {
  CHECK_THROWS_AS(Model::load("README.md"), opfit::api::Error);
  Model model = Model::load("test/data/segnet/model.tflite");
  CHECK_FAILS_WITH(model.check("tpu"), "there is no target 'tpu'");
  CHECK_FAILS_WITH(model.save("model.bin"), "neither .circle nor .tflite");
  std::vector<opfit::api::Tensor> inputs = model.inputs();
  inputs[0].data.pop_back();
  CHECK_FAILS_WITH(model.run(inputs), "bytes cannot be float32[1,64,96,3]");
  inputs[0].shape = {1, 2};
  CHECK_FAILS_WITH(model.run(inputs), "expects float32[1,64,96,3], found float32[1,2]");
}

TEST_CASE("save writes the model as it is, and a failed convert leaves it so") {
  const std::string path =
      std::filesystem::temp_directory_path() / ("opfit_api_" + std::to_string(getpid()) + ".tflite");
  Model model = Model::load("test/data/segnet/model.tflite");
  const size_t operators = model.check("xnnpack").operators;
  opfit::api::ConvertOptions impossible;
  impossible.input_shapes["0"] = {1, 64, 96, 5};
  CHECK_THROWS_AS(model.convert(impossible), opfit::api::Error);
  model.save(path);
  CHECK(Model::load(path).check("xnnpack").operators == operators);
  model.convert({.target = "xnnpack"});
  model.save(path);
  CHECK(Model::load(path).check("xnnpack").problems.empty());
  std::filesystem::remove(path);
}

TEST_CASE("one sample in memory is enough to verify, as one file is") {
  const opfit::api::Source source{"test/data/segnet/model.tflite"};
  opfit::api::VerifyOptions options;
  options.samples = {Model::load(source.path).inputs()};
  CHECK(opfit::api::verify(source, source, options).status == 0);
}
