#include "targets/onert/onert.hpp"
#include "transforms/patterns.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {
namespace {

std::vector<Rule> onert_rules() {
  std::vector<Rule> rules = nnfw::type_rules();
  for (Rule& rule : nnfw::parameter_rules()) rules.push_back(std::move(rule));
  return rules;
}

}  // namespace

const Target& onert() {
  static const Target target{
      .name = "onert",
      .title = "onert, Samsung's Circle runtime",
      .provenance = "The rules were observed with PyPI's onert 0.1.0, on its cpu backend and x86-64.",
      .has_fallback = false,
      .operators = nnfw::operators(),
      .rules = onert_rules(),
      .model_rules = nnfw::model_rules(),
      .lowerings =
          {
#define LOWERING(name) &transforms::name(),
#include "targets/onert/lowerings.def"
#undef LOWERING
          },
      .workaround = transforms::copy_read_outputs,
      .remark = nnfw::remark};
  return target;
}

}  // namespace opfit::targets
