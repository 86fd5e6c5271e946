#include "format/model_paths.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// A SPLIT into six, which XNNPACK lacks but convert can mend, and perhaps a CUMSUM, which it cannot.
std::string save_unfit(const Shell& shell, bool hopeless) {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {2, 12}});
  if (hopeless) x = sketch.make(Op::CUMSUM, {x, sketch.int32(1)});
  sketch.output(sketch.make_all(Op::SPLIT, {sketch.int32(1), x}, {{opt::num_splits, 6}}, std::vector<Result>(6)));
  return shell.save("in.tflite", model);
}

}  // namespace

TEST_CASE("check says what does not fit and whether convert mends it") {
  const Shell shell;
  const std::string model = save_unfit(shell, false);
  const Finished before = shell.opfit({"check", model, "--target", "xnnpack"});
  CHECK(before.status == 3);
  CHECK(before.said("convert can make it fit"));
  CHECK(before.said("before: 0 of 1 operator (0%) on xnnpack, in 0 partitions"));
  CHECK(before.said("convert fixes SPLIT 'out0'"));
  CHECK(shell.opfit({"check", model, "--target", "xnnpack", "--json"}).said(R"("convert_mends_it": true)"));

  const std::string output = shell.path("out.tflite");
  CHECK(shell
            .opfit({"convert", model, output, "--target", "xnnpack", "--strict", "--verify", "--report",
                    shell.path("r.json")})
            .status == 0);
  CHECK(shell.contents("r.json").find("even_split3 axis=1") != std::string::npos);
  CHECK(shell.opfit({"check", output, "--target", "xnnpack"}).status == 0);
}

TEST_CASE("an operator that cannot fit is a warning, or with --strict an error that writes nothing") {
  const Shell shell;
  const std::string model = save_unfit(shell, true);
  const Finished strict = shell.opfit({"convert", model, shell.path("out.tflite"), "--target", "xnnpack", "--strict"});
  CHECK(strict.status == 3);
  CHECK(strict.said("XNNPACK does not support CUMSUM [operator]"));
  CHECK(shell.listing() == "in.tflite");

  const Finished lenient = shell.opfit({"convert", model, shell.path("out.tflite"), "--target", "xnnpack"});
  CHECK(lenient.status == 0);
  CHECK(lenient.err.find("warning") != std::string::npos);
  CHECK(shell.opfit({"convert", model, shell.path("out.tflite"), "--strict"}).status == 2);
  CHECK(shell.opfit({"check", model, "--target", "tpu"}).status == 2);
}

TEST_CASE("--io-int32 narrows the interface, and still verifies") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* table = sketch.input({DType::FLOAT32, {5, 4}});
  Tensor* rows = sketch.gather(table, sketch.input({DType::INT64, {3}}), 0);
  sketch.output(sketch.make(Op::ARG_MAX, {rows, sketch.int32(1)}, {{opt::output_type, DType::INT64}}, DType::INT64));
  REQUIRE(shell
              .opfit({"convert", shell.save("in.tflite", model), shell.path("out.tflite"), "--target", "tim-vx",
                      "--io-int32", "--strict", "--verify"})
              .status == 0);
  const Model narrowed = load_model(shell.path("out.tflite"));
  CHECK(operator_names(narrowed.main()) == "GATHER ARG_MAX");
  CHECK(narrowed.main().inputs()[1]->name == "in1");
  CHECK(narrowed.main().inputs()[1]->dtype() == DType::INT32);
}

TEST_CASE("targets lists the targets, and shows one's rules") {
  const Shell shell;
  CHECK(shell.opfit({"targets"}).said("tim-vx"));
  CHECK(shell.opfit({"targets", "mlu"}).said("| rank | all | the rank must be at most 4"));
}

TEST_CASE("a printed target file can be edited and used, and a broken one is bad input") {
  const Shell shell;
  const std::string board =
      shell.save("board.toml", "without = ['SPLIT']\n" + shell.opfit({"targets", "xnnpack", "--toml"}).out);
  const Finished done =
      shell.opfit({"convert", save_unfit(shell, false), shell.path("out.tflite"), "--target", board, "--strict", "-v"});
  CHECK(done.status == 0);
  CHECK(done.said("split-as-slices"));
  CHECK(done.said("\n  legalize "));
  CHECK(shell.opfit({"targets", shell.save("bad.toml", "format = 1\nnmae = 'x'")}).status == 1);
}

TEST_CASE("operators that break the same rule share a warning, unless -v is given") {
  const Shell shell;
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {4}});
  for (int i = 0; i < 30; ++i) x = sketch.make(Op::CUMSUM, {x, sketch.int32(0)});
  sketch.output(x);
  std::vector<std::string> words{"convert", shell.save("in.tflite", model), shell.path("out.tflite"), "--target",
                                 "xnnpack"};
  const std::string warnings = shell.opfit(words).err;
  CHECK(std::ranges::count(warnings, '\n') == 1);
  CHECK(warnings.find(": XNNPACK does not support CUMSUM [operator]. In CUMSUM '") != std::string::npos);
  CHECK(warnings.ends_with(" and 29 more\n"));
  words.emplace_back("-v");
  CHECK(std::ranges::count(shell.opfit(words).err, '[') == 30);
}

TEST_CASE("check without a target has a row for each") {
  const Shell shell;
  const Finished done = shell.opfit({"check", save_unfit(shell, false)});
  CHECK(done.status == 0);
  CHECK(done.said("\nxnnpack       no        yes            SPLIT 'out0': "));
  CHECK(done.said("\ntflite-micro  yes       yes\n"));
  CHECK(done.said("\nethos-u       no        no "));
}

TEST_CASE("an output named like C source is an aligned array of the model's bytes") {
  const Shell shell;
  const std::string model = save_unfit(shell, false);
  REQUIRE(shell.opfit({"convert", model, shell.path("out.tflite")}).status == 0);
  REQUIRE(shell.opfit({"convert", model, shell.path("my-model.cc"), "--verify"}).status == 0);
  const std::string source = shell.contents("my-model.cc");
  std::string bytes;
  for (size_t at = source.find("0x"); at != std::string::npos; at = source.find("0x", at + 2))
    bytes += static_cast<char>(std::stoi(source.substr(at, 4), nullptr, 16));
  CHECK(bytes == shell.contents("out.tflite"));
  CHECK(source.find("alignas(16) extern const unsigned char g_my_model[] = {") != std::string::npos);
  CHECK(source.ends_with(cat("g_my_model_len = ", bytes.size(), ";\n")));
}
