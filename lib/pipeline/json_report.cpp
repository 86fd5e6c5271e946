#include "pipeline/json_report.hpp"

#include "pipeline/json.hpp"

namespace opfit {
namespace {

Json with_difference(Json json, const Difference& difference) {
  json["elements"] = difference.elements;
  json["mismatches"] = difference.mismatches;
  json["largest_error"] = difference.largest_error;  // null where it is infinite
  json["unit"] = difference.in_steps ? "steps" : "value";
  if (!difference.disagreement.empty()) json["disagreement"] = difference.disagreement;
  return json;
}

Json verification_json(const Verification& verification) {
  Json json{{"agrees", verification.agrees()}, {"inputs", verification.inputs}, {"outputs", Json::array()}};
  for (const OutputVerdict& output : verification.outputs)
    json["outputs"].push_back(
        with_difference({{"subgraph", output.subgraph}, {"name", output.name}}, output.difference));
  if (const auto& parting = verification.parting) {
    Json& first = json["first_difference"] = with_difference({{"subgraph", parting->subgraph},
                                                              {"tensor", parting->tensor},
                                                              {"operator", parting->producer},
                                                              {"inputs", parting->inputs}},
                                                             parting->difference);
    if (!parting->rewrite.empty()) first["rewrite"] = parting->rewrite;
  }
  if (!verification.failure.empty()) json["failure"] = verification.failure;
  return json;
}

}  // namespace

std::string to_json(const Verification& verification) { return json_text(verification_json(verification)); }

}  // namespace opfit
