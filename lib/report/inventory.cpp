#include "report/inventory.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "format/custom/flex_value.hpp"
#include "format/description.hpp"
#include "format/model_paths.hpp"
#include "format/zip_archive.hpp"
#include "ops/work.hpp"

namespace opfit {
namespace {

Json tensor_json(const Tensor& tensor) {
  Json json{{"name", tensor.name}, {"type", cat(tensor.dtype())}, {"shape", std::vector<int64_t>(open_shape(&tensor))}};
  if (const Quantization& quant = tensor.quant(); !quant.empty())
    json["quantization"] = {{"scales", quant.scales}, {"zero_points", quant.zero_points}, {"axis", quant.axis}};
  return json;
}

Json tensors_json(const Tensors& tensors) {
  Json json = Json::array();
  for (const Tensor* tensor : tensors) json.push_back(tensor_json(*tensor));
  return json;
}

Json option_json(const schema::OptionField& field, const OptionValue& value) {
  if (const int64_t* number = std::get_if<int64_t>(&value)) {
    if (field.scalar == schema::Scalar::boolean) return *number != 0;
    for (const auto& [code, name] : field.enumerators)
      if (code == *number) return name;
  }
  return std::visit(
      []<class T>(const T& held) -> Json {
        if constexpr (std::is_same_v<T, std::monostate>)
          return nullptr;
        else
          return held;
      },
      value);
}

// `budget` limits the number of values, since a FlexBuffer's offsets may form a cycle.
Json flex_json(const format::FlexValue& value, int& budget) {
  require(--budget > 0, "too many values");
  if (value.is_bool()) return value.integer() != 0;
  if (value.is_integer()) return value.integer();
  if (value.is_real()) return value.real();
  if (value.is_string()) return printable(value.text().substr(0, 256));
  if (!value.is_map() && !value.is_vector()) return nullptr;
  Json json = value.is_map() ? Json::object() : Json::array();
  for (size_t i = 0; i < value.size(); ++i)
    (value.is_map() ? json[printable(value.key(i).substr(0, 256))] : json.emplace_back()) =
        flex_json(value.at(i), budget);
  return json;
}

void add_texts(Json& json, std::initializer_list<std::pair<const char*, std::string_view>> texts) {
  for (const auto& [key, text] : texts)
    if (!text.empty()) json[key] = text;
}

Json described_port(const meta::PortT& port) {
  Json json = Json::object();
  add_texts(json, {{"name", port.name}, {"description", port.description}});
  if (port.content) add_texts(json, {{"content", lower_case(EnumNameKind(port.content->kind.type))}});
  if (const meta::ImageT* image = port.content ? port.content->kind.AsImage() : nullptr)
    json["colors"] = EnumNameColors(image->colors);
  if (const meta::AudioT* audio = port.content ? port.content->kind.AsAudio() : nullptr)
    json.update({{"sample_rate", audio->sample_rate}, {"channels", audio->channels}});
  if (const meta::BoxesT* boxes = port.content ? port.content->kind.AsBoxes() : nullptr)
    json.update({{"form", EnumNameBoxForm(boxes->form)}, {"order", boxes->order}});
  for (const auto& step : port.steps)
    if (const meta::PixelScalingT* scaling = step->step.AsPixelScaling())
      json.update({{"mean", scaling->mean}, {"std", scaling->deviation}});
    else
      json["steps"].push_back(EnumNameStep(step->step.type));
  if (port.range) json.update({{"min", port.range->lowest}, {"max", port.range->highest}});
  for (const auto& file : port.files) json["files"].push_back(file->name);
  return json;
}

Json description_json(const meta::DescriptionT& description) {
  Json json{{"inputs", Json::array()}, {"outputs", Json::array()}};
  add_texts(json, {{"name", description.name},
                   {"description", description.description},
                   {"version", description.version},
                   {"author", description.author},
                   {"license", description.license}});
  for (const auto& port : description.subgraphs.front()->inputs) json["inputs"].push_back(described_port(*port));
  for (const auto& port : description.subgraphs.front()->outputs) json["outputs"].push_back(described_port(*port));
  return json;
}

Json ports_json(const std::vector<SignaturePort>& ports) {
  Json json = Json::array();
  for (const SignaturePort& port : ports) json.push_back({{"name", port.name}, {"tensor", port.tensor->name}});
  return json;
}

Json blob_json(const std::string& name, const Bytes& data) {
  Json json{{"name", name}, {"bytes", data.size()}};
  const std::string_view text = data.text().substr(0, 256);
  const std::string_view filled = text.substr(0, text.find_last_not_of('\0') + 1);
  if (data.size() == text.size() && !filled.empty() && printable(filled) == filled) json["text"] = filled;
  return json;
}

Json appended_files_json(const Bytes& zip) {
  Json json = Json::array();
  for (const ZipEntry& file : zip.empty() ? std::vector<ZipEntry>() : read_zip(zip)) {
    const std::string_view text = file.data.text();
    Json& entry = json.emplace_back(Json{{"name", file.name}, {"bytes", text.size()}});
    if (text.find('\0') == std::string_view::npos)
      entry["lines"] = std::ranges::count(text, '\n') + (text.empty() || text.back() == '\n' ? 0 : 1);
  }
  return json;
}

}  // namespace

// Decoded if we know the operator or its options are a FlexBuffer; otherwise their first bytes.
Json options_json(const Node& node) {
  Json json = Json::object();
  if (const schema::OptionTable* table = node.options.table()) {
    for (size_t i = 0; i < table->fields.size(); ++i)
      json[std::string(table->fields[i].name)] = option_json(table->fields[i], node.options.values()[i]);
    return json;
  }
  const std::string_view bytes = node.custom ? node.custom->options.text() : "";
  if (bytes.empty()) return json;
  try {
    int budget = 256;
    if (const auto root = format::FlexValue::root(bytes); root.is_map() || root.is_vector())
      return flex_json(root, budget);
  } catch (const Error&) {
    // Not a FlexBuffer, so probably a raw struct.
  }
  return {{"bytes", bytes.size()},
          {"start", std::vector<uint8_t>(bytes.begin(), bytes.begin() + std::min<size_t>(bytes.size(), 64))}};
}

std::string options_text(const Node& node) {
  const Json options = options_json(node);
  std::vector<std::string> parts;
  for (const auto& option : options.items()) {
    const Json& value = option.value();
    if (option.key() == "pot_scale_int16" || option.key() == "quantized_bias_type") continue;  // the types say these
    if (value.empty() || value == false || value == "NONE" || value == "DEFAULT" ||
        (value == 0 && option.key() != "axis") || (value == 1 && option.key().starts_with("dilation")))
      continue;
    const std::string text = value.is_string()         ? value.get<std::string>()
                             : value.is_number_float() ? cat(value.get<float>())
                                                       : value.dump(-1, ' ', false, Json::error_handler_t::replace);
    parts.push_back(printable(
        cat(option.key() == "fused_activation_function" ? "activation" : option.key(), " ", text.substr(0, 256))));
  }
  return join(parts);
}

Json inventory_of(const Model& model) {
  Json subgraphs = Json::array();
  Json custom = Json::array();
  std::map<std::string, size_t> counts;
  std::map<std::string, size_t> weight_bytes;
  std::set<const std::byte*> buffers;
  for (const Graph& graph : model.subgraphs) {
    double macs = 0;
    for (const Node& node : graph.nodes()) {
      ++counts[node.op_name()];
      macs += ops::cost_of(node).macs;
      if (node.op != Op::CUSTOM) continue;
      custom.push_back({{"subgraph", subgraphs.size()},
                        {"index", node.origin.node},
                        {"operator", node.custom->name},
                        {"options", options_json(node)}});
      if (!node.custom->fault.empty()) custom.back()["fault"] = node.custom->fault;
    }
    for (const Tensor& tensor : graph.tensors())
      if (!tensor.data.empty() && buffers.insert(tensor.data.data()).second)
        weight_bytes[cat(tensor.dtype(), tensor.quant().is_per_channel() ? " per channel" : "",
                         tensor.annotations && tensor.annotations->sparsity ? " sparse" : "")] += tensor.data.size();
    subgraphs.push_back({{"name", graph.name.value_or("")},
                         {"operators", graph.nodes().size()},
                         {"macs", static_cast<int64_t>(std::min(macs, 9e18))},
                         {"inputs", tensors_json(graph.inputs())},
                         {"outputs", tensors_json(graph.outputs())}});
  }

  Json signatures = Json::array();
  for (const Signature& signature : model.signatures)
    signatures.push_back({{"key", signature.key},
                          {"subgraph", signature.subgraph},
                          {"inputs", ports_json(signature.inputs)},
                          {"outputs", ports_json(signature.outputs)}});
  Json metadata = Json::array();
  for (const Metadata& entry : model.metadata) metadata.push_back(blob_json(entry.name, entry.data));
  Json json{{"format", extension_of(model.source_format).substr(1)},
            {"description", model.description.value_or("")},
            {"subgraphs", std::move(subgraphs)},
            {"signatures", std::move(signatures)},
            {"operator_counts", counts},
            {"weight_bytes", weight_bytes},
            {"custom_operators", std::move(custom)},
            {"metadata", std::move(metadata)},
            {"files", appended_files_json(model.appended_zip)}};
  if (const auto description = read_description(model)) json["described"] = description_json(*description);
  return json;
}

}  // namespace opfit
