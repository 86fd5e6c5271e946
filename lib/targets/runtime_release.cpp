#include "targets/runtime_release.hpp"

#include "targets/fit.hpp"
#include "targets/release_lowerings.hpp"
#include "targets/rules.hpp"
#include "targets/target_file.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
#include "transforms/metadata/operator_releases.hpp"
#include "transforms/metadata/runtime_version.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

using transforms::KernelGap;
using transforms::release_numbers;
using transforms::ReleaseNumbers;

constexpr std::string_view every_release = R"toml(
format = 1
fallback = false
checks = ["depth-multiplier"]
)toml";

bool is_before(const ReleaseNumbers& release, unsigned minor) { return release < ReleaseNumbers{2, minor}; }

Finding newer_operator(const Node& node, const ReleaseNumbers& release) {
  if (node.op == Op::CUSTOM) return std::nullopt;
  const int version = transforms::effective_version(node);
  const std::string_view first = transforms::first_release_with(node.op, version);
  if (first.empty()) return cat("no known release has version ", version);
  return finding_when(release_numbers(first) > release, "version ", version, " came in ", first);
}

// The gap that is fixed last, so that the message names a release that works.
Finding open_gap(const Node& node, const ReleaseNumbers& release) {
  std::vector<const KernelGap*> gaps = transforms::kernel_gaps_of(node);
  std::erase_if(gaps, [&](const KernelGap* gap) {
    return !is_before(release, gap->fixed_in) || (gap->broken_in > 0 && is_before(release, gap->broken_in));
  });
  if (gaps.empty()) return std::nullopt;
  const KernelGap& last = *std::ranges::max(gaps, {}, &KernelGap::fixed_in);
  return cat(describe_gap(last, node),
             last.fixed_in == KernelGap::never ? " works in no release" : cat(" works from 2.", last.fixed_in));
}

void warn_of_later_gaps(PassContext& context, const Node& node, const ReleaseNumbers& release) {
  for (const KernelGap* gap : transforms::kernel_gaps_of(node))
    if (gap->broken_in > 0 && is_before(release, gap->broken_in))
      context.warn(node, cat(describe_gap(*gap, node), " is broken in TensorFlow Lite 2.", gap->broken_in,
                             " and works again from 2.", gap->fixed_in, "; convert again for a release in between"));
}

}  // namespace

Target release_target(const std::string& release) {
  const ReleaseNumbers numbers = release_numbers(release);
  Target target = parse_target(every_release, release);
  target.product = cat("TensorFlow Lite ", release);
  target.operators.assign(std::begin(fb::EnumValuesBuiltinOperator()), std::end(fb::EnumValuesBuiltinOperator()));
  target.rules.push_back({.id = "runtime-version",
                          .must = cat(target.product, " must have the operator"),
                          .violation = [numbers](const Node& node) { return newer_operator(node, numbers); }});
  target.rules.push_back({.id = "runtime-kernel",
                          .must = cat(target.product, " must compute this form"),
                          .violation = [numbers](const Node& node) { return open_gap(node, numbers); }});
  // The exact ones come first, since they may be enough.
  target.preferred = {&transforms::lowest_version(), &transforms::explicit_bias(),
                      &transforms::flatten_fully_connected()};
  target.preferred.insert(target.preferred.end(), release_lowerings().begin(), release_lowerings().end());
  return target;
}

void check_runtime_release(PassContext& context, const Target& target, const std::string& release) {
  const ReleaseNumbers numbers = release_numbers(release);
  for (const Graph& graph : context.model.subgraphs)
    for (const Node& node : graph.nodes()) {
      warn_of_later_gaps(context, node, numbers);
      for (const Violation& violation : violations_of(node, target)) {
        if (violation.rule == "valid") continue;
        const bool is_too_new = violation.rule == "runtime-version";
        context.log.refusals.push_back(
            {cat(node.label(), is_too_new ? " is too new for " : " does not run on ", target.product, ": ",
                 is_too_new || violation.rule == "runtime-kernel" ? violation.found : cat(violation),
                 context.obstacles.contains(&node) ? cat(". Tried: ", context.obstacles[&node]) : ""),
             is_too_new});
      }
    }
}

}  // namespace opfit::targets
