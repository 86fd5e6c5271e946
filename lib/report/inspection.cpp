#include "report/inspection.hpp"

#include <array>
#include <cmath>

#include "report/inventory.hpp"

namespace opfit {
namespace {

std::string quoted_entry(const Json& text) { return in_quotes(text.get<std::string>()); }

std::string tensor_line(std::string_view role, const Json& tensor) {
  std::string line = cat("  ", role, " ", quoted_entry(tensor["name"]), ": ", tensor["type"].get<std::string>(),
                         tensor["shape"].dump());
  if (tensor.contains("quantization")) {
    const Json& quant = tensor["quantization"];
    line += cat(", ", Quantization{quant["scales"], quant["zero_points"], quant["axis"]});
  }
  return line + "\n";
}

std::string subgraph_lines(size_t index, const Json& graph) {
  std::string text = cat("subgraph ", index, " ", quoted_entry(graph["name"]), ": ",
                         count_of(graph["operators"], "operator"), ", ", with_prefix(graph["macs"], "MAC"), "\n");
  for (const Json& tensor : graph["inputs"]) text += tensor_line("input ", tensor);
  for (const Json& tensor : graph["outputs"]) text += tensor_line("output", tensor);
  return text;
}

std::string signature_lines(const Json& signature) {
  std::string text =
      cat("signature ", quoted_entry(signature["key"]), ": subgraph ", signature["subgraph"].dump(), "\n");
  for (const auto& [side, role] : {std::pair{"inputs", "input "}, {"outputs", "output"}})
    for (const Json& port : signature[side])
      text += cat("  ", role, " ", quoted_entry(port["name"]), " is ", quoted_entry(port["tensor"]), "\n");
  return text;
}

std::string custom_line(const Json& node) {
  return cat("custom operator ", quoted_entry(node["operator"]), ", node ", node["index"].dump(), " of subgraph ",
             node["subgraph"].dump(), ": ",
             printable(node["options"].dump(-1, ' ', false, Json::error_handler_t::replace)),
             node.contains("fault") ? cat("; malformed: ", node["fault"].get<std::string>()) : "", "\n");
}

std::string blob_line(std::string_view kind, const Json& blob) {
  return cat(kind, " ", quoted_entry(blob["name"]), ": ", with_prefix(blob["bytes"], "B"),
             blob.contains("text") ? ", " + quoted_entry(blob["text"]) : "",
             blob.contains("lines") ? ", " + count_of(blob["lines"], "line") : "", "\n");
}

std::string fields_text(const Json& entry) {
  std::vector<std::string> fields;
  for (const auto& field : entry.items())
    if (field.key() != "inputs" && field.key() != "outputs")
      fields.push_back(
          cat(field.key(), " ", printable(field.value().dump(-1, ' ', false, Json::error_handler_t::replace))));
  return join(fields);
}

std::string description_lines(const Json& described) {
  const std::string about = fields_text(described);
  std::string text = cat("TFLITE_METADATA", about.empty() ? "" : ": ", about, "\n");
  for (const auto& [side, role] : {std::pair{"inputs", "input "}, {"outputs", "output"}})
    for (size_t i = 0; i < described[side].size(); ++i)
      text += cat("  ", role, " ", i, ": ", fields_text(described[side][i]), "\n");
  return text;
}

// Escapes backslashes, quotes and entities, which are special in a Graphviz label.
std::string dot_text(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text.substr(0, 80)))
    safe += letter == '&' ? "&amp;" : letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  return safe;
}

std::string dot_cluster(size_t index, const Graph& graph) {
  std::string dot =
      cat("  subgraph cluster_", index, " {\n    label=\"", index, " ", dot_text(graph.name.value_or("")), "\";\n");
  const auto node_id = [&](const Node& node) { return cat("g", index, "n", node.origin.node); };
  const auto input_id = [&](const Tensor& tensor) { return cat("g", index, "i", tensor.id()); };
  const auto add_port = [&](const std::string& id, const Tensor& tensor) {
    dot += cat("    ", id, " [shape=oval, fillcolor=\"#eeeeee\", label=\"", dot_text(tensor.name), "\"];\n");
  };
  const auto add_edge = [&](const Tensor* tensor, const std::string& to) {
    if (tensor == nullptr || (tensor->producer() == nullptr && !tensor->is_input())) return;
    dot += cat("    ", tensor->is_input() ? input_id(*tensor) : node_id(*tensor->producer()), " -> ", to, " [label=\" ",
               tensor->dtype(), open_shape(tensor), "\"];\n");
  };
  for (const Tensor* input : graph.inputs()) add_port(input_id(*input), *input);
  for (const Node& node : graph.nodes()) {
    dot += cat("    ", node_id(node), " [label=\"", dot_text(node.op_name()), "\\n",
               dot_text(node.outputs().empty() ? "" : node.output()->name),
               node.op == Op::CUSTOM ? "\", fillcolor=\"#f8c9b0\"];\n" : "\"];\n");
    for (const Tensor* input : node.inputs()) add_edge(input, node_id(node));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    add_port(cat("g", index, "o", i), *graph.outputs()[i]);
    add_edge(graph.outputs()[i], cat("g", index, "o", i));
  }
  return dot + "  }\n";
}

}  // namespace

std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 7> prefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t step = 0;
  for (; amount >= 999.5 && step + 1 < prefixes.size(); amount /= 1000) ++step;
  const double scale = amount < 10 ? 100 : amount < 100 ? 10 : 1;
  return cat(std::round(amount * scale) / scale, " ", prefixes.at(step), unit);
}

std::string inspection_text(const Model& model) {
  const Json facts = inventory_of(model);
  std::string text = cat(facts["format"].get<std::string>(), " model ", quoted_entry(facts["description"]), "\n");
  if (model.source_format == FileFormat::onnx) text += "this is the imported graph, in TFLite's operators\n";
  for (size_t i = 0; i < facts["subgraphs"].size(); ++i) text += subgraph_lines(i, facts["subgraphs"][i]);
  for (const Json& signature : facts["signatures"]) text += signature_lines(signature);
  text += "operators\n";
  for (const auto& entry : facts["operator_counts"].items())
    text += cat("  ", entry.value().dump(), " x ", entry.key(), "\n");
  for (const auto& entry : facts["weight_bytes"].items())
    text += cat("weights: ", with_prefix(entry.value(), "B"), " ", entry.key(), "\n");
  for (const Json& node : facts["custom_operators"]) text += custom_line(node);
  for (const Json& entry : facts["metadata"]) text += blob_line("metadata", entry);
  if (facts.contains("described")) text += description_lines(facts["described"]);
  for (const Json& file : facts["files"]) text += blob_line("appended file", file);
  return text;
}

std::string inspection_dot(const Model& model) {
  std::string dot =
      "digraph model {\n  node [shape=box, style=\"filled,rounded\", fillcolor=\"#d6e8f7\", fontname=sans, "
      "fontsize=11];\n"
      "  edge [fontname=sans, fontsize=9];\n";
  for (size_t i = 0; i < model.subgraphs.size(); ++i) dot += dot_cluster(i, model.subgraphs[i]);
  return dot + "}\n";
}

}  // namespace opfit
