#include <flatbuffers/flexbuffers.h>

#include "format/zip_archive.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

constexpr std::string_view markup = R"(<script>"&\)";

std::string save_odd_model(const Shell& shell) {
  Model model;
  Sketch sketch(model);
  flexbuffers::Builder map;
  map.Map([&] {
    map.Float("alpha", 0.5F);
    map.Vector("sizes", [&] { map.Int(3); });
  });
  map.Finish();
  const CustomOperator custom{.name = "Mystery", .options = Bytes::of(map.GetBuffer())};
  Tensor* x = sketch.input({DType::INT8, {dynamic_dim, 4}, Quantization::per_tensor(0.25, -3)});
  sketch.output(sketch.make_all({.op = Op::CUSTOM, .custom = std::make_shared<CustomOperator>(custom)}, {x},
                                {Result().shaped({1})}));
  model.main().outputs()[0]->name = markup;
  model.signatures.push_back({"serve", 0, {{"x", x}}, {}});
  model.metadata.push_back({"version", Bytes::of(std::vector<char>{'1', '.', '5', 0, 0})});
  model.appended_zip = write_zip({{"labels.txt", Bytes::of(std::vector{'a', '\n', 'b'})}});
  return shell.save("odd.tflite", model);
}

}  // namespace

TEST_CASE("inspect counts operators, weights and work, and decodes known options") {
  const Finished shown = Shell().opfit({"inspect", segnet_model, "--json"});
  const int macs = 64 * 96 * 16 * (27 + 5) + 2 * 32 * 48 * 32 * 16 * 9;
  for (const std::string& entry :
       {cat("\"macs\": ", macs), cat(R"("CONV_2D": 4)"), cat(R"("filter_width": 2)"), cat(R"("format": "tflite")")})
    CHECK(shown.said(entry));
}

TEST_CASE("inspect shows quantisation, signatures, metadata, labels and unknown options") {
  const Shell shell;
  const Finished shown = shell.opfit({"inspect", save_odd_model(shell)});
  CAPTURE(shown.out);
  for (const char* line :
       {"input  'in0': int8[-1,4], scale 0.25, zero point -3", "signature 'serve': subgraph 0",
        R"({"alpha":0.5,"sizes":[3]})", "metadata 'version': 5 B, '1.5'", "appended file 'labels.txt': 3 B, 2 lines"})
    CHECK(shown.said(line));
}

TEST_CASE("tensor names stay text in a graph and in a page") {
  const Shell shell;
  const std::string model = save_odd_model(shell);
  CHECK(shell.opfit({"inspect", model, "--dot"}).said(R"(label="<script>\"&amp;\\")"));
  for (const std::vector<std::string>& flags : {std::vector<std::string>{}, {"--target", "mlu"}}) {
    std::vector<std::string> command{"convert", model, shell.path("out.circle"), "--report", shell.path("r.html")};
    command.insert(command.end(), flags.begin(), flags.end());
    REQUIRE(shell.opfit(command).status == 0);
    CHECK(shell.contents("r.html").find("<script") == std::string::npos);
    CHECK(shell.contents("r.html").find(R"(&lt;script&gt;&quot;&amp;\)") != std::string::npos);
  }
}
