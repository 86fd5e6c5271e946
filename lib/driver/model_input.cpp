#include "driver/model_input.hpp"

#include <set>

#include "format/model_file.hpp"
#include "format/onnx/reader.hpp"
#include "ir/copy.hpp"
#include "targets/fit.hpp"
#include "targets/passes.hpp"
#include "targets/runtime_release.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit {
namespace {

constexpr const char* newest_release = "2.22.0";

void require_kernels(PassContext& context, const targets::Target& litert) {
  std::set<std::string> problems;
  for (const Graph& graph : context.model.subgraphs)
    for (const Node& node : graph.nodes()) {
      const std::string missing =
          node.op == Op::CUSTOM ? cat(node.op_name(), " on ", node.input()->dtype()) : ops::missing_support(node);
      if (!missing.empty()) problems.insert(missing);
      for (const targets::Violation& violation :
           missing.empty() ? violations_of(node, litert) : std::vector<targets::Violation>())
        if (violation.rule != "valid") problems.insert(cat(node.label(), ": ", violation.found));
    }
  require(problems.empty(), "LiteRT has no kernel for: ", join(problems, "; "));
}

void run_import_passes(PassContext& context) {
  using namespace transforms;
  const auto run = [&](std::string_view name, auto pass, auto&&... arguments) {
    run_pass({name, [&](PassContext& shared) { pass(shared, arguments...); }}, context);
  };
  const targets::Target litert = targets::release_target(newest_release);
  const CleanupScope everything{.whole_graph = true, .optimizes = true};
  run("clean-up", clean_up_model, everything);
  run("resolve-custom-ops", resolve_custom_ops, custom_operator_patterns());
  run("legalize", targets::legalize, litert);
  run("drop-unused-subgraphs", drop_unused_subgraphs);
  run("check-kernels", require_kernels, litert);
}

}  // namespace

Model read_any_model(const importer::Source& source) {
  if (!onnx::is_onnx(source.file)) return read_model(source.file);
  Model model = importer::import_onnx(source);
  PassContext context(model, {});
  context.checks_invariants = std::getenv("OPFIT_CHECK_IR") != nullptr;
  run_import_passes(context);
  return clone(model);
}

}  // namespace opfit
