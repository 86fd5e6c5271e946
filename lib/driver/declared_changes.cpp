#include "driver/declared_changes.hpp"

#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "ir/entry_point.hpp"
#include "transforms/interface/channels_last.hpp"
#include "transforms/metadata/update.hpp"
#include "transforms/shapes/stored_sizes.hpp"

namespace opfit {

NLOHMANN_JSON_SERIALIZE_ENUM(DeclaredChanges::Values, {{DeclaredChanges::Values::same, "same"},
                                                       {DeclaredChanges::Values::one_step, "one_step"},
                                                       {DeclaredChanges::Values::unrounded_inputs, "unrounded_inputs"},
                                                       {DeclaredChanges::Values::approximate, "approximate"}})

namespace {

// Of the operators, and of each tensor's size and first bytes. It is the same for a model's TFLite and Circle files.
uint32_t fingerprint_of(const Model& model) {
  constexpr size_t sampled_bytes = 64, huge_page = size_t{2} << 20;
  uint32_t hash = 2166136261;  // FNV-1a, since std::hash differs between builds
  const auto add = [&](std::string_view part) {
    for (const unsigned char byte : part) hash = (hash ^ byte) * 16777619;
  };
  if (model.source_format == FileFormat::onnx) {  // its description has the fingerprint of its file
    add(model.description.value_or(""));
    return hash;
  }
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      add(cat(node.op));
      for (const Tensor* input : node.inputs()) {
        if (input == nullptr) continue;
        add(cat(input->type, input->data.text().substr(0, sampled_bytes)));
        if (input->data.size() >= huge_page) release_pages(input->data);  // that look mapped a whole one
      }
    }
  return hash;
}

// Calls visit(key, field) for all but the signature.
template <class Changes, class Visit>
void for_each_field(Changes& changes, const Visit& visit) {
  visit("values", changes.values);
  visit("min_snr", changes.min_snr);
  visit("from", changes.from);
  visit("until", changes.until);
  visit("input_shapes", changes.input_shapes);
  visit("changed_batch", changes.changed_batch);
  visit("narrowed_io", changes.narrowed_io);
  visit("retyped_ports", changes.retyped_ports);
  visit("channels_last", changes.channels_last);
  visit("channels_first", changes.channels_first);
  visit("resets_state", changes.resets_state);
  visit("state_ports", changes.state_ports);
  visit("feedback", changes.feedback);
  visit("earlier_outputs", changes.earlier_outputs);
  visit("folds_preprocessing", changes.folds_preprocessing);
  visit("mean", changes.mean);
  visit("std", changes.deviation);
  visit("bgr", changes.is_bgr);
}

nlohmann::json json_of(const DeclaredChanges& changes) {
  nlohmann::json json;
  for_each_field(changes, [&](const char* key, const auto& value) { json[key] = value; });
  if (changes.signature) json["signature"] = *changes.signature;
  return json;
}

DeclaredChanges::Values values_after(const Model& result, const PassLog& log) {
  using enum DeclaredChanges::Values;
  const bool has_quantized_output = std::ranges::any_of(entry_points(result), [](const EntryPoint& entry) {
    return std::ranges::any_of(entry.graph->outputs(), [](const Tensor* y) { return y->type.is_quantized(); });
  });
  DeclaredChanges::Values values = log.quantization ? approximate : same;
  for (const Rewrite& rewrite : log.rewrites)
    if (rewrite.pattern->effects.drops_input_rounding)
      values = std::max(values, unrounded_inputs);
    else if (rewrite.pattern->exactness == Exactness::approximate)
      values = approximate;
    else if (rewrite.pattern->exactness == Exactness::within_rounding && has_quantized_output)
      values = std::max(values, one_step);
  return values;
}

// Without a source, whatever the model was made from.
DeclaredChanges read_changes(const Model* source, const Model& result) {
  const auto entry = std::ranges::find(result.metadata, transforms::declared_changes_entry, &Metadata::name);
  if (entry == result.metadata.end()) return {};
  try {
    const nlohmann::json json = nlohmann::json::parse(entry->data.text());
    DeclaredChanges changes;
    if (source != nullptr && json.at("source") != fingerprint_of(*source)) return changes;
    for_each_field(changes, [&](const char* key, auto& value) {
      if (json.contains(key)) json.at(key).get_to(value);
    });
    if (json.contains("signature")) changes.signature = json.at("signature");
    return changes;
  } catch (const nlohmann::json::exception& error) {
    fail("the metadata entry ", in_quotes(entry->name), " is damaged: ", printable(error.what()));
  }
}

}  // namespace

SourceFacts::SourceFacts(const Model& model)
    : fingerprint(fingerprint_of(model)),
      has_several_signatures(model.signatures.size() > 1 || entry_points(model).size() > 1),
      has_state(opfit::has_state(model)) {}

DeclaredChanges changes_made(const SourceFacts& source, const Model& result, const TransformOptions& options,
                             const PassLog& log) {
  const auto has_rewrites_of = [&](std::string_view pass) {
    return std::ranges::count(log.rewrites, pass, &Rewrite::pass) > 0;
  };
  DeclaredChanges changes{.values = values_after(result, log),
                          .from = options.cut.from,
                          .until = options.cut.until,
                          .changed_batch = log.changed_batch,
                          .narrowed_io = has_rewrites_of("narrow-io"),
                          .retyped_ports = has_rewrites_of("set-port-types"),
                          .channels_last = transforms::ports_made_channels_last(result, log),
                          .resets_state = source.has_state && options.state == transforms::StateMode::reset};
  if (has_rewrites_of("fold-preprocessing"))
    std::tie(changes.folds_preprocessing, changes.mean, changes.deviation, changes.is_bgr) =
        std::tuple(true, options.pixels.mean, options.pixels.deviation, options.pixels.is_bgr);
  if (options.quantization) changes.min_snr = options.quantization->snr_floor();
  if (options.keeps_one_signature() && source.has_several_signatures) changes.signature = options.signature;
  if (log.changed_sizes || std::ranges::count(log.rewrites, &transforms::update_stored_size(), &Rewrite::pattern) > 0)
    for (const InputShape& given : options.input_shapes) changes.input_shapes[given.input] = given.shape;
  for (const StatePort& port : log.state_ports) {
    changes.state_ports[port.input] = port.output;
    if (port.is_original) changes.feedback.push_back(port.input);
  }
  return changes;
}

void declare_changes(Model& result, const SourceFacts& source, const DeclaredChanges& changes) {
  if (changes == DeclaredChanges()) return;
  nlohmann::json json = json_of(changes);
  const nlohmann::json unchanged = json_of({});
  for (const auto& [key, value] : unchanged.items())
    if (json[key] == value) json.erase(key);
  json["source"] = source.fingerprint;
  const std::string text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  forget_declared_changes(result);
  result.metadata.push_back(
      {std::string(transforms::declared_changes_entry), Bytes::of(std::vector(text.begin(), text.end()))});
}

void forget_declared_changes(Model& model) {
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == transforms::declared_changes_entry; });
}

DeclaredChanges declared_changes(const Model& source, const Model& result) { return read_changes(&source, result); }

Model with_original_layouts(const Model& result, const DeclaredChanges& changes) {
  using transforms::ImageLayout;
  return changes.channels_last.empty() ? with_port_layouts(result, changes.channels_first, ImageLayout::nhwc)
                                       : with_port_layouts(result, changes.channels_last, ImageLayout::nchw);
}

Model with_original_layouts(const Model& result) {
  return with_original_layouts(result, read_changes(nullptr, result));
}

}  // namespace opfit
