#include "format/onnx/reader.hpp"

#include "format/onnx/fields.hpp"

namespace opfit::onnx {
namespace {

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

StoredTensor parse_tensor(const Bytes& message) {
  StoredTensor tensor{.message = message};
  Fields<proto::Tensor> fields(message);
  fields.for_each([&](proto::Tensor tag) {
    if (tag == proto::Tensor::name) tensor.name = fields.text();
  });
  return tensor;
}

StoredTensor parse_sparse_tensor(const Bytes& message) {
  StoredTensor tensor{.message = message, .is_sparse = true};
  Fields<proto::SparseTensor> fields(message);
  fields.for_each([&](proto::SparseTensor tag) {
    if (tag == proto::SparseTensor::values) tensor.name = parse_tensor(fields.bytes()).name;
  });
  return tensor;
}

// Some exporters write -1 for a size that is not fixed.
StoredDimension parse_dimension(const Bytes& message) {
  StoredDimension dimension;
  Fields<proto::Dimension> fields(message);
  fields.for_each([&](proto::Dimension tag) {
    if (tag == proto::Dimension::value) dimension.size = std::max(fields.integer(), dynamic_dim);
    if (tag == proto::Dimension::param) dimension.name = fields.text();
  });
  return dimension;
}

void parse_tensor_type(const Bytes& message, StoredPort& port) {
  port.is_tensor = true;
  Fields<proto::TensorType> fields(message);
  fields.for_each([&](proto::TensorType tag) {
    if (tag == proto::TensorType::elem_type) port.type = static_cast<int32_t>(fields.integer());
    if (tag != proto::TensorType::shape) return;
    std::vector<StoredDimension>& shape = port.shape.emplace();
    Fields<proto::Shape> dimensions(fields.bytes());
    dimensions.for_each([&](proto::Shape part) {
      if (part == proto::Shape::dim) shape.push_back(parse_dimension(dimensions.bytes()));
      require_rank_within_limit(shape.size());
    });
  });
}

StoredPort parse_port(const Bytes& message) {
  StoredPort port;
  Fields<proto::ValueInfo> fields(message);
  fields.for_each([&](proto::ValueInfo tag) {
    if (tag == proto::ValueInfo::name) port.name = fields.text();
    if (tag != proto::ValueInfo::type) return;
    Fields<proto::Type> type(fields.bytes());
    type.for_each([&](proto::Type kind) {
      if (kind == proto::Type::tensor_type) parse_tensor_type(type.bytes(), port);
    });
  });
  return port;
}

StoredGraph parse_graph(const Bytes& message, int depth);

StoredAttribute parse_attribute(const Bytes& message, int depth) {
  using enum proto::Attribute;
  StoredAttribute attribute;
  Fields<proto::Attribute> fields(message);
  fields.for_each([&](proto::Attribute tag) {
    if (tag == name) attribute.name = fields.text();
    if (tag == reference) attribute.reference = fields.text();
    if (tag == integer || tag == integers) fields.append_to(attribute.integers);
    if (tag == real || tag == reals) fields.append_to(attribute.reals);
    if (tag == text || tag == texts) attribute.texts.push_back(fields.text());
    if (tag == tensor) attribute.tensor = parse_tensor(fields.bytes());
    if (tag == sparse_tensor) attribute.tensor = parse_sparse_tensor(fields.bytes());
    if (tag == graph) attribute.graph = std::make_shared<StoredGraph>(parse_graph(fields.bytes(), depth + 1));
  });
  return attribute;
}

StoredNode parse_node(const Bytes& message, int depth) {
  using enum proto::Node;
  StoredNode node;
  Fields<proto::Node> fields(message);
  fields.for_each([&](proto::Node tag) {
    if (tag == input) node.inputs.push_back(fields.text());
    if (tag == output) node.outputs.push_back(fields.text());
    if (tag == name) node.name = fields.text();
    if (tag == op_type) node.type = fields.text();
    if (tag == domain) node.domain = plain_domain(fields.text());
    if (tag == overload) node.overload = fields.text();
    if (tag == attribute) node.attributes.push_back(parse_attribute(fields.bytes(), depth));
  });
  return node;
}

StoredGraph parse_graph(const Bytes& message, int depth) {
  require(depth <= max_nesting, "subgraphs are nested more than ", max_nesting, " deep");
  using enum proto::Graph;
  StoredGraph graph;
  Fields<proto::Graph> fields(message);
  fields.for_each([&](proto::Graph tag) {
    if (tag == name) graph.name = fields.text();
    if (tag == node) graph.nodes.push_back(parse_node(fields.bytes(), depth));
    if (tag == initializer) graph.initializers.push_back(parse_tensor(fields.bytes()));
    if (tag == sparse_initializer) graph.initializers.push_back(parse_sparse_tensor(fields.bytes()));
    if (tag == input) graph.inputs.push_back(parse_port(fields.bytes()));
    if (tag == output) graph.outputs.push_back(parse_port(fields.bytes()));
  });
  return graph;
}

void parse_opset(const Bytes& message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  Fields<proto::OperatorSet> fields(message);
  fields.for_each([&](proto::OperatorSet tag) {
    if (tag == proto::OperatorSet::domain) domain = plain_domain(fields.text());
    if (tag == proto::OperatorSet::version) version = fields.integer();
  });
  opsets[domain] = std::max(opsets[domain], version);
}

StoredFunction parse_function(const Bytes& message) {
  using enum proto::Function;
  StoredFunction function;
  Fields<proto::Function> fields(message);
  fields.for_each([&](proto::Function tag) {
    if (tag == name) function.body.name = fields.text();
    if (tag == domain) function.domain = plain_domain(fields.text());
    if (tag == overload) function.overload = fields.text();
    if (tag == input) function.body.inputs.push_back({fields.text()});
    if (tag == output) function.body.outputs.push_back({fields.text()});
    if (tag == node) function.body.nodes.push_back(parse_node(fields.bytes(), 0));
    if (tag == attribute_default) function.defaults.push_back(parse_attribute(fields.bytes(), 0));
    if (tag == opset_import) parse_opset(fields.bytes(), function.opsets);
  });
  return function;
}

}  // namespace

std::pair<std::string_view, std::string_view> parse_pair(const Bytes& message) {
  std::pair<std::string_view, std::string_view> pair;
  Fields<proto::StringPair> fields(message);
  fields.for_each([&](proto::StringPair tag) {
    if (tag == proto::StringPair::key) pair.first = fields.text();
    if (tag == proto::StringPair::value) pair.second = fields.text();
  });
  return pair;
}

// Nearly every writer puts ir_version first, which also identifies a file that is cut short. A SavedModel starts with
// the same field, but there it is 1.
bool is_onnx(const Bytes& file) {
  const std::string_view text = file.text();
  const std::string_view identifier = text.substr(std::min<size_t>(4, text.size()), 3);
  if (text.size() <= 2 || identifier == "TFL" || identifier == "CIR") return false;
  if (text[0] == 0x08 && text[1] >= 3) return true;
  bool has_graph = false, has_opset = false;
  try {
    Fields<proto::Model>(file).for_each([&](proto::Model tag) {
      require(tag <= proto::Model::configuration, "it has a field that ONNX lacks");
      has_graph = has_graph || tag == proto::Model::graph;
      has_opset = has_opset || tag == proto::Model::opset_import;
    });
  } catch (const Error&) {
    return false;
  }
  return has_graph && has_opset;
}

StoredModel parse_model(const Bytes& file) {
  using enum proto::Model;
  StoredModel model;
  bool has_graph = false;
  Fields<proto::Model> fields(file);
  fields.for_each([&](proto::Model tag) {
    if (tag == graph) model.graph = parse_graph(fields.bytes(), 0);
    if (tag == opset_import) parse_opset(fields.bytes(), model.opsets);
    if (tag == functions) model.functions.push_back(parse_function(fields.bytes()));
    if (tag == metadata_props) model.properties.push_back(parse_pair(fields.bytes()));
    has_graph = has_graph || tag == graph;
  });
  require(has_graph, "the file starts like an ONNX model, but has no graph");
  require(!model.opsets.empty(), "the ONNX file names no opset; it may be cut short");
  return model;
}

}  // namespace opfit::onnx
