#include <filesystem>

#include "base/files.hpp"
#include "evaluate/comparison.hpp"
#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// out0 = in0 * in1, with a signature that calls them left, right and product.
std::string save_product(const Shell& shell) {
  Model model;
  Sketch sketch(model);
  Tensor* left = sketch.input({DType::FLOAT32, {dynamic_dim, 2}});
  Tensor* right = sketch.input({DType::FLOAT32, {}});
  sketch.output(sketch.mul(left, right));
  model.signatures.push_back(
      {"times", 0, {{"left", left}, {"right", right}}, {{"product", model.main().outputs()[0]}}});
  return shell.save("product.tflite", model);
}

}  // namespace

TEST_CASE("run gives TensorFlow's results for a SegNet, on every instruction set", "[threads]") {
  const Shell shell;
  const std::vector<NamedArray> want = read_npz(read_file("test/data/segnet/expected.npz"));
  for (const kernels::Isa isa : kernels::runnable_isas()) {
    REQUIRE(shell
                .opfit({"run", segnet_model, "--input", "test/data/segnet/inputs.npz", "--output",
                        shell.path("out.npz"), "--isa", std::string(name_of(isa)), "--threads", "2"})
                .status == 0);
    const std::vector<NamedArray> got = read_npz(read_file(shell.path("out.npz")));
    REQUIRE(got.size() == 2);
    for (size_t i = 0; i < got.size(); ++i) CHECK(!compare(want[i].array, got[i].array, {}).differs());
  }
}

TEST_CASE("inputs go by tensor name, signature name, position or order") {
  const Shell shell;
  const std::string model = save_product(shell);
  const Array left = floats({2, 2}, {1, 2, 3, 4});
  const Array right = floats({}, {10});
  const std::string summary = "out0: float32[2,2]\n  10 20 30 40\n";
  for (const auto& [first, second] : {std::pair{"in0", "in1"}, {"left", "right"}, {"0", "arr_1"}}) {
    write_file(shell.path("in.npz"), write_npz({{second, right}, {first, left}}));
    CHECK(shell.opfit({"run", model, "--input", shell.path("in.npz"), "--signature", "times"}).out == summary);
  }
  write_file(shell.path("left.raw"), left.data);
  write_file(shell.path("right.npy"), write_npy(right));
  CHECK(shell.opfit({"run", model, "--input", shell.path("left.raw"), shell.path("right.npy")}).out == summary);
}

TEST_CASE("a wrong input says what was expected and what was found") {
  const Shell shell;
  const std::string model = save_product(shell);
  const auto refusal = [&](const std::vector<NamedArray>& members) {
    write_file(shell.path("in.npz"), write_npz(members));
    return shell.opfit({"run", model, "--input", shell.path("in.npz")});
  };
  CHECK(refusal({{"x", floats({}, {1})}}).said("no input 'x'; the model has 0 'in0' or 'left', 1 'in1' or 'right'"));
  CHECK(refusal({{"left", floats({1, 1}, {1})}}).said("'in0' expects float32[-1,2], found float32[1,1]"));
  CHECK(refusal({{"right", int32s({}, {1})}}).said("'in1' expects float32[], found int32[]"));
  CHECK(refusal({{"right", floats({}, {1})}}).said("'in0' expects float32[-1,2], but no input file has it"));
  CHECK(shell.opfit({"run", model, "--input", shell.save("short.raw", "abc")}).said("8 bytes; found a raw file of 3"));
  CHECK(shell.opfit({"run", model, "--signature", "plus"}).said("no signature 'plus'; the model has 'times'"));
}

TEST_CASE("--input-shape resizes an input for a run") {
  const Shell shell;
  const std::string model = save_product(shell);
  CHECK(shell.opfit({"run", model, "--input-shape", "left=3,5"}).said("out0: float32[3,5]"));
  CHECK(shell.opfit({"run", model, "--input-shape", "left=3"}).said("has shape [-1,2], so it cannot become [3]"));
  CHECK(shell.opfit({"run", model, "--input-shape", "3,5"}).said("needs a name"));
  for (const char* malformed : {"left=3,", "left=3x5", "left=-1,2", "left=99999999999,2"})
    CHECK(shell.opfit({"run", model, "--input-shape", malformed}).status == 2);
}

TEST_CASE("Samsung's flags are accepted, and raw files go by prefix") {
  const Shell shell;
  const Finished converted =
      shell.opfit({"convert", "-V", "--resolve_customop_max_pool_with_argmax", segnet_model, shell.path("m.circle")});
  CHECK(converted.status == 0);
  CHECK(converted.said("debug: "));
  shell.save("x0", std::string(64 * 96 * 3 * 4, '\0'));
  REQUIRE(
      shell
          .opfit({"run", shell.path("m.circle"), "--input-prefix", shell.path("x"), "--output-prefix", shell.path("y")})
          .status == 0);
  CHECK(shell.contents("y0").size() == 64 * 96 * 5 * 4);
  CHECK(shell.contents("y1.shape") == "1,64,96");
}

TEST_CASE("bench reports its runs, and with --profile each operator's kernel and work") {
  const Shell shell;
  const Finished json = shell.opfit({"bench", segnet_model, "--runs", "2", "--json", "--profile"});
  for (const char* entry : {R"("runs": 2)", R"("median_ms": )", R"("arena_bytes": )", R"("macs": 2654208)"})
    CHECK(json.said(entry));
  CHECK(shell.opfit({"bench", save_product(shell), "--runs", "3", "--profile"}).said("over 3 runs"));
}

TEST_CASE("run and --report never overwrite an input, under any name") {
  const Shell shell;
  const std::string model = save_product(shell), link = shell.path("link");
  const std::string left = shell.save("in0", std::string(8, '\0')), right = shell.save("in1", std::string(4, '\0'));
  const std::string before = shell.contents("product.tflite");
  std::filesystem::create_symlink(model, link);
  for (const std::string& output : {model, link, shell.path("./in1")})
    CHECK(shell.opfit({"run", model, "--input", left, "--input", right, "--output", output}).said("would overwrite"));
  CHECK(shell.opfit({"run", model, "--input-prefix", shell.path("in"), "--output-prefix", shell.path("in")})
            .said("would overwrite"));
  CHECK(shell.opfit({"convert", model, shell.path("out.tflite"), "--report", link}).said("a path of its own"));
  CHECK(shell.opfit({"convert", model, "--out-dir", shell.path("out"), "--report", link}).said("a path of its own"));
  CHECK(shell.contents("product.tflite") == before);
  CHECK(shell.listing() == "in0 in1 link product.tflite");
}

TEST_CASE("text of the right size is not read as raw data") {
  const Shell shell;
  const Finished done = shell.opfit({"run", save_product(shell), "--input", shell.save("x.csv", "1.0,2.0\n")});
  CHECK(done.status == 1);
  CHECK(done.said("looks like text"));
}
