#include "driver/onnx_properties.hpp"

#include <charconv>
#include <cmath>

#include "ir/retype.hpp"
#include "transforms/metadata/update.hpp"

namespace opfit {
namespace {

using StoredProperties = std::map<std::string_view, std::string_view>;

template <class Number, class... Base>
Number property_number(std::string_view key, std::string_view text, Base... base) {
  Number number{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  require(problem == std::errc() && end == text.data() + text.size(), "the property ", in_quotes(key), " is damaged");
  return number;
}

Bytes property_bytes(std::string_view key, std::string_view text) {
  if (!key.ends_with(".hex")) return Bytes::of(std::vector(text.begin(), text.end()));
  std::vector<uint8_t> bytes;
  for (size_t i = 0; i < text.size(); i += 2) bytes.push_back(property_number<uint8_t>(key, text.substr(i, 2), 16));
  return Bytes::of(std::move(bytes));
}

// The graph goes on seeing plain integers, through a CAST that changes no value.
void restore_scale(Graph& graph, Tensor* port, const StoredProperties& properties) {
  const std::string scale = cat(port->name, ".scale"), zero_point = cat(port->name, ".zero_point");
  if (!is_integer(port->dtype()) || !properties.contains(scale) || !properties.contains(zero_point)) return;
  const Quantization quant = Quantization::per_tensor(property_number<float>(scale, properties.at(scale)),
                                                      property_number<int32_t>(zero_point, properties.at(zero_point)));
  if (port->quant() == quant || !std::isnormal(quant.scale())) return;
  retype(graph, port, {port->dtype(), port->shape(), quant}, graph.add_tensor(cat(port->name, "~integers"), {}),
         {.op = Op::CAST, .origin = {.node = graph.nodes().size()}});
}

}  // namespace

void restore_properties(Model& model, const onnx::StoredModel& stored) {
  const StoredProperties properties(stored.properties.begin(), stored.properties.end());
  for (const auto& [key, text] : properties)
    if (const std::string_view name = key.substr(0, key.ends_with(".hex") ? key.size() - 4 : key.size());
        name == transforms::declared_changes_entry || name.ends_with("_in.initial"))
      model.metadata.push_back({std::string(name), property_bytes(key, text)});
  for (const Tensors& ports : {model.main().inputs(), model.main().outputs()})
    for (Tensor* port : ports) restore_scale(model.main(), port, properties);
}

}  // namespace opfit
