#include "format/onnx/messages.hpp"

#include <protozero/pbf_writer.hpp>

#include <map>

namespace opfit::onnx {
namespace {

using protozero::pbf_writer;

template <class Fill>
std::string message_of(const Fill& fill) {
  std::string message;
  pbf_writer writer(message);
  fill(writer);
  return message;
}

enum class AttributeKind : uint8_t { real = 1, integer = 2, text = 3, graph = 5, integers = 7 };

template <class Fill>
std::string attribute_message(std::string_view name, AttributeKind kind, const Fill& fill) {
  return message_of([&](pbf_writer& attribute) {
    attribute.add_string(1, name.data(), name.size());
    fill(attribute);
    attribute.add_enum(20, static_cast<int>(kind));
  });
}

std::string pair_message(const std::string& key, const std::string& value) {
  return message_of([&](pbf_writer& pair) {
    pair.add_string(1, key);
    pair.add_string(2, value);
  });
}

std::string shape_message(const PortProto& port, const Shape& shape) {
  return message_of([&](pbf_writer& dimensions) {
    for (int axis = 0; axis < shape.rank(); ++axis)
      dimensions.add_message(1, message_of([&](pbf_writer& size) {
                               shape[axis] == dynamic_dim ? size.add_string(2, cat(port.name, "_", axis))
                                                          : size.add_int64(1, shape[axis]);
                             }));
  });
}

std::string port_message(const PortProto& port) {
  const std::string tensor = message_of([&](pbf_writer& type) {
    type.add_int32(1, type_code(port.dtype));
    if (port.shape) type.add_message(2, shape_message(port, *port.shape));
  });
  return message_of([&](pbf_writer& info) {
    info.add_string(1, port.name);
    info.add_message(2, message_of([&](pbf_writer& type) { type.add_message(1, tensor); }));
  });
}

std::string node_message(const NodeProto& node) {
  return message_of([&](pbf_writer& out) {
    for (const Value& input : node.inputs) out.add_string(1, input);
    for (const Value& output : node.outputs) out.add_string(2, output);
    out.add_string(3, node.outputs.at(0));
    out.add_string(4, node.type);
    for (const Attribute& attribute : node.attributes) out.add_message(5, attribute.message);
  });
}

// The start of a field whose `size` bytes follow.
std::string field_header(uint32_t field, uint64_t size) {
  std::string header;
  protozero::add_varint_to_buffer(&header, field << 3 | 2);
  protozero::add_varint_to_buffer(&header, size);
  return header;
}

Bytes text_bytes(const std::string& text) { return Bytes::of(std::vector(text.begin(), text.end())); }

// The oldest version of the format that has the opset.
int format_version(int opset) { return opset <= 14 ? 7 : opset <= 18 ? 8 : opset <= 20 ? 9 : opset <= 22 ? 10 : 11; }

}  // namespace

Attribute::Attribute(std::string_view name, int64_t value, std::nullptr_t)
    : message(attribute_message(name, AttributeKind::integer, [&](pbf_writer& out) { out.add_int64(3, value); })) {}

Attribute::Attribute(std::string_view name, float value)
    : message(attribute_message(name, AttributeKind::real, [&](pbf_writer& out) { out.add_float(2, value); })) {}

Attribute::Attribute(std::string_view name, const char* text)
    : message(attribute_message(name, AttributeKind::text, [&](pbf_writer& out) { out.add_string(4, text); })) {}

Attribute::Attribute(std::string_view name, const Integers& values)
    : message(attribute_message(name, AttributeKind::integers, [&](pbf_writer& out) {
        for (const int64_t value : values) out.add_int64(8, value);
      })) {}

Attribute::Attribute(std::string_view name, const Subgraph& graph)
    : message(
          attribute_message(name, AttributeKind::graph, [&](pbf_writer& out) { out.add_message(6, graph.message); })) {}

int type_code(DType dtype) {
  using enum fb::TensorType;
  static const std::map<DType, int> codes{{FLOAT32, 1}, {UINT8, 2}, {INT8, 3}, {UINT16, 4},  {INT16, 5},
                                          {INT32, 6},   {INT64, 7}, {BOOL, 9}, {FLOAT16, 10}};
  require(codes.contains(dtype), dtype, " tensors have no mapping");
  return codes.at(dtype);
}

Subgraph encode(const GraphProto& graph) {
  return {message_of([&](pbf_writer& out) {
    for (const NodeProto& node : graph.nodes) out.add_message(1, node_message(node));
    out.add_string(2, graph.name);
    for (const PortProto& input : graph.inputs) out.add_message(11, port_message(input));
    for (const PortProto& output : graph.outputs) out.add_message(12, port_message(output));
  })};
}

std::vector<Bytes> encode(const ModelProto& model, const std::string& weights_name, std::vector<Bytes>* weights) {
  constexpr size_t min_external = 1024, page = 4096;
  std::vector<Bytes> parts{{}, text_bytes(encode(model.graph).message)};
  uint64_t offset = 0;
  for (const NamedArray& initializer : model.initializers) {
    const Array& array = initializer.array;
    const bool is_external = weights != nullptr && array.data.size() >= min_external;
    const std::string head = message_of([&](pbf_writer& tensor) {
                               for (const Dim size : array.type.shape) tensor.add_int64(1, size);
                               tensor.add_int32(2, type_code(array.type.dtype));
                               tensor.add_string(8, initializer.name);
                               if (!is_external) return;
                               tensor.add_message(13, pair_message("location", weights_name));
                               tensor.add_message(13, pair_message("offset", cat(offset)));
                               tensor.add_message(13, pair_message("length", cat(array.data.size())));
                               tensor.add_enum(14, 1);
                             }) +
                             (is_external ? "" : field_header(9, array.data.size()));
    parts.push_back(text_bytes(field_header(5, head.size() + (is_external ? 0 : array.data.size())) + head));
    (is_external ? *weights : parts).push_back(array.data);
    if (!is_external) continue;
    weights->push_back(Bytes::of(std::vector<char>(-array.data.size() % page)));  // so that readers can map them
    offset += array.data.size() + weights->back().size();
  }
  uint64_t graph_size = 0;
  for (const Bytes& part : parts) graph_size += part.size();
  parts[0] = text_bytes(message_of([&](pbf_writer& out) {
                          out.add_int64(1, format_version(model.opset));
                          out.add_string(2, "opfit");
                          out.add_string(6, model.description);
                          out.add_message(8, message_of([&](pbf_writer& opset) {
                                            opset.add_string(1, "");
                                            opset.add_int64(2, model.opset);
                                          }));
                          for (const auto& [key, value] : model.properties)
                            out.add_message(14, pair_message(key, value));
                        }) +
                        field_header(7, graph_size));
  return parts;
}

}  // namespace opfit::onnx
