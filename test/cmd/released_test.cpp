// Scripts that were written for a release, and files that it wrote, keep working.
#include <nlohmann/json.hpp>

#include <fstream>
#include <set>
#include <sstream>

#include "shell.hpp"
#include "support/catch.hpp"
#include "targets/target_file.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

const std::string released_folder = "test/data/released/";

// The lines of interface.txt that start with `kind`, by their second word.
std::map<std::string, std::vector<std::string>> released_names(std::string_view kind) {
  std::map<std::string, std::vector<std::string>> names;
  std::ifstream file(released_folder + "interface.txt");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string first, subject;
    if (words >> first >> subject && first == kind)
      names[subject].assign(std::istream_iterator<std::string>(words), {});
  }
  REQUIRE(!names.empty());
  return names;
}

void collect_json_keys(const nlohmann::json& json, const std::string& path, std::set<std::string>& keys) {
  if (!json.is_structured()) return;
  for (const auto& item : json.items())
    collect_json_keys(item.value(), json.is_array() ? path : *keys.insert(path + "/" + item.key()).first, keys);
}

}  // namespace

TEST_CASE("every released flag is still there") {
  const Shell shell;
  for (const auto& [command, flags] : released_names("flags")) {
    const Finished help = shell.opfit({command, "--help"});
    for (const std::string& flag : flags) {
      CAPTURE(command, flag);
      CHECK((help.said(flag + " ") || help.said(flag + ",") || help.said(flag + "\n")));
    }
  }
}

TEST_CASE("every released JSON key is still there") {
  const Shell shell;
  const std::map<std::string, std::vector<std::string>> commands{
      {"convert",
       {"convert", segnet_model, "/dev/null", "--to", "circle", "--target", "tim-vx", "--verify", "--report", "-"}},
      {"check", {"check", segnet_model, "--target", "xnnpack", "--json"}},
      {"verify", {"verify", segnet_model, released_folder + "segnet.circle", "--json"}},
      {"inspect", {"inspect", segnet_model, "--json"}},
      {"bench", {"bench", segnet_model, "--runs", "1", "--profile", "--json"}}};
  for (const auto& [command, released] : released_names("keys")) {
    std::set<std::string> keys;
    collect_json_keys(nlohmann::json::parse(shell.opfit(commands.at(command)).out), "", keys);
    for (const std::string& key : released) {
      CAPTURE(command, key);
      CHECK(keys.contains(key));
    }
  }
}

TEST_CASE("every released rule and rewrite keeps its name") {
  for (const auto& [target, ids] : released_names("rules"))
    for (const std::string& id : ids) {
      CAPTURE(target, id);
      CHECK(std::ranges::count(targets::find_target(target)->rules, id, &targets::Rule::id) > 0);
    }
  std::set<std::string_view> names;
  for (const auto* patterns :
       {&transforms::custom_operator_patterns(), &transforms::cleanup_patterns(), &transforms::lowering_patterns()})
    for (const Pattern* pattern : *patterns) names.insert(pattern->name);
  const auto rewrites = released_names("rewrites");
  for (const std::string& name : rewrites.at("all")) {
    CAPTURE(name);
    CHECK(names.contains(name));
  }
}

TEST_CASE("the exit statuses keep their numbers") {
  const Shell shell;
  CHECK(shell.opfit({"inspect", segnet_model}).status == 0);
  CHECK(shell.opfit({"inspect", shell.path("absent.tflite")}).status == 1);
  CHECK(shell.opfit({"check", segnet_model, "--target", "absent"}).status == 2);
  CHECK(shell.opfit({"check", segnet_model, "--target", "xnnpack"}).status == 3);
  CHECK(static_cast<int>(Status::results_differ) == 4);
}

TEST_CASE("files that the first release wrote still open, run and convert without loss") {
  const Shell shell;
  for (const auto& [name, format] : {std::pair("segnet.circle", "circle"), {"segnet_xnnpack.tflite", "tflite"}}) {
    const std::string file = released_folder + name;
    CHECK(shell.opfit({"verify", segnet_model, file}).status == 0);
    REQUIRE(shell.opfit({"convert", file, shell.path("again"), "--to", format}).status == 0);
    CHECK(shell.opfit({"inspect", shell.path("again"), "--dot"}).out == shell.opfit({"inspect", file, "--dot"}).out);
  }
  CHECK(shell.opfit({"check", released_folder + "segnet_xnnpack.tflite", "--target", "xnnpack"}).status == 0);
}
