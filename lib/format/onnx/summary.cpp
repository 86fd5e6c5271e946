#include "format/onnx/summary.hpp"

#include <filesystem>

#include "base/files.hpp"
#include "format/onnx/fields.hpp"

namespace opfit::onnx {
namespace {

// FNV-1a, since std::hash differs between builds.
void add_to_fingerprint(Summary& summary, std::string_view part) {
  for (const unsigned char byte : part) summary.fingerprint = (summary.fingerprint ^ byte) * 16777619;
}

void summarize_type(Summary& summary, int64_t code) {
  const auto is = [&](proto::DataType type) { return code == static_cast<int>(type); };
  summary.has_float64 |= is(proto::DataType::float64);
  summary.has_float16 |= is(proto::DataType::float16) || is(proto::DataType::bfloat16);
}

void summarize_dense(Summary& summary, const Bytes& message) {
  constexpr size_t sampled_bytes = 256;
  add_to_fingerprint(summary, message.text().substr(0, sampled_bytes));
  Fields<proto::Tensor> fields(message);
  fields.for_each([&](proto::Tensor tag) {
    if (tag == proto::Tensor::data_type) summarize_type(summary, fields.integer());
    if (tag != proto::Tensor::external_data) return;
    if (const auto [key, value] = parse_pair(fields.bytes()); key == "location") summary.data_locations.emplace(value);
  });
}

void summarize_tensor(Summary& summary, const StoredTensor& tensor) {
  if (!tensor.is_sparse) return summarize_dense(summary, tensor.message);
  Fields<proto::SparseTensor> fields(tensor.message);
  fields.for_each([&](proto::SparseTensor tag) {
    if (tag == proto::SparseTensor::values || tag == proto::SparseTensor::indices)
      summarize_dense(summary, fields.bytes());
  });
}

void summarize_graph(Summary& summary, const StoredGraph& graph);

void summarize_attribute(Summary& summary, const StoredAttribute& attribute) {
  if (attribute.tensor) summarize_tensor(summary, *attribute.tensor);
  if (attribute.graph != nullptr) summarize_graph(summary, *attribute.graph);
  if ((attribute.name == "to" || attribute.name == "dtype") && attribute.integers.size() == 1)
    summarize_type(summary, attribute.integers[0]);
}

void summarize_graph(Summary& summary, const StoredGraph& graph) {
  summary.nodes += graph.nodes.size();
  for (const StoredPort& input : graph.inputs) summarize_type(summary, input.type);
  for (const StoredTensor& tensor : graph.initializers) summarize_tensor(summary, tensor);
  for (const StoredNode& node : graph.nodes) {
    add_to_fingerprint(summary, node.type);
    for (const std::string_view input : node.inputs) add_to_fingerprint(summary, input);
    for (const StoredAttribute& attribute : node.attributes) summarize_attribute(summary, attribute);
  }
}

}  // namespace

Summary summarize(const StoredModel& model) {
  Summary summary{.fingerprint = 2166136261};
  summarize_graph(summary, model.graph);
  for (const StoredFunction& function : model.functions) {
    summarize_graph(summary, function.body);
    for (const StoredAttribute& usual : function.defaults) summarize_attribute(summary, usual);
  }
  return summary;
}

std::vector<std::string> data_files_of(const std::string& path) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  std::error_code ignored;
  if (path == "-" || !fs::is_regular_file(path, ignored)) return files;
  try {
    const Bytes file = read_file(path);
    if (!is_onnx(file)) return files;
    for (const std::string& location : summarize(parse_model(file)).data_locations)
      if (const fs::path data = fs::path(path).parent_path() / location;
          fs::path(location).is_relative() && std::ranges::count(fs::path(location), fs::path("..")) == 0 &&
          fs::is_regular_file(data, ignored))
        files.push_back(data);
  } catch (const Error&) {  // reading the model reports it
    return {};
  }
  return files;
}

}  // namespace opfit::onnx
