#include "targets/runtime_release.hpp"

#include "targets/fit.hpp"
#include "targets/passes.hpp"
#include "targets/rules.hpp"
#include "transforms/metadata/operator_releases.hpp"
#include "transforms/metadata/runtime_version.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

using transforms::release_numbers;

Finding newer_operator(const Node& node, const std::string& release) {
  if (node.op == Op::CUSTOM) return std::nullopt;
  const int version = std::max(node.version, ops::find_definition(node) != nullptr ? ops::version_for(node) : 1);
  const std::string_view first = transforms::first_release_with(node.op, version);
  if (first.empty()) return "no release of TensorFlow Lite declares it";
  return finding_when(release_numbers(first) > release_numbers(release), "version ", version, " came in ", first);
}

Target release_target(const std::string& release) {
  Target target{.name = release, .product = cat("TensorFlow Lite ", release), .has_fallback = false};
  target.operators.assign(std::begin(fb::EnumValuesBuiltinOperator()), std::end(fb::EnumValuesBuiltinOperator()));
  target.rules.push_back({.id = "runtime-version",
                          .must = cat(target.product, " must have the operator"),
                          .violation = [release](const Node& node) { return newer_operator(node, release); }});
  target.preferred = {&transforms::lowest_version()};
  return target;
}

}  // namespace

rewrite::Pass fit_runtime_release(const std::string& release) {
  return {"fit-runtime-version", [release](rewrite::PassContext& context) {
            const Target target = release_target(release);
            legalize(target).run(context);
            for (const Graph& graph : context.model.subgraphs)
              for (const Node& node : graph.nodes())
                if (const Finding found = newer_operator(node, release))
                  context.log.refusals.push_back(
                      cat(node.label(), " is too new for ", target.product, ": ", *found,
                          context.obstacles.contains(&node) ? cat(". Tried: ", context.obstacles[&node]) : ""));
          }};
}

}  // namespace opfit::targets
