#include "base/files.hpp"
#include "base/hash.hpp"
#include "shell.hpp"
#include "support/catch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

std::string segnet_bytes() { return std::string(read_file(segnet_model).text()); }

}  // namespace

TEST_CASE("a batch keeps the folders' structure, survives bad models, and equals single conversions", "[threads]") {
  const Shell shell;
  for (const char* name : {"in/a.tflite", "in/deep er/模型.TFLITE", "in/b.v2.lite", "loose"})
    shell.save(name, segnet_bytes());
  for (const char* name : {"in/bad.tflite", "in/notes.txt", "in/._a.tflite"}) shell.save(name, "not a model");
  const std::vector<std::string> command{"convert",
                                         shell.path("in"),
                                         shell.path("loose"),
                                         shell.path("absent.tflite"),
                                         "--out-dir",
                                         shell.path("in/out"),
                                         "-j",
                                         "3",
                                         "--report",
                                         shell.path("r.json")};
  for (int run = 0; run < 2; ++run) {
    const Finished done = shell.opfit(command);
    CHECK(done.status == 1);
    CHECK(done.out.ends_with("6 models: 4 converted, 2 failed\n"));
    CHECK(done.said("bad.tflite: not a TFLite, Circle or ONNX model"));
  }
  const std::string single = shell.opfit({"convert", shell.path("loose"), "-", "--to", "circle"}).out;
  for (const char* name : {"a", "deep er/模型", "b.v2", "loose"})
    CHECK(shell.contents(cat("in/out/", name, ".circle")) == single);
  CHECK(shell.listing().find("bad.circle") == std::string::npos);
  const std::string report = shell.contents("r.json");
  CHECK(report.find(R"("failed": 2)") != std::string::npos);
  REQUIRE(report.find("absent.tflite") != std::string::npos);
  CHECK(report.find("a.tflite") < report.find("absent.tflite"));
}

TEST_CASE("a batch's status is that of its worst failure") {
  const Shell shell;
  const Finished done =
      shell.opfit({"convert", shell.save("bad.tflite", "no"), shell.save("a.tflite", segnet_bytes()), "--out-dir",
                   shell.path("out"), "--target", "mlu", "--strict", "--keep-custom", "MaxPoolWithArgmax"});
  CHECK(done.status == 3);
  CHECK(done.said("2 models: 1 failed, 1 did not fit"));
}

TEST_CASE("colliding outputs are refused before any work") {
  const Shell shell;
  for (const char* name : {"x/0.tflite", "x/m.tflite", "y/m.lite"}) shell.save(name, segnet_bytes());
  const std::string before = shell.listing();
  const Finished refused = shell.opfit({"convert", shell.path("x"), shell.path("y"), "--out-dir", shell.path("out")});
  CHECK(refused.status == 2);
  CHECK(refused.said("would both be written to"));
  CHECK(shell.listing() == before);

  shell.save("x/y/m.tflite", segnet_bytes());
  CHECK(shell
            .opfit({"convert", shell.path("x/m.tflite"), shell.path("x"), "--out-dir", shell.path("x/y"), "--to",
                    "tflite"})
            .status == 2);
}

TEST_CASE("jobs that lower, verify and replace files side by side do not disturb each other", "[threads]") {
  const Shell shell;
  const Bytes model = read_file("test/data/cases/mpa_3x1_window/model.tflite");
  for (int i = 0; i < 8; ++i) shell.save(cat("in/", i, ".tflite"), model.text());
  for (const std::string target : {"xnnpack", "tim-vx", "mlu", "onert"}) {
    CAPTURE(target);
    const std::string format = target == "mlu" || target == "onert" ? "circle" : "tflite";
    CHECK(shell
              .opfit({"convert", shell.path("in"), "--out-dir", shell.path("out"), "-j", "4", "--target", target,
                      "--verify", "--threads", "2", "--report", shell.path("r.html")})
              .status == 0);
    const std::string single =
        shell.opfit({"convert", shell.path("in/0.tflite"), "-", "--to", format, "--target", target}).out;
    for (int i = 0; i < 8; ++i) CHECK(shell.contents(cat("out/", i, ".", format)) == single);
  }
}

TEST_CASE("a config file gives flags by pattern, and several targets") {
  const Shell shell;
  for (const char* name : {"a.tflite", "small_b.tflite"}) shell.save(name, read_file(segnet_model).text());
  const std::string config = shell.save("flags.toml", R"(target = ["xnnpack", "onert"]
    [models."small_*"]
    target = "gpu"
    until = "nothing"
    [models."*_b.tflite"]
    until = "Reshape_5")");
  const auto convert = [&](const std::string& file) {
    return shell.opfit({"convert", shell.path("."), "--out-dir", shell.path("out"), "--config", file});
  };
  REQUIRE(convert(config).status == 0);
  CHECK(shell.listing() ==
        "a.tflite flags.toml out/onert/a.circle out/small_b.tflite out/xnnpack/a.tflite small_b.tflite");
  shell.opfit(
      {"convert", segnet_model, shell.path("one.bin"), "--to", "tflite", "--target", "gpu", "--until", "Reshape_5"});
  CHECK(shell.contents("one.bin") == shell.contents("out/small_b.tflite"));

  CHECK(convert(shell.save("typo.toml", "[models.none]\nquantise = 'int8'")).said("no flag 'quantise'"));
  CHECK(convert(shell.save("bare.toml", "[models.a.tflite]\nverify = true")).said("a pattern in quotes"));
  CHECK(shell.opfit({"convert", segnet_model, shell.path("x.tflite"), "--config", config}).said("need --out-dir"));
}

TEST_CASE("a report says how the file was made, and --resume keeps its figures") {
  const Shell shell;
  const auto convert = [&](const char* report) {
    return shell.opfit({"convert", segnet_model, "--out-dir", shell.path("out"), "--resume", "--verify", "--target",
                        "xnnpack", "--report", shell.path(report)});
  };
  REQUIRE(convert("first.json").status == 0);
  const Finished again = convert("second.json");
  CHECK((again.said(": up to date; ") && again.said("outputs match")));
  for (const char* report : {"first.json", "second.json"})
    for (const std::string& fact :
         {content_hash({read_file(shell.path("out/model.tflite"))}), std::string("\"--target=xnnpack\""),
          std::string("\"--verify\""), std::string("\"agrees\": true")})
      CHECK(shell.contents(report).find(fact) != std::string::npos);
  CHECK(content_hash({}) == "99aa06d3014798d86001c324468d497f");
}
