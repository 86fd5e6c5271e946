#include "format/onnx/messages.hpp"

#include <protozero/pbf_builder.hpp>

#include <map>

#include "format/onnx/proto.hpp"

namespace opfit::onnx {
namespace {

using proto::AttributeKind;

// `fill` gets a writer that takes only the fields of this message.
template <class Field, class Fill>
std::string message_of(const Fill& fill) {
  std::string message;
  protozero::pbf_builder<Field> out(message);
  fill(out);
  return message;
}

template <class Fill>
std::string attribute_message(std::string_view name, AttributeKind kind, const Fill& fill) {
  return message_of<proto::Attribute>([&](auto& out) {
    out.add_string(proto::Attribute::name, name.data(), name.size());
    fill(out);
    out.add_enum(proto::Attribute::kind, static_cast<int>(kind));
  });
}

std::string pair_message(const std::string& key, const std::string& value) {
  return message_of<proto::StringPair>([&](auto& out) {
    out.add_string(proto::StringPair::key, key);
    out.add_string(proto::StringPair::value, value);
  });
}

std::string dimension_message(Dim size, const std::string& name) {
  return message_of<proto::Dimension>([&](auto& out) {
    size == dynamic_dim ? out.add_string(proto::Dimension::param, name) : out.add_int64(proto::Dimension::value, size);
  });
}

std::string shape_message(const PortProto& port, const Shape& shape) {
  return message_of<proto::Shape>([&](auto& out) {
    for (int axis = 0; axis < shape.rank(); ++axis)
      out.add_message(proto::Shape::dim,
                      dimension_message(shape[axis], axis < std::ssize(port.size_names) ? port.size_names[axis] : ""));
  });
}

std::string port_message(const PortProto& port) {
  const std::string tensor = message_of<proto::TensorType>([&](auto& out) {
    out.add_int32(proto::TensorType::elem_type, type_code(port.dtype));
    if (port.shape) out.add_message(proto::TensorType::shape, shape_message(port, *port.shape));
  });
  const std::string type =
      message_of<proto::Type>([&](auto& out) { out.add_message(proto::Type::tensor_type, tensor); });
  return message_of<proto::ValueInfo>([&](auto& out) {
    out.add_string(proto::ValueInfo::name, port.name);
    out.add_message(proto::ValueInfo::type, type);
  });
}

std::string node_message(const NodeProto& node) {
  return message_of<proto::Node>([&](auto& out) {
    for (const Value& input : node.inputs) out.add_string(proto::Node::input, input);
    for (const Value& output : node.outputs) out.add_string(proto::Node::output, output);
    out.add_string(proto::Node::name, node.outputs.at(0));
    out.add_string(proto::Node::op_type, node.type);
    for (const Attribute& attribute : node.attributes) out.add_message(proto::Node::attribute, attribute.message);
  });
}

// The start of a field whose `size` bytes follow.
template <class Field>
std::string field_header(Field field, uint64_t size) {
  constexpr auto wire_type = static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited);
  std::string header;
  protozero::add_varint_to_buffer(&header, static_cast<uint32_t>(field) << 3 | wire_type);
  protozero::add_varint_to_buffer(&header, size);
  return header;
}

Bytes text_bytes(const std::string& text) { return Bytes::of(std::vector(text.begin(), text.end())); }

// The oldest version of the format that has the opset.
int format_version(int opset) {
  return opset == 11 ? 6 : opset <= 14 ? 7 : opset <= 18 ? 8 : opset <= 20 ? 9 : opset <= 22 ? 10 : 11;
}

}  // namespace

Attribute::Attribute(std::string_view name, int64_t value, std::nullptr_t)
    : message(attribute_message(name, AttributeKind::integer,
                                [&](auto& out) { out.add_int64(proto::Attribute::integer, value); })) {}

Attribute::Attribute(std::string_view name, float value)
    : message(attribute_message(name, AttributeKind::real,
                                [&](auto& out) { out.add_float(proto::Attribute::real, value); })) {}

Attribute::Attribute(std::string_view name, const char* text)
    : message(attribute_message(name, AttributeKind::text,
                                [&](auto& out) { out.add_string(proto::Attribute::text, text); })) {}

Attribute::Attribute(std::string_view name, const Integers& values)
    : message(attribute_message(name, AttributeKind::integers, [&](auto& out) {
        for (const int64_t value : values) out.add_int64(proto::Attribute::integers, value);
      })) {}

Attribute::Attribute(std::string_view name, const Subgraph& graph)
    : message(attribute_message(name, AttributeKind::graph,
                                [&](auto& out) { out.add_message(proto::Attribute::graph, graph.message); })) {}

int type_code(DType dtype) {
  using enum fb::TensorType;
  using enum proto::DataType;
  static const std::map<DType, proto::DataType> types{{FLOAT32, float32}, {UINT8, uint8},  {INT8, int8},
                                                      {UINT16, uint16},   {INT16, int16},  {INT32, int32},
                                                      {INT64, int64},     {BOOL, boolean}, {FLOAT16, float16}};
  require(types.contains(dtype), dtype, " tensors have no mapping");
  return static_cast<int>(types.at(dtype));
}

Subgraph encode(const GraphProto& graph) {
  return {message_of<proto::Graph>([&](auto& out) {
    for (const NodeProto& node : graph.nodes) out.add_message(proto::Graph::node, node_message(node));
    out.add_string(proto::Graph::name, graph.name);
    for (const PortProto& input : graph.inputs) out.add_message(proto::Graph::input, port_message(input));
    for (const PortProto& output : graph.outputs) out.add_message(proto::Graph::output, port_message(output));
  })};
}

std::vector<Bytes> encode(const ModelProto& model, const std::string& weights_name, std::vector<Bytes>* weights) {
  constexpr size_t min_external = 1024, page = 4096;
  std::vector<Bytes> parts{{}, text_bytes(encode(model.graph).message)};
  uint64_t offset = 0;
  for (const NamedArray& initializer : model.initializers) {
    const Array& array = initializer.array;
    const bool is_external = weights != nullptr && array.data.size() >= min_external;
    std::string head = message_of<proto::Tensor>([&](auto& out) {
      for (const Dim size : array.type.shape) out.add_int64(proto::Tensor::dims, size);
      out.add_int32(proto::Tensor::data_type, array.type.dtype == DType::INT4 ? static_cast<int>(proto::DataType::int4)
                                                                              : type_code(array.type.dtype));
      out.add_string(proto::Tensor::name, initializer.name);
      if (!is_external) return;
      out.add_message(proto::Tensor::external_data, pair_message("location", weights_name));
      out.add_message(proto::Tensor::external_data, pair_message("offset", cat(offset)));
      out.add_message(proto::Tensor::external_data, pair_message("length", cat(array.data.size())));
      out.add_enum(proto::Tensor::data_location, static_cast<int>(proto::DataLocation::external));
    });
    if (!is_external) head += field_header(proto::Tensor::raw_data, array.data.size());
    parts.push_back(text_bytes(
        field_header(proto::Graph::initializer, head.size() + (is_external ? 0 : array.data.size())) + head));
    (is_external ? *weights : parts).push_back(array.data);
    if (!is_external) continue;
    weights->push_back(Bytes::of(std::vector<char>(-array.data.size() % page)));  // so that readers can map them
    offset += array.data.size() + weights->back().size();
  }
  uint64_t graph_size = 0;
  for (const Bytes& part : parts) graph_size += part.size();
  const std::string opset = message_of<proto::OperatorSet>([&](auto& out) {
    out.add_string(proto::OperatorSet::domain, "");
    out.add_int64(proto::OperatorSet::version, model.opset);
  });
  const std::string fields = message_of<proto::Model>([&](auto& out) {
    out.add_int64(proto::Model::ir_version, format_version(model.opset));
    out.add_string(proto::Model::producer_name, "opfit");
    out.add_string(proto::Model::doc_string, model.description);
    out.add_message(proto::Model::opset_import, opset);
    for (const auto& [key, value] : model.properties)
      out.add_message(proto::Model::metadata_props, pair_message(key, value));
  });
  parts[0] = text_bytes(fields + field_header(proto::Model::graph, graph_size));
  return parts;
}

}  // namespace opfit::onnx
