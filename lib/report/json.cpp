#include "report/json.hpp"

#include "report/json_value.hpp"

namespace opfit {
namespace {

Json with_difference(Json json, const Difference& difference) {
  json["elements"] = difference.elements;
  json["mismatches"] = difference.mismatches;
  json["largest_error"] = json_number(difference.largest_error);
  json["unit"] = difference.in_steps ? "steps" : "value";
  if (!difference.disagreement.empty()) json["disagreement"] = difference.disagreement;
  return json;
}

Json verification_json(const Verification& verification) {
  Json json{{"agrees", verification.agrees()}, {"inputs", verification.inputs}, {"outputs", Json::array()}};
  for (const OutputVerdict& output : verification.outputs) {
    Json& entry = json["outputs"].emplace_back(
        with_difference({{"subgraph", output.subgraph}, {"name", output.name}}, output.difference));
    if (output.error) entry["snr_db"] = json_decibels(output.error->snr());
    if (output.counts && output.floor > no_snr_floor) entry["min_snr_db"] = output.floor;
  }
  if (const auto& first_difference = verification.first_difference) {
    Json& first = json["first_difference"] = with_difference({{"subgraph", first_difference->subgraph},
                                                              {"tensor", first_difference->tensor},
                                                              {"operator", first_difference->producer},
                                                              {"inputs", first_difference->inputs}},
                                                             first_difference->difference);
    if (!first_difference->rewrite.empty()) first["rewrite"] = first_difference->rewrite;
  }
  if (const auto& verdict = verification.float16) {
    json["float16"] = {{"holds", verdict->holds()}, {"message", cat(*verdict)}};
    if (verdict->fault) json["float16"].update({{"operator", verdict->fault->op}, {"tensor", verdict->fault->tensor}});
  }
  if (!verification.interface_change.empty()) json["interface_change"] = verification.interface_change;
  if (!verification.notes.empty()) json["notes"] = verification.notes;
  if (!verification.failure.empty()) json["failure"] = verification.failure;
  return json;
}

void add_violations(Json& json, const std::vector<targets::Violation>& violations) {
  for (const targets::Violation& violation : violations) {
    Json& entry = json["violations"].emplace_back(
        Json{{"rule", violation.rule}, {"must", violation.must}, {"found", violation.found}});
    if (violation.failure != targets::FailureMode::none)
      entry["harm"] = violation.failure == targets::FailureMode::fails_to_load ? "fails" : "wrong";
    if (!violation.remedy.empty()) entry["remedy"] = violation.remedy;
  }
}

Json node_json(const targets::NodeVerdict& node) {
  Json json{{"subgraph", node.subgraph},
            {"index", node.index},
            {"operator", node.op},
            {"name", node.name},
            {"original_index", node.origin.node},
            {"placement", cat(node.placement)}};
  if (!node.origin.rewrite.empty()) json["rewrite"] = node.origin.rewrite;
  if (!node.call.empty()) json["call"] = node.call;
  if (!node.remark.empty()) json["remark"] = node.remark;
  add_violations(json, node.violations);
  if (!node.obstacle.empty()) json["obstacle"] = node.obstacle;
  return json;
}

Json assessment_json(const targets::Assessment& assessment) {
  using targets::Placement;
  Json json{{"fits", assessment.fits()},
            {"operators", assessment.operators()},
            {"on_backend", assessment.count(Placement::backend)},
            {"on_host", assessment.count(Placement::host)},
            {"at_boundary", assessment.count(Placement::boundary)},
            {"partitions", assessment.partitions},
            {"nodes", Json::array()}};
  for (const targets::NodeVerdict& node : assessment.nodes) json["nodes"].push_back(node_json(node));
  add_violations(json, assessment.violations);
  if (assessment.estimated_ms) json["estimated_ms"] = json_number(*assessment.estimated_ms);
  if (assessment.footprint) {
    json["arena_bytes"] = assessment.footprint->arena_bytes;
    json["arena_bytes_32"] = assessment.footprint->arena_bytes_32;
    json["persistent_bytes"] = assessment.footprint->persistent_bytes;
    json["live_bytes"] = assessment.footprint->live_bytes;
    json["register"] = assessment.footprint->registrations;
  }
  return json;
}

Json quantization_json(const QuantizationRecord& record) {
  Json json{{"mode", record.mode},       {"operators", record.quantized}, {"low_precision_share", record.low_share},
            {"samples", record.samples}, {"held_out", record.held_out},   {"skipped_files", record.skipped_files},
            {"outputs", Json::array()},  {"exceptions", Json::array()},   {"scales", Json::array()}};
  for (const auto& [label, precision, reason] : record.exceptions)
    json["exceptions"].push_back({{"operator", label}, {"type", cat(precision)}, {"reason", reason}});
  for (const auto& [name, input, weights] : record.float_layers)
    json["scales"].push_back({{"name", name}, {"input_scale", input}, {"weight_scale", weights}});
  return json;
}

void add_edits(Json& json, const Transformation& transformation) {
  if (transformation.quantization) json["quantization"] = quantization_json(*transformation.quantization);
  for (const OutputVerdict& output : transformation.accuracy) {
    Json& list = transformation.quantization ? json["quantization"]["outputs"] : json["accuracy"];
    Json& entry = list.emplace_back(
        Json{{"name", output.name},
             {"snr_db", json_decibels(std::round(output.error.value_or(ErrorSums()).snr() * 10) / 10)},
             {"samples", output.given_samples}});
    if (!output.signature.empty()) entry["signature"] = output.signature;
  }
  add_task(json, transformation.task);
  if (!transformation.shortfall.empty()) json["quantization"]["shortfall"] = transformation.shortfall;
  for (const auto& [input, output, type, initial, is_original] : transformation.state_ports) {
    Json& port = json["state"].emplace_back(
        Json{{"input", input}, {"output", output}, {"type", cat(type.dtype)}, {"shape", std::vector<Dim>(type.shape)}});
    port["initial"] = initial.empty() ? Json(type.is_quantized() ? type.quant.zero_point() : 0) : Json(initial);
  }
  for (const auto& [name, is_input, type] : transformation.retyped_ports) {
    Json& port = json[is_input ? "inputs" : "outputs"].emplace_back(
        Json{{"name", name}, {"type", cat(type.dtype)}, {"shape", std::vector<Dim>(type.shape)}});
    if (type.is_quantized()) port.update({{"scale", type.quant.scale()}, {"zero_point", type.quant.zero_point()}});
  }
  for (const auto& [name, shape] : transformation.fixed_inputs)
    json["fixed_inputs"].push_back({{"name", name}, {"shape", std::vector<Dim>(shape)}});
  for (const auto& [message, is_too_new] : transformation.refusals) {
    json["refusals"].push_back(message);
    if (is_too_new) json["too_new"].push_back(message);
  }
}

void add_transformation(Json& json, const Transformation& transformation) {
  json["exactness"] = transformation.quantization ? "quantized" : cat(transformation.exactness());
  if (const auto& import = transformation.import)
    json["onnx"] = {{"nodes", import->nodes}, {"float64_as_float32", import->has_float64}};
  add_edits(json, transformation);
  json["warnings"] = transformation.warning_lines();
  Json& passes = json["passes"] = Json::array();
  for (const PassRecord& pass : transformation.passes)
    passes.push_back({{"name", pass.name}, {"rewrites", pass.rewrites}, {"operators", pass.operators}});
  Json& rewrites = json["rewrites"] = Json::array();
  for (const Rewrite& rewrite : transformation.rewrites)
    rewrites.push_back({{"name", rewrite.pattern->name},
                        {"exactness", cat(rewrite.pattern->exactness)},
                        {"subgraph", rewrite.subgraph},
                        {"original_index", rewrite.original_node},
                        {"replaced", rewrite.replaced},
                        {"made", rewrite.made},
                        {"pass", rewrite.pass}});
  if (!transformation.after) return;
  json["target"] = transformation.after->target->name;
  Json& islands = json["float_islands"] = Json::array();
  for (const Rewrite* island : transformation.rewrites_with(&Effects::is_float_island))
    islands.push_back(island->replaced);
  if (const auto& arena = transformation.arena)
    json["arena"] = {{"unplanned_bytes", arena->bytes_before},
                     {"extra_macs", arena->extra_macs},
                     {"extra_values_written", arena->extra_values_written}};
  json["before"] = assessment_json(*transformation.before);
  json["after"] = assessment_json(*transformation.after);
}

Json conversion_json(const Conversion& conversion) {
  if (conversion.earlier) {
    Json json = Json::parse(conversion.earlier->json, nullptr, false);
    if (!json.is_object()) json = Json::object();
    json.update({{"input", conversion.input}, {"output", conversion.output}, {"status", 0}, {"up_to_date", true}});
    return json;
  }
  Json json{{"input", conversion.input},
            {"output", conversion.output},
            {"status", static_cast<int>(conversion.status)},
            {"operators_before", conversion.transformation.operators_before},
            {"operators_after", conversion.transformation.operators_after}};
  if (conversion.output_bytes > 0) {
    json["input_bytes"] = conversion.input_bytes;
    json["output_bytes"] = conversion.output_bytes;
  }
  if (const auto& origin = conversion.provenance) {
    json["opfit"] = {{"version", origin->version}, {"flags", origin->flags}, {"isa", origin->isa}};
    json["input_xxh128"] = origin->input_xxh128;
    if (!origin->output_xxh128.empty()) json["output_xxh128"] = origin->output_xxh128;
  }
  for (const Conversion& part : conversion.parts) json["models"].push_back(conversion_json(part));
  if (!conversion.error.empty()) json["error"] = conversion.error;
  add_transformation(json, conversion.transformation);
  if (conversion.verification) json["verification"] = verification_json(*conversion.verification);
  if (!conversion.failed_pass.empty()) json["verification"]["pass"] = conversion.failed_pass;
  return json;
}

}  // namespace

std::string to_json(const Benchmark& benchmark) {
  const Timing& timing = benchmark.timing;
  Json json{{"isa", benchmark.isa},         {"threads", benchmark.threads},
            {"load_ms", benchmark.load_ms}, {"arena_bytes", benchmark.arena_bytes},
            {"runs", timing.runs},          {"median_ms", timing.median_ms},
            {"min_ms", timing.min_ms},      {"p10_ms", timing.p10_ms},
            {"p90_ms", timing.p90_ms}};
  for (const ProfileRow& row : benchmark.profile)
    json["profile"].push_back({{"operator", row.op},
                               {"name", row.name},
                               {"output", row.output},
                               {"kernel", row.kernel},
                               {"median_ms", row.median_ms},
                               {"macs", row.macs},
                               {"gmac_per_s", row.gmac_per_second()}});
  return json_text(json);
}

std::string to_json(const Check& check) {
  Json json{{"model", check.model}, {"fits", check.as_is().fits()}, {"convert_makes_it_fit", check.converted().fits()}};
  add_transformation(json, check.trial);
  for (size_t i = 0; i < check.left_on_host.size(); ++i)
    if (check.as_is().nodes[i].placement == targets::Placement::host)
      json["before"]["nodes"][i]["convert_mends_it"] = !check.left_on_host[i];
  return json_text(json);
}

std::string to_json(const Survey& survey) {
  Json json{{"model", survey.model}};
  for (const Survey::Row& row : survey.rows)
    json["targets"].push_back({{"target", row.target},
                               {"fits", row.fits},
                               {"convert_makes_it_fit", row.convert_makes_it_fit},
                               {"first_obstacle", row.first_obstacle}});
  return json_text(json);
}

std::string to_json(const Conversion& conversion) { return json_text(conversion_json(conversion)); }

std::string json_by_model(const std::vector<std::pair<std::string, std::string>>& documents) {
  Json all;
  for (const auto& [model, text] : documents)
    all["models"].emplace_back(Json{{"model", model}}).update(Json::parse(text));
  return json_text(all);
}

std::string to_json(const Verification& verification) { return json_text(verification_json(verification)); }

}  // namespace opfit
