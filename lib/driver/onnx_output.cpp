#include "driver/onnx_output.hpp"

#include <filesystem>

#include "base/process.hpp"
#include "driver/model_input.hpp"
#include "driver/verification.hpp"

namespace opfit {
namespace {

bool maps_whole(const Model& model, const onnx::Dialect& dialect) {
  return std::ranges::all_of(model.subgraphs, [&](const Graph& graph) {
    return std::ranges::none_of(graph.nodes(),
                                [&](const Node& node) { return onnx::why_unsupported(node, dialect).has_value(); });
  });
}

// Limited to the target's operators if the model fits it. Without --opset, the opset is the lowest that will do.
onnx::Dialect dialect_for(const Model& model, Transformation& done, const TransformOptions& options) {
  onnx::Dialect dialect{options.onnx_opset.value_or(0)};
  if (options.target) dialect.has_signed_weights = options.target->dialect.has_signed_weights;
  if (dialect.opset == 0) {
    constexpr int with_summing_scatter = 16;
    const bool rises = !maps_whole(model, {onnx::default_opset}) && maps_whole(model, {with_summing_scatter});
    dialect.opset = rises ? with_summing_scatter : onnx::default_opset;
    if (rises)
      done.warnings.push_back(
          {"", cat("the model needs opset ", dialect.opset, ", so it has that instead of ", onnx::default_opset)});
  }
  if (done.after && done.after->fits()) dialect.operators = options.target->dialect.operators;
  return dialect;
}

}  // namespace

std::string weights_path_for(const std::string& output) { return output + ".data"; }

void declare_onnx_changes(Model& model, const Model& original, const TransformOptions& options) {
  DeclaredChanges changes = declared_changes(original, model);
  for (const Tensor* input : model.main().inputs())
    if (options.takes_channels_first && input->rank() == 4 && !input->is_state_port)
      changes.channels_first.push_back(printable(input->name));
  if (has_quantized_values(model)) changes.values = DeclaredChanges::Values::approximate;
  forget_declared_changes(model);
  declare_changes(model, SourceFacts(original), changes);
}

onnx::Files serialize_onnx(Model& model, Transformation& done, const std::string& output,
                           const TransformOptions& options) {
  if (!model.unknown_bytes.empty()) done.warnings.push_back({"", "the unknown data after the model was left out"});
  onnx::Files files = onnx::serialize(model, dialect_for(model, done, options),
                                      std::filesystem::path(weights_path_for(output)).filename());
  std::error_code ignored;
  const bool is_stream = output.empty() || output == "-" || std::filesystem::is_other(output, ignored);
  require(files.weights.empty() || !is_stream,
          "above 2 GB, ONNX needs a second file for the weights, so the output must be a file");
  return files;
}

Model read_back(const onnx::Files& files, const std::string& output) {
  const std::string name = "the written ONNX file";
  if (files.weights.empty()) return open_model({name, joined(files.model)});
  const TemporaryFolder folder;
  const std::string path = std::filesystem::path(folder.path()) / std::filesystem::path(output).filename();
  OnnxFiles(path, files).commit();
  return open_model({name, read_file(path), path});
}

OnnxFiles::OnnxFiles(const std::string& output, const onnx::Files& files)
    : weights_path_(weights_path_for(output)), model_(output) {
  model_.write(files.model);
  if (!files.weights.empty()) weights_.emplace(weights_path_).write(files.weights);
}

void OnnxFiles::commit() {
  if (weights_) weights_->commit();
  try {
    model_.commit();
  } catch (const Error&) {
    std::error_code ignored;
    if (weights_) std::filesystem::remove(weights_path_, ignored);
    throw;
  }
}

}  // namespace opfit
