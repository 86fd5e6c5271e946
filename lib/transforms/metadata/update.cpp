#include "transforms/metadata/update.hpp"

#include <algorithm>

#include "transforms/metadata/control_dependencies.hpp"
#include "transforms/metadata/runtime_version.hpp"

namespace opfit::transforms {
namespace {

constexpr std::string_view initial_state_suffix = "_in.initial";

enum class EntryKind : uint8_t {
  unknown,
  harmless,  // depends on nothing that a conversion changes
  runtime_version,
  control_dependencies,
  operator_table,  // refers to operators by position, and the model runs without it
  memory_plan,     // also depends on the tensors' positions and sizes
  buffer_table,    // refers to buffers by position, and the model is wrong without it
};

EntryKind kind_of_entry(std::string_view name) {
  using enum EntryKind;
  static const std::map<std::string_view, EntryKind> kinds{
      {"CONVERSION_METADATA", harmless},
      {"LiteRtStamp", harmless},
      {"TFLITE_METADATA", harmless},  // describe_ports() updates it
      {"buffer_location", harmless},  // the writer sets it
      {"debug_metadata", harmless},   // each operator carries its own index into it
      {"keep_stablehlo_constant", harmless},
      {declared_changes_entry, harmless},
      {"odml.infra.LlmModelType", harmless},
      {"odml.infra.proto.LlmParameters", harmless},
      {"reduced_precision_support", harmless},
      {"signature_defs_metadata", harmless},
      {"spm_vocab_model", harmless},
      {"vela_version", harmless},
      {"min_runtime_version", runtime_version},
      {"model_control_dependencies", control_dependencies},
      {"ONE_op_table", operator_table},
      {"ONE_source_table", operator_table},
      {"rtmeta", operator_table},
      {"ONE_execution_plan_table", memory_plan},
      {offline_plan_entry, memory_plan},
      {"COMPRESSION_METADATA", buffer_table}};
  const auto found = kinds.find(name);
  return found != kinds.end() ? found->second : name.ends_with(initial_state_suffix) ? harmless : unknown;
}

// For each subgraph, whether an operator was added, removed, replaced or moved since the model was read.
std::vector<bool> find_changed_operators(const PassContext& context) {
  const std::vector<GraphOutline>& outlines = context.model.outlines_as_read;
  std::vector<bool> changed;
  for (const Graph& graph : context.model.subgraphs) {
    const size_t index = changed.size();
    bool differs = !outlines.empty() && (index >= outlines.size() || outlines[index].operators != graph.nodes().size());
    size_t position = 0;
    for (const Node& node : graph.nodes()) differs |= node.origin.node != position++ || !node.origin.rewrite.empty();
    changed.push_back(differs);
  }
  for (const Rewrite& rewrite : context.log.rewrites)
    if (rewrite.subgraph < changed.size()) changed[rewrite.subgraph] = true;
  return changed;
}

bool any_tensor_changed(const Model& model) {
  if (model.outlines_as_read.empty()) return false;
  return !std::ranges::equal(model.subgraphs, model.outlines_as_read, [](const Graph& graph, GraphOutline before) {
    return GraphOutline::of(graph).tensor_hash == before.tensor_hash;
  });
}

// Vela compiles the plan's addresses into the operator's command stream.
bool has_ethos_u_operator(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node& node) { return node.custom && node.custom->name == "ethos-u"; });
}

class MetadataUpdate {
 public:
  MetadataUpdate(PassContext& context, bool may_lower_version, std::string_view fitted_release)
      : context_(context),
        may_lower_version_(may_lower_version),
        fitted_release_(fitted_release),
        model_(context.model),
        changed_(find_changed_operators(context)),
        operators_changed_(std::ranges::count(changed_, true) > 0),
        graph_changed_(operators_changed_ || any_tensor_changed(model_)) {}

  void run() {
    std::vector<Metadata> kept;
    for (Metadata entry : model_.metadata)
      if (update(entry))
        kept.push_back(std::move(entry));
      else
        context_.warn(
            cat("the metadata entry ", in_quotes(entry.name), " was dropped, since it describes the graph as it was"));
    model_.metadata = std::move(kept);

    size_t unknown_size = 0;
    for (const FileRange& range : model_.unknown_bytes) unknown_size += range.data.size();
    if (unknown_size > 0 && graph_changed_)
      context_.warn(cat("the unknown data after the model (", count_of(unknown_size, "byte"),
                        ") is kept, but may describe the graph as it was"));
  }

 private:
  // False if the entry must go.
  bool update(Metadata& entry) {
    switch (kind_of_entry(entry.name)) {
      case EntryKind::unknown:
        if (graph_changed_)
          context_.warn(cat("the unknown metadata entry ", in_quotes(entry.name),
                            " is kept, but may describe the graph as it was"));
        break;
      case EntryKind::harmless:
        break;
      case EntryKind::runtime_version:
        update_version(entry);
        break;
      case EntryKind::control_dependencies:
        return !operators_changed_ || renumber(entry);
      case EntryKind::operator_table:
        return !operators_changed_;
      case EntryKind::memory_plan:
        require(!graph_changed_ || std::ranges::none_of(model_.subgraphs, has_ethos_u_operator),
                "the graph changed, but its ethos-u operator needs the memory plan in ", in_quotes(entry.name),
                "; convert the model before Vela compiles it");
        return !graph_changed_;
      case EntryKind::buffer_table:
        fail("the metadata entry ", in_quotes(entry.name),
             " refers to buffers by position, which a conversion changes; ",
             "convert the model before it is compressed");
    }
    return true;
  }

  void update_version(Metadata& entry) {
    const Bytes updated = updated_runtime_version(entry.data, model_, may_lower_version_, fitted_release_);
    // Older files list the same buffer there too.
    for (Bytes& unnamed : model_.unnamed_metadata)
      if (!unnamed.empty() && unnamed.data() == entry.data.data()) unnamed = updated;
    entry.data = updated;
  }

  // LiteRT ignores an entry that it cannot read, and then keeps all stateful operators in order. So one can be dropped.
  bool renumber(Metadata& entry) {
    const Bytes original = model_.control_dependencies_as_read.value_or(entry.data);
    std::optional<std::vector<ControlEdges>> edges = parse_control_dependencies(original);
    const size_t count = model_.subgraphs.size();
    if (!edges || edges->size() != (model_.outlines_as_read.empty() ? count : model_.outlines_as_read.size()))
      return false;
    edges->resize(count);
    for (size_t i = 0; i < count; ++i)
      if (changed_[i]) (*edges)[i] = renumbered_edges((*edges)[i], model_.subgraphs[i]);
    model_.control_dependencies_as_read = original;
    entry.data = serialize_control_dependencies(*edges);
    return true;
  }

  PassContext& context_;
  bool may_lower_version_;
  std::string_view fitted_release_;
  Model& model_;
  std::vector<bool> changed_;
  bool operators_changed_;
  bool graph_changed_;
};

}  // namespace

void strip(PassContext& context) {
  Model& model = context.model;
  model.description.reset();
  model.appended_zip = {};
  model.unknown_bytes.clear();
  model.unnamed_metadata.clear();
  model.oversized_buffers.clear();
  std::erase_if(model.metadata, [](const Metadata& entry) {
    return entry.name != offline_plan_entry && entry.name != declared_changes_entry &&
           !entry.name.ends_with(initial_state_suffix) && !entry.name.starts_with("odml.infra.") &&
           entry.name != "LiteRtStamp";
  });
  for (Graph& graph : model.subgraphs) {
    graph.name.reset();
    graph.debug_metadata = -1;
    for (Node& node : graph.nodes()) node.debug_metadata = -1;
    for (Tensor& tensor : graph.tensors())
      if (!tensor.is_input() && !tensor.is_exposed()) tensor.name.clear();
  }
}

void update_metadata(PassContext& context, bool may_lower_version, const std::string& fitted_release) {
  if (!context.model.metadata.empty() || !context.model.unknown_bytes.empty())
    MetadataUpdate(context, may_lower_version, fitted_release).run();
}

}  // namespace opfit::transforms
