#include "driver/advice.hpp"

#include <algorithm>

#include "ir/entry_point.hpp"

namespace opfit {

AdviceFilter::AdviceFilter(const Model& model, const TransformOptions& options) {
  if (model.subgraphs.empty()) return;
  if (std::ranges::all_of(model.main().inputs(), &Tensor::is_static))
    useless_ = {"with --input-shape", "give --input-shape"};
  if (options.io_int32) useless_.emplace_back("with --io-int32");
  if (options.quantization && options.quantization->mode == quantizer::Mode::int8)
    useless_.emplace_back("with --quantize int8");
  if (options.state != transforms::StateMode::keep) useless_.push_back(state_advice);
}

std::string AdviceFilter::apply(std::string_view message) const {
  constexpr std::string_view separator = "; ";
  std::vector<std::string_view> kept;
  for (size_t begin = 0; begin < message.size();) {
    const std::string_view clause = message.substr(begin, message.find(separator, begin) - begin);
    if (std::ranges::none_of(useless_, [&](std::string_view advice) { return clause.find(advice) != clause.npos; }))
      kept.push_back(clause);
    begin += clause.size() + separator.size();
  }
  return join(kept, separator);
}

void AdviceFilter::apply(Transformation& done) const {
  for (Warning& warning : done.warnings) warning.cause = apply(warning.cause);
  for (Refusal& refusal : done.refusals) refusal.message = apply(refusal.message);
  if (!done.after) return;
  for (targets::NodeVerdict& node : done.after->nodes) {
    node.obstacle = apply(node.obstacle);
    for (targets::Violation& violation : node.violations) violation.remedy = apply(violation.remedy);
  }
}

}  // namespace opfit
