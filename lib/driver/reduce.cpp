#include "driver/reduce.hpp"

#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "driver/model_input.hpp"
#include "driver/options.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/sample_inputs.hpp"
#include "evaluate/tracing.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "rewrite/folding.hpp"
#include "transforms/interface/cut.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/metadata/update.hpp"

namespace opfit {
namespace {

using Nodes = std::vector<const Node*>;

// Weights and handles go along with the operators that read them.
bool goes_along(const Tensor* tensor) {
  return tensor->is_variable || is_stored_weight(tensor) || bit_width(tensor->dtype()) == 0;
}

// The result is for a bug report, so it keeps the operators and drops descriptions, metadata and attached files.
Model without_private_data(const Model& whole, const std::string& path, const std::string& signature) {
  Model model = within([&] { return shown_path(path); }, [&] { return transforms::only_signature(whole, signature); });
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name != "min_runtime_version"; });
  model.description.reset();
  model.unnamed_metadata.clear();
  model.appended_zip = {};
  model.unknown_bytes.clear();
  model.oversized_buffers.clear();
  return model;
}

class Reducer {
 public:
  Reducer(const Model& model, const std::string& output, const ReduceOptions& options, Reduction& result)
      : model_(model),
        format_(resolve_format("", output)),
        candidate_(std::filesystem::path(folder_.path()) / std::filesystem::path(output).filename()),
        options_(options),
        result_(result) {
    trace_values();
  }

  Nodes reduce() {
    Nodes kept;
    for (const Node& node : model_.main().nodes())
      if (!std::ranges::all_of(node.outputs(), goes_along)) kept.push_back(&node);
    require(!kept.empty(), "the model has no operators to take away");
    result_.operators_before = kept.size();
    result_.failure = run_on(kept);
    require(result_.failure != Ending(), "the command succeeds on the whole model, so there is nothing to reduce");
    for (size_t pieces = 2; kept.size() > 1;) {
      if (options_.on_progress) options_.on_progress(kept.size(), result_.runs);
      if (std::optional<Nodes> smaller = failing_part(kept, pieces)) {
        pieces = smaller->size() <= kept.size() / 2 ? 2 : std::min(std::max<size_t>(pieces - 1, 2), smaller->size());
        kept = std::move(*smaller);
      } else if (pieces < kept.size()) {
        pieces = std::min(2 * pieces, kept.size());
      } else {
        break;
      }
    }
    return kept;
  }

  void save(const Nodes& nodes, const std::string& path) const {
    const auto [inputs, outputs] = ports_of(nodes);
    Model part = transforms::part_of(model_, inputs, outputs);
    PassContext context(part, {});
    transforms::update_metadata(context, false, "");
    std::vector<NamedArray> arrays;
    for (const Array& generated : sample_inputs(part, part.main())) {
      const size_t i = arrays.size();
      arrays.push_back({cat(i), i < inputs.size() && values_.contains(inputs[i]) ? values_.at(inputs[i]) : generated});
    }
    OutputFile model_file(path), inputs_file(inputs_path_for(path));
    model_file.write(serialize_model(part, format_));
    inputs_file.write({write_npz(arrays)});
    inputs_file.commit();
    model_file.commit();
  }

 private:
  void trace_values() {
    const std::vector<Array> inputs =
        options_.input_files.empty()
            ? sample_inputs(model_, model_.main())
            : open_inputs(EntryPoint::of(model_), options_.input_files, options_.normalization).at(0);
    for (size_t i = 0; i < inputs.size(); ++i) values_[model_.main().inputs()[i]] = inputs[i];
    Tensors results;
    for (const Node& node : model_.main().nodes())
      std::ranges::remove_copy_if(node.outputs(), std::back_inserter(results), goes_along);
    try {
      values_ = trace(model_, 0, inputs, results, options_.settings);
    } catch (const Error& error) {
      result_.warnings.push_back(
          cat("the inputs of the part are random, since opfit cannot run the model: ", error.what()));
    }
  }

  std::pair<Tensors, Tensors> ports_of(const Nodes& nodes) const {
    const std::set<const Node*> inside(nodes.begin(), nodes.end());
    std::set<Tensor*> read;
    for (const Node* node : nodes) read.insert(node->inputs().begin(), node->inputs().end());
    Tensors inputs, outputs;
    const auto add_once = [](Tensors& list, Tensor* tensor) {
      if (std::ranges::count(list, tensor) == 0) list.push_back(tensor);
    };
    // The original's own come first, and in its order.
    for (Tensor* input : model_.main().inputs())
      if (read.contains(input)) add_once(inputs, input);
    for (Tensor* output : model_.main().outputs())
      if (inside.contains(output->producer())) add_once(outputs, output);
    for (const Node* node : nodes) {
      for (Tensor* x : node->inputs())
        if (x != nullptr && !goes_along(x) && !inside.contains(x->producer())) add_once(inputs, x);
      for (Tensor* y : node->outputs())
        if (!read.contains(y) && (y->is_used() || node->outputs().size() == 1) && !goes_along(y)) add_once(outputs, y);
    }
    return {inputs, outputs};
  }

  Ending run_on(const Nodes& nodes) {
    save(nodes, candidate_);
    std::vector<std::string> words = options_.command;
    const auto substitute = [&](std::string_view key, const std::string& value) {
      bool is_found = false;
      for (std::string& word : words)
        for (size_t at = word.find(key); at != std::string::npos; at = word.find(key, at + value.size())) {
          if (key == "{}" && word != key) break;  // scripts have braces of their own
          word.replace(at, key.size(), value);
          is_found = true;
        }
      return is_found;
    };
    substitute("{input}", inputs_path_for(candidate_));
    const bool is_named = substitute("{model}", candidate_);
    if (!substitute("{}", candidate_) && !is_named) words.push_back(candidate_);
    ++result_.runs;
    return run_program(words, options_.timeout);
  }

  // One of the pieces, or all but one.
  std::optional<Nodes> failing_part(const Nodes& nodes, size_t pieces) {
    for (const bool keeps_piece : {true, false})
      for (size_t piece = 0; piece < pieces; ++piece) {
        Nodes part;
        for (size_t i = 0; i < nodes.size(); ++i)
          if ((i * pieces / nodes.size() == piece) == keeps_piece) part.push_back(nodes[i]);
        if (!part.empty() && tried_.insert(part).second && run_on(part) == result_.failure) return part;
      }
    return std::nullopt;
  }

  const Model& model_;
  FileFormat format_;
  TemporaryFolder folder_;
  std::string candidate_;
  const ReduceOptions& options_;
  Reduction& result_;
  Trace values_;
  std::set<Nodes> tried_;
};

}  // namespace

std::string inputs_path_for(const std::string& output) {
  return std::filesystem::path(output).replace_extension(".npz");
}

Reduction reduce_file(const std::string& input, const std::string& output, const ReduceOptions& options) {
  if (resolve_format("", output) == FileFormat::onnx) throw UsageError("reduce writes only Circle and TFLite");
  const Model model = without_private_data(
      open_model(ModelFile::read(input), options.input_shapes, shapes_of_arrays(options.input_files)), input,
      options.signature);
  const OutputFile early_check(output);
  Reduction result;
  within([&] { return shown_path(input); },
         [&] {
           Reducer reducer(model, output, options, result);
           const Nodes kept = reducer.reduce();
           reducer.save(kept, output);
           for (const Node* node : kept) result.operators.push_back(node->label());
         });
  return result;
}

}  // namespace opfit
