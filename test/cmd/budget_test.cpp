#include <nlohmann/json.hpp>

#include "format/model_paths.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// The convolution's result takes 256 KiB, and the pooling's a sixteenth of that.
std::string save_wide_model(const Shell& shell) {
  Model model;
  Sketch s(model);
  Random random(1);
  Tensor* x = s.input({DType::FLOAT32, {1, 64, 64, 1}});
  x = s.make(Op::CONV_2D, {x, random_weights(s, random, {16, 3, 3, 1}), random_weights(s, random, {16})},
             {{opt::padding, Padding::SAME}, {opt::stride_h, 1}, {opt::stride_w, 1}});
  x->name = "features <b>" + std::string(2000, 'x');
  s.output(s.make(Op::MAX_POOL_2D, {x},
                  {{opt::stride_h, 4}, {opt::stride_w, 4}, {opt::filter_height, 4}, {opt::filter_width, 4}}));
  model.description = "A wide model";
  model.metadata.push_back({"TFLITE_METADATA", Bytes::of(std::vector<char>(100))});
  return shell.save("in.tflite", model);
}

Finished convert_for_micro(const Shell& shell, const std::string& output, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"convert", shell.path("in.tflite"), shell.path(output), "--target", "tflite-micro"});
  return shell.opfit(flags);
}

}  // namespace

TEST_CASE("--max-arena tiles only as far as the budget needs") {
  const Shell shell;
  save_wide_model(shell);
  const auto report_for = [&](const std::string& budget) {
    const Finished done = convert_for_micro(shell, "out.tflite", {"--max-arena", budget, "--verify", "--report", "-"});
    REQUIRE(done.status == 0);
    return nlohmann::json::parse(done.out);
  };
  CHECK(report_for("1M")["operators_after"] == 2);
  const nlohmann::json loose = report_for("200K"), tight = report_for("64KiB"), least = report_for("min");
  CHECK(loose["after"]["arena_bytes"] <= 200 * 1024);
  CHECK(tight["after"]["arena_bytes"] <= 64 * 1024);
  CHECK(loose["operators_after"] < tight["operators_after"]);
  CHECK(tight["arena"]["extra_macs"] == 0);
  CHECK(least["after"]["arena_bytes"] < tight["after"]["arena_bytes"]);
  CHECK(least["after"]["arena_bytes_32"] < least["after"]["arena_bytes"]);

  const size_t floor = least["after"]["arena_bytes"];
  CHECK(report_for(cat(floor))["after"]["arena_bytes"] == floor);
  const Finished refused =
      convert_for_micro(shell, "small.tflite", {"--max-arena", "10K", "--report", shell.path("report.html")});
  CHECK(refused.status == 3);
  CHECK(refused.said(cat("the least arena that opfit reaches is ", floor, " bytes, and the budget is 10240")));
  CHECK(refused.said("the largest tensors at the peak are '"));
  CHECK(shell.listing() == "in.tflite out.tflite report.html");
  CHECK(shell.contents("report.html").find("Live memory by operator") != std::string::npos);
  CHECK(shell.contents("report.html").find("features <b>") == std::string::npos);
}

TEST_CASE("a target file states the budgets, and a flag overrides it") {
  const Shell shell;
  const std::string in = save_wide_model(shell), out = shell.path("out.tflite");
  const std::string board =
      shell.save("board.toml", "format = 1\nextends = 'tflite-micro'\nmax_arena = '100K'\nmax_flash = 2000\n");
  const Finished checked = shell.opfit({"check", in, "--target", board, "--max-flash", "1M"});
  CHECK((checked.status == 3 && checked.said("convert fixes the model: the arena must be at most 102400 bytes")));
  CHECK(shell.opfit({"check", in, "--target", board}).said("cannot fix: the file must be at most 2000 bytes"));
  const Finished refused = shell.opfit({"convert", in, out, "--target", board});
  CHECK((refused.status == 3 && refused.said("the flash budget is 2000; --strip removes")));
  CHECK(shell.listing() == "board.toml in.tflite");
  CHECK(shell.opfit({"convert", in, out, "--target", board, "--max-flash", "1M"}).status == 0);
  CHECK(shell.opfit({"check", out, "--target", board, "--max-flash", "1M"}).status == 0);
}

TEST_CASE("a target file can leave the placement to the runtime") {
  const Shell shell;
  Model model;
  Sketch s(model);
  s.output(s.make(Op::RELU, {s.input({DType::FLOAT32, {1000}})}));
  const std::string in = shell.save("in.tflite", model), out = shell.path("out.tflite");
  for (const bool has_plan : {true, false}) {
    const std::string target =
        shell.save("t.toml", cat("format = 1\nextends = 'tflite-micro'\nmemory_plan = ", has_plan ? "true" : "false"));
    REQUIRE(shell.opfit({"convert", in, out, "--target", target}).status == 0);
    CHECK(load_model(out).metadata.size() == (has_plan ? 1 : 0));
  }
}

TEST_CASE("a budget that makes no sense, or that the target cannot check, is refused") {
  const Shell shell;
  const std::string in = save_wide_model(shell), out = shell.path("out.tflite");
  for (const char* size : {"0", "12X", "K", "nan", "1e30"})
    CHECK(convert_for_micro(shell, "out.tflite", {"--max-arena", size}).status == 2);
  const Finished npu = shell.opfit({"convert", in, out, "--target", "ethos-u", "--max-arena", "1M"});
  CHECK((npu.status == 2 && npu.said("--optimise Size")));
  CHECK(shell.opfit({"convert", in, out, "--target", "ethos-u"}).said("memory was not checked"));
}

TEST_CASE("--strip keeps only the names of inputs and outputs, and the memory plan") {
  const Shell shell;
  const std::string in = save_wide_model(shell), out = shell.path("out.tflite");
  CHECK(shell.opfit({"convert", in, out, "--max-flash", "2K"}).status == 3);
  CHECK(shell.opfit({"convert", in, out, "--max-flash", "2K", "--strip", "--verify"}).status == 0);
  REQUIRE(convert_for_micro(shell, "out.tflite", {"--max-arena", "64K", "--strip", "--verify"}).status == 0);
  const Model model = load_model(out);
  CHECK((!model.description && model.metadata.size() == 1 && model.metadata[0].name == "OfflineMemoryAllocation"));
  for (const Tensor& tensor : model.main().tensors())
    CHECK(tensor.name.empty() != (tensor.is_input() || tensor.is_exposed()));
}

TEST_CASE("a C source file gets a header, unless the user has one of that name") {
  const Shell shell;
  save_wide_model(shell);
  for (int again = 0; again < 2; ++again) CHECK(!convert_for_micro(shell, "model.cc", {}).said("left as it is"));
  CHECK(shell.contents("model.h").find("resolver.AddMaxPool2D()") != std::string::npos);
  shell.save("model.h", "// mine\n");
  CHECK(convert_for_micro(shell, "model.cc", {}).said("model.h' was left as it is"));
  CHECK(shell.contents("model.h") == "// mine\n");
  CHECK(convert_for_micro(shell, "small.cc", {"--max-arena", "1K"}).status == 3);
  CHECK(shell.listing() == "in.tflite model.cc model.h");
}
