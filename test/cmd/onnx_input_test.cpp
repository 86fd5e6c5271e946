// The commands on ONNX files. The peer tests hold each operator's import to ONNX Runtime.
#include <filesystem>

#include "base/files.hpp"
#include "driver/model_input.hpp"
#include "driver/onnx_output.hpp"
#include "evaluate/expected_results.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/messages.hpp"
#include "format/onnx/reader.hpp"
#include "format/tensor_files.hpp"
#include "import/onnx_node.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/generated_docs.hpp"
#include "support/message.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

constexpr const char* cnn_onnx = "test/data/onnx/cnn.onnx";
constexpr const char* cnn_inputs = "test/data/onnx/inputs.npz";
constexpr const char* cnn_expected = "test/data/onnx/expected.npz";

// From the float input `x` to the output `y`.
onnx::ModelProto onnx_model(const Shape& shape, std::vector<onnx::NodeProto> nodes,
                            std::vector<NamedArray> constants = {}) {
  return {.opset = 17,
          .graph = {"main", {{"x", DType::FLOAT32, shape, {"length"}}}, {{"y"}}, std::move(nodes)},
          .initializers = std::move(constants)};
}

std::string onnx_text(const onnx::ModelProto& model) { return std::string(joined(encode(model, "", nullptr)).text()); }

onnx::ModelProto onnx_with_weights() {
  return onnx_model({1024}, {{"Mul", {"x", "w"}, {"y"}}}, {{"w", Array::of({1024}, std::vector<float>(1024, 3))}});
}

// Saves folder/in.onnx, which names `location`, and its data at `data_name`.
std::string save_with_data(const Shell& shell, const std::string& location, const std::string& data_name) {
  std::vector<Bytes> weights;
  const std::vector<Bytes> model = encode(onnx_with_weights(), location, &weights);
  shell.save(data_name, joined(weights).text());
  return shell.save("folder/in.onnx", joined(model).text());
}

// A field of a protocol buffer that holds fewer than 128 bytes.
std::string short_field(std::string_view key, const std::string& body) {
  return cat(key, std::string(1, static_cast<char>(body.size())), body);
}

}  // namespace

TEST_CASE("every command reads ONNX, whatever the file's name") {
  const Shell shell;
  const std::string in = shell.save("model.bin", read_file(cnn_onnx).text()), out = shell.path("out.tflite");
  const Finished done = shell.opfit({"convert", in, out, "-v"});
  CHECK(done.said("7 ONNX nodes -> "));
  CHECK(done.said("import-onnx"));
  CHECK(shell.opfit({"inspect", out}).said("min_runtime_version"));
  CHECK(shell.opfit({"inspect", in}).said("onnx model"));
  CHECK(shell.opfit({"inspect", in}).said("the imported graph"));
  CHECK(shell.opfit({"verify", in, out}).said("the import itself was not checked"));
  for (const std::vector<std::string>& words : {std::vector<std::string>{"check", in},
                                                {"run", in, "--input", cnn_inputs},
                                                {"bench", in, "--runs", "1"},
                                                {"compare", in, out},
                                                {"reduce", in, shell.path("part.tflite"), "--", "false"},
                                                {"convert", in, shell.path("out.cc"), "--target", "tflite-micro"},
                                                {"convert", in, shell.path("out.circle"), "--verify"},
                                                {"convert", in, shell.path("out.onnx"), "--verify"}}) {
    const Finished other = shell.opfit(words);
    CAPTURE(words, other.err);
    CHECK(other.status == 0);
  }
  shell.save("models/a.ONNX", read_file(cnn_onnx).text());
  CHECK(shell.opfit({"convert", shell.path("models"), "--out-dir", shell.path("all"), "--to", "tflite"}).status == 0);
  CHECK(shell.contents("all/a.tflite") == shell.contents("out.tflite"));
}

TEST_CASE("ONNX is recognised when ir_version is not its first field") {
  const Shell shell;
  const std::string text = onnx_text(onnx_with_weights());
  CHECK(shell.opfit({"run", shell.save("in", text.substr(2) + text.substr(0, 2))}).status == 0);
}

TEST_CASE("a later verify allows for a conversion that fixed the sizes and quantised") {
  const Shell shell;
  const std::string out = shell.path("out.tflite");
  CHECK(shell
            .opfit({"convert", cnn_onnx, out, "--input-shape", "1,3,16,12", "--quantize", "int8", "--calibration",
                    cnn_inputs, "--channels-last", "--input-type", "int8"})
            .status == 0);
  CHECK(operator_names(load_model(out).main()).find("TRANSPOSE") == std::string::npos);
  CHECK(shell.opfit({"verify", cnn_onnx, out}).said("Outputs are approximate"));
}

TEST_CASE("run and verify take sizes from the arrays where an axis cannot stay dynamic") {
  const Shell shell;
  const std::string in = shell.save("in.onnx", onnx_text(onnx_model({dynamic_dim, 1, dynamic_dim, dynamic_dim},
                                                                    {{"LpPool",
                                                                      {"x"},
                                                                      {"y"},
                                                                      {{"kernel_shape", onnx::Integers{3, 3}},
                                                                       {"strides", onnx::Integers{2, 2}},
                                                                       {"auto_pad", "SAME_LOWER"}}}})));
  const std::string x = shell.save("x.npy", write_npy(Array::of({1, 1, 4, 4}, std::vector<float>(16, 2))).text());
  CHECK(shell.opfit({"run", in}).said("--input-shape x=length,1,?,?"));
  CHECK(shell.opfit({"run", in, "--input", x}).said("float32[1,1,2,2]"));
  CHECK(shell.opfit({"convert", in, shell.path("out.tflite"), "--input-shape", "1,1,6,6"}).status == 0);
  CHECK(shell.opfit({"verify", in, shell.path("out.tflite")}).said("Outputs match"));
}

TEST_CASE("--expected compares the written file with the source framework's results") {
  const Shell shell;
  const auto convert = [&](const std::string& expected, const std::string& flag = "--optimize") {
    return shell.opfit({"convert", cnn_onnx, shell.path("out.tflite"), "--verify", "--input", cnn_inputs, "--expected",
                        expected, flag});
  };
  std::vector<NamedArray> arrays = read_arrays(cnn_expected);
  std::vector<double> scores = arrays[0].array.reals();
  scores[3] += 0.01;
  const Array wrong = Array::of_reals(arrays[0].array.type, scores);
  CHECK(convert(shell.save("y.npz", write_npz({{"scores", wrong}}).text())).status == 4);
  CHECK(convert(shell.save("y.npz", write_npz({{"logits", wrong}}).text())).said("but the outputs are 0 'scores'"));
  CHECK(shell.listing() == "y.npz");

  CHECK(
      convert(shell.save("y.npz", write_npz({{"arr_1", arrays[1].array}}).text())).said("nothing for output 'scores'"));
  CHECK(convert(cnn_expected).said("Outputs match on the inputs that have expected results"));
  CHECK(convert(cnn_expected, "--channels-last").status == 0);
  CHECK(convert(cnn_expected, "--quantize=float16").said("Outputs are approximate"));
  CHECK(shell.opfit({"convert", cnn_onnx, shell.path("out.tflite"), "--verify", "--expected", cnn_expected}).status ==
        2);
  CHECK(shell
            .opfit({"convert", segnet_model, shell.path("out.tflite"), "--verify", "--input",
                    "test/data/segnet/inputs.npz", "--expected", "test/data/segnet/expected.npz"})
            .status == 0);
}

TEST_CASE("--channels-last changes NCHW images, and nothing else") {
  const Shell shell;
  const std::string nchw = shell.path("nchw.tflite"), nhwc = shell.path("nhwc.tflite");
  REQUIRE(shell.opfit({"convert", cnn_onnx, nchw}).status == 0);
  for (const std::string& in : {std::string(cnn_onnx), nchw}) {
    const Finished done = shell.opfit({"convert", in, nhwc, "--channels-last", "--verify"});
    CHECK(done.said("input 'image' is float32[-1,16,12,3]"));
    CHECK(done.said("output 'features' is float32[-1,8,6,4]"));
    const Model model = load_model(nhwc);
    CHECK(model.main().nodes().front().op == Op::CONV_2D);
    CHECK(model.main().outputs()[1]->producer()->op != Op::TRANSPOSE);
    CHECK(shell.opfit({"verify", in, nhwc}).status == 0);
    CHECK(shell.opfit({"verify", in, nhwc, "--exact"}).status == 4);
  }
  CHECK(shell.opfit({"convert", nhwc, nchw, "--channels-last"}).said("--channels-last changed nothing"));

  const std::string grey =
      shell.save("grey.onnx", onnx_text(onnx_model({1, 1, 6, 4}, {{"Conv", {"x", "w"}, {"y"}}},
                                                   {{"w", Array::of({1, 1, 2, 2}, std::vector<float>{1, 2, 3, 4})}})));
  const Finished done = shell.opfit({"convert", grey, nhwc, "--channels-last", "--verify"});
  CHECK(done.said("input 'x' is float32[1,6,4,1]"));
  CHECK(done.said("output 'y' is float32[1,5,3,1]"));
}

TEST_CASE("an ONNX output keeps the names of dynamic axes") {
  const Shell shell;
  REQUIRE(shell.opfit({"convert", cnn_onnx, shell.path("out.onnx")}).status == 0);
  const Bytes file = read_file(shell.path("out.onnx"));
  const onnx::StoredGraph graph = onnx::parse_model(file).graph;
  CHECK(graph.inputs[0].shape.value()[0].name == "batch");
  CHECK(graph.outputs[1].shape.value()[0].name == "batch");
}

TEST_CASE("float64 is computed in float32, unless --exact forbids it") {
  const Shell shell;
  const std::string in = shell.save("in.onnx", onnx_text(onnx_model({4}, {{"Cast", {"x"}, {"wide"}, {{"to", 11}}},
                                                                          {"Exp", {"wide"}, {"e"}},
                                                                          {"Cast", {"e"}, {"y"}, {{"to", 1}}}})));
  CHECK(shell.opfit({"convert", in, shell.path("out.tflite")}).said("float64 values are computed in float32"));
  CHECK(shell.opfit({"convert", in, shell.path("out.tflite"), "--exact"}).status == 1);
}

TEST_CASE("one message lists every operator that cannot be imported") {
  const Shell shell;
  const std::string in = shell.save("in.onnx", onnx_text(onnx_model({4}, {{"Relu", {"x"}, {"a"}, {{"unheard_of", 1}}},
                                                                          {"Frobnicate", {"a"}, {"b"}},
                                                                          {"Frobnicate", {"b"}, {"c"}},
                                                                          {"Twiddle", {"c"}, {"y"}}})));
  const Finished done = shell.opfit({"convert", in, shell.path("out.tflite")});
  CHECK(done.status == 1);
  for (const char* part : {"unheard_of", "Frobnicate 'b' and 1 more", "Twiddle 'y'"}) CHECK(done.said(part));
  CHECK(shell.listing() == "in.onnx");
}

TEST_CASE("an ONNX file that is cut short is refused") {
  const Bytes whole = read_file(cnn_onnx);
  const size_t graph_end = whole.text().rfind("features");
  for (size_t size = 0; size < graph_end; size += 7) CHECK_THROWS_AS(read_input({"cut", whole.slice(0, size)}), Error);
}

TEST_CASE("external data must lie in the model's folder") {
  const Shell shell;
  const auto convert = [&](const std::string& in) { return shell.opfit({"convert", in, shell.path("out.tflite")}); };
  CHECK(convert(save_with_data(shell, "../outside", "outside")).said("outside the model's folder"));
  CHECK(convert(save_with_data(shell, shell.path("outside"), "outside")).said("outside the model's folder"));
  std::filesystem::create_symlink(shell.path("outside"), shell.path("folder/link"));
  CHECK(convert(save_with_data(shell, "link", "outside")).said("outside the model's folder"));
  CHECK(convert(save_with_data(shell, "missing", "outside")).said("not beside the model"));

  const std::string in = save_with_data(shell, "sub/weights", "folder/sub/weights");
  CHECK(convert(in).status == 0);
  CHECK(message_of([&] { read_input({in, read_file(in)}); }).find("must be given as a file") != std::string::npos);
  shell.save("folder/sub/weights", "short");
  CHECK(convert(in).said("too short"));
}

TEST_CASE("no output overwrites its input's external data") {
  const Shell shell;
  const std::string in = save_with_data(shell, "in.tflite", "folder/in.tflite"), data = shell.path("folder/in.tflite");
  const std::string before = shell.contents("folder/in.tflite");
  CHECK(shell.opfit({"convert", in, data}).status == 2);
  CHECK(shell.opfit({"convert", in, "--out-dir", shell.path("folder"), "--to", "tflite"}).status == 2);
  CHECK(shell.opfit({"convert", in, shell.path("out.tflite"), "--report", data}).status == 2);
  CHECK(shell.opfit({"run", in, "--output", data}).status == 2);
  CHECK_THROWS_AS(convert_file(in, data, {}), Error);
  CHECK(shell.contents("folder/in.tflite") == before);
}

TEST_CASE("--resume notices new external data") {
  const Shell shell;
  const std::vector<std::string> words{"convert", save_with_data(shell, "w", "folder/w"), "--out-dir",
                                       shell.path("out"), "--resume"};
  shell.opfit(words);
  CHECK(shell.opfit(words).said("up to date"));
  shell.save("folder/w", std::string(4096, '@'));
  CHECK(!shell.opfit(words).said("up to date"));
}

TEST_CASE("a written model is read back with its external data") {
  std::vector<Bytes> weights;
  const std::vector<Bytes> model = encode(onnx_with_weights(), "out.onnx.data", &weights);
  CHECK(operator_names(read_back({model, weights}, "some/out.onnx").main()) == "MUL");
  CHECK_THROWS_AS(read_back({model, weights}, "some/other.onnx"), Error);
}

TEST_CASE("imported weights are views into the file") {
  const Bytes file = joined(encode(onnx_with_weights(), "", nullptr));
  const Model model = read_input({"in", file}).model;
  const std::byte* data = model.main().nodes().front().input(1)->data.data();
  CHECK((data >= file.data() && data < file.data() + file.size()));
}

TEST_CASE("subgraphs and function calls have a limit on their depth") {
  const Shell shell;
  onnx::ModelProto nested = onnx_model({4}, {{"Relu", {"x"}, {"y"}}});
  for (int depth = 0; depth <= onnx::max_nesting; ++depth)
    nested.graph.nodes = {{"If", {"x"}, {"y"}, {{"then_branch", encode(nested.graph)}}}};
  CHECK(shell.opfit({"inspect", shell.save("in.onnx", onnx_text(nested))}).said("nested more than 64 deep"));

  const std::string call = short_field("\x0a", "x") + short_field("\x12", "y") + short_field("\x22", "Again");
  const std::string function =
      short_field("\x0a", "Again") + short_field("\x22", "x") + short_field("\x2a", "y") + short_field("\x3a", call);
  const std::string recursive =
      onnx_text(onnx_model({4}, {{"Again", {"x"}, {"y"}}})) + short_field("\xca\x01", function);
  CHECK(shell.opfit({"inspect", shell.save("in.onnx", recursive)}).said("nested more than 64 deep"));
}

TEST_CASE("the table of imported operators is up to date") {
  check_generated("docs/importing-onnx.md", "imports", importer::import_table());
}
