#pragma once

#include "driver/transform.hpp"
#include "support/rewrite_trial.hpp"
#include "targets/target_file.hpp"

namespace opfit::test {

// A RewriteTrial whose second copy has been converted for a target.
struct TargetTrial : RewriteTrial {
  TargetTrial(std::string_view target, uint64_t seed, const Build& build, TransformOptions given = {});

  // The ids of the rules that the graph broke before the conversion, sorted and joined by spaces.
  std::string broken_rules() const;
  // Every node left on the host, with its reasons; empty if the graph now fits.
  std::string leftovers() const;
  // The backend's calls after the conversion, joined by "; ".
  std::string calls() const;
  // Converts the result again, and says whether that changed nothing.
  bool is_settled();

  TransformOptions options;
  Transformation done;
};

// Over several seeds: the graph breaks just these rules, and with the pattern it then fits, agrees and is settled.
void check_lowering(std::string_view target, std::string_view pattern, std::string_view rules,
                    const RewriteTrial::Build& build, double tolerance = 0, uint64_t seeds = 12);

}  // namespace opfit::test
