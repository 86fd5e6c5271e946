#include <algorithm>
#include <map>
#include <tuple>

#include "format/custom/decoders.hpp"
#include "format/model/appended_zip.hpp"
#include "format/model/builtin_options.hpp"
#include "format/model/bytecode.hpp"
#include "format/model/dialect.hpp"
#include "format/model/file_layout.hpp"
#include "format/model/unknown_bytes.hpp"
#include "format/model/write_tensor.hpp"
#include "format/model_file.hpp"

namespace opfit {
namespace format {
namespace {

using flatbuffers::Offset;

// Where constants and large custom options go. Metadata is always inline, since its readers know no other form.
enum class Placement : uint8_t { inline_vector, by_offset };

constexpr std::string_view buffer_location = "buffer_location";

std::vector<Metadata> metadata_to_write(const Model& model, Placement placement) {
  std::vector<Metadata> entries = model.metadata;
  std::erase_if(entries, [](const Metadata& entry) { return entry.name == buffer_location; });
  if (placement == Placement::by_offset) {
    constexpr std::string_view outside = "outside flatbuffers";
    entries.push_back({std::string(buffer_location), Bytes(nullptr, std::as_bytes(std::span(outside)))});
  }
  return entries;
}

class ModelWriter {
 public:
  ModelWriter(const Model& model, FileFormat format, Placement placement)
      : model_(model), format_(format), placement_(placement) {}

  std::vector<Bytes> write() {
    if (!model_.external_groups.empty() || !model_.external_buffers.empty())
      require_format(format_, FileFormat::tflite, "data in another file");
    buffers_.push_back(fb::CreateBuffer(builder_));
    for (const Bytes& buffer : model_.oversized_buffers) oversized_.emplace(buffer.data(), buffer);
    for (const Graph& graph : model_.subgraphs) numberings_.emplace_back(graph, format_);
    if (format_ == FileFormat::tflite)
      builder_.Finish(write_root<fb::tflite::Model, fb::tflite::SubGraph, fb::tflite::Tensor>(),
                      fb::tflite::ModelIdentifier());
    else
      builder_.Finish(write_root<fb::circle::Model, fb::circle::SubGraph, fb::circle::Tensor>(),
                      fb::circle::ModelIdentifier());
    std::vector<Bytes> parts = layout_.finish();
    const size_t parts_without_bytecode = parts.size();
    bytecode_.append_to(parts);
    append_unknown_bytes(model_, parts, parts.size() == parts_without_bytecode ? final_padding : 0);
    if (!model_.appended_zip.empty()) parts.push_back(place_zip(model_.appended_zip, total_size(parts)));
    return parts;
  }

 private:
  // A vector of what `write_item` makes of each item.
  auto write_each(const auto& items, const auto& write_item) {
    std::vector<decltype(write_item(*items.begin()))> written;
    written.reserve(items.size());
    for (const auto& item : items) written.push_back(write_item(item));
    return builder_.CreateVector(written);
  }

  auto write_each_if_any(const auto& items, const auto& write_item) {
    using Written = decltype(write_each(items, write_item));
    return items.empty() ? Written() : write_each(items, write_item);
  }

  Offset<flatbuffers::String> write_text(const std::optional<std::string>& text) {
    return text ? builder_.CreateString(*text) : Offset<flatbuffers::String>();
  }

  template <class Root, class StoredGraph, class StoredTensor>
  Offset<Root> write_root() {
    size_t next = 0;
    const auto subgraphs = write_each(model_.subgraphs, [&](const Graph& graph) {
      const size_t index = next++;
      return within([&] { return cat("subgraph ", index); },
                    [&] { return write_subgraph<StoredGraph, StoredTensor>(graph, numberings_[index]); });
    });
    const auto signatures =
        write_each_if_any(model_.signatures, [&](const Signature& signature) { return write_signature(signature); });
    const auto metadata = write_each_if_any(metadata_to_write(model_, placement_), [&](const Metadata& entry) {
      const uint32_t buffer = buffer_of(entry.data, Placement::inline_vector);
      return fb::CreateMetadata(builder_, builder_.CreateString(entry.name), buffer);
    });
    const auto unnamed_metadata = write_each_if_any(model_.unnamed_metadata, [&](const Bytes& data) {
      return static_cast<int32_t>(buffer_of(data, Placement::inline_vector));
    });
    const auto external_groups = write_each_if_any(model_.external_groups, [&](const std::string& name) {
      return fb::tflite::CreateExternalBufferGroup(builder_, builder_.CreateString(name));
    });
    const auto external_buffers = write_each_if_any(model_.external_buffers, [&](const ExternalBuffer& slice) {
      return fb::tflite::CreateExternalBuffer(builder_, slice.id, slice.group, slice.offset, slice.length,
                                              write_text(slice.packing));
    });
    const auto description = write_text(model_.description);
    const auto buffers = builder_.CreateVector(buffers_);
    const auto codes = builder_.CreateVector(codes_);

    typename Root::Builder table(builder_);
    table.add_operator_codes(codes);
    table.add_subgraphs(subgraphs);
    table.add_description(description);
    table.add_buffers(Offset<flatbuffers::Vector<uint32_t>>(buffers.o));
    table.add_metadata_buffer(unnamed_metadata);
    table.add_metadata(metadata);
    table.add_signature_defs(signatures);
    if constexpr (std::is_same_v<Root, fb::tflite::Model>) {
      table.add_version(tflite_version);
      table.add_external_buffer_groups(external_groups);
      table.add_external_buffers(external_buffers);
    }
    return table.Finish();
  }

  template <class Stored, class StoredTensor>
  Offset<Stored> write_subgraph(const Graph& graph, const TensorNumbering& numbering) {
    if (graph.channels_first) require_format(format_, FileFormat::circle, "the channels-first data format");
    const auto tensors = write_each(numbering.written(), [&](const Tensor* tensor) {
      const uint32_t buffer = tensor->data.empty() ? 0 : buffer_of(whole_buffer(tensor->data), placement_);
      return within([&] { return cat("tensor ", in_quotes(tensor->name)); },
                    [&] { return write_tensor<StoredTensor>(builder_, *tensor, buffer, numbering); });
    });
    const auto nodes = write_each(graph.nodes(), [&](const Node& node) {
      return within([&] { return node.label(); }, [&] { return write_node(node, numbering); });
    });
    const auto inputs = builder_.CreateVector(numbering.indices_of(graph.inputs()));
    const auto outputs = builder_.CreateVector(numbering.indices_of(graph.outputs()));
    const auto name = write_text(graph.name);

    typename Stored::Builder table(builder_);
    table.add_tensors(tensors);
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_operators(nodes);
    table.add_name(name);
    table.add_debug_metadata_index(graph.debug_metadata);
    if constexpr (std::is_same_v<Stored, fb::circle::SubGraph>)
      if (graph.channels_first) table.add_deprecated_data_format(fb::circle::DataFormat::CHANNELS_FIRST);
    return table.Finish();
  }

  Offset<fb::Operator> write_node(const Node& node, const TensorNumbering& numbering) {
    const uint32_t code = code_of(node);
    const schema::OptionTable* described = node.options.table();
    const schema::OptionUnion holder = described ? described->holder : schema::OptionUnion::none;
    Offset<void> options;
    if (holder != schema::OptionUnion::none) {
      require_options(node.options, format_);
      options = write_options(builder_, node.options);
    }
    const Bytes custom = node.custom ? node.custom->options : Bytes();
    const Bytes readdressed = bytecode_.options_for(node);
    const bool is_large = custom.size() > max_small_custom_options;
    const auto small_custom = custom.empty() || is_large || !readdressed.empty() ? 0 : write_aligned(builder_, custom);
    const auto inputs = builder_.CreateVector(numbering.indices_of(node.inputs()));
    const auto outputs = builder_.CreateVector(numbering.indices_of(node.outputs()));
    const auto intermediates = vector_if_any(builder_, numbering.indices_of(node.intermediates));
    const auto mutating = vector_if_any(builder_, node.mutating_inputs);

    using Stored = fb::Operator;
    Stored::Builder table(builder_);
    if (!readdressed.empty())
      layout_.add_vector(Stored::VT_CUSTOM_OPTIONS, readdressed);
    else if (is_large)
      add_payload(custom, placement_, Stored::VT_CUSTOM_OPTIONS, Stored::VT_LARGE_CUSTOM_OPTIONS_OFFSET,
                  Stored::VT_LARGE_CUSTOM_OPTIONS_SIZE);
    table.add_opcode_index(code);
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_intermediates(intermediates);
    table.add_mutating_variable_inputs(mutating);
    table.add_debug_metadata_index(node.debug_metadata);
    table.add_custom_options(small_custom);
    if (holder == schema::OptionUnion::first) {
      table.add_builtin_options(options);
      table.add_builtin_options_type(static_cast<fb::BuiltinOptions>(described->tag));
    } else if (holder == schema::OptionUnion::second) {
      table.add_builtin_options_2(options);
      table.add_builtin_options_2_type(static_cast<fb::BuiltinOptions2>(described->tag));
    }
    if (node.custom) table.add_custom_options_format(static_cast<fb::CustomOptionsFormat>(node.custom->options_format));
    return table.Finish();
  }

  uint32_t code_of(const Node& node) {
    const std::string_view name = node.custom ? std::string_view(node.custom->name) : "";
    const auto [known, is_new] = code_indices_.try_emplace({node.op, node.version, name}, codes_.size());
    if (is_new) {
      require_op(node.op, format_);
      const auto narrow = static_cast<int8_t>(std::min(static_cast<int32_t>(node.op), wide_opcode_marker));
      const bool is_named = node.op == Op::CUSTOM || !name.empty();
      const auto custom_code = is_named ? builder_.CreateString(name.data(), name.size()) : 0;
      codes_.push_back(fb::CreateOperatorCode(builder_, narrow, custom_code, node.version, node.op));
    }
    return known->second;
  }

  const Bytes& whole_buffer(const Bytes& data) const {
    const auto whole = oversized_.find(data.data());
    return whole != oversized_.end() && whole->second.size() > data.size() ? whole->second : data;
  }

  uint32_t buffer_of(const Bytes& data, Placement placement) {
    if (data.size() == 1) placement = Placement::inline_vector;  // Samsung's compiler reads a size of 1 as "not set"
    const std::byte* address = data.empty() ? nullptr : data.data();
    const auto [known, is_new] = buffer_indices_.try_emplace({address, data.size(), placement}, buffers_.size());
    if (is_new) {
      fb::Buffer::Builder table(builder_);
      add_payload(data, placement, fb::Buffer::VT_DATA, fb::Buffer::VT_OFFSET, fb::Buffer::VT_SIZE);
      buffers_.push_back(table.Finish());
    }
    return known->second;
  }

  void add_payload(const Bytes& data, Placement placement, flatbuffers::voffset_t vector_field,
                   flatbuffers::voffset_t offset_field, flatbuffers::voffset_t size_field) {
    if (placement == Placement::inline_vector)
      layout_.add_vector(vector_field, data);
    else
      layout_.add_range(offset_field, size_field, data);
  }

  Offset<fb::SignatureDef> write_signature(const Signature& signature) {
    const TensorNumbering& numbering = numberings_[checked_index(signature.subgraph, numberings_.size(), "subgraph")];
    const auto write_port = [&](const SignaturePort& port) {
      return fb::CreateTensorMap(builder_, builder_.CreateString(port.name), numbering.index_of(port.tensor));
    };
    const auto inputs = write_each(signature.inputs, write_port);
    const auto outputs = write_each(signature.outputs, write_port);
    const auto key = builder_.CreateString(signature.key);
    const auto tag = write_text(signature.deprecated_tag);
    return fb::CreateSignatureDef(builder_, inputs, outputs, key, tag, signature.subgraph);
  }

  const Model& model_;
  FileFormat format_;
  Placement placement_;
  flatbuffers::FlatBufferBuilder builder_;
  FileLayout layout_{builder_};
  BytecodeWriter bytecode_{model_};
  std::vector<TensorNumbering> numberings_;
  std::map<const std::byte*, Bytes> oversized_;
  std::vector<Offset<fb::Buffer>> buffers_;
  std::map<std::tuple<const std::byte*, size_t, Placement>, uint32_t> buffer_indices_;
  std::vector<Offset<fb::OperatorCode>> codes_;
  std::map<std::tuple<Op, int32_t, std::string_view>, uint32_t> code_indices_;
};

}  // namespace
}  // namespace format

std::vector<Bytes> serialize_model(const Model& model, FileFormat format, uint64_t inline_limit) {
  using namespace opfit::format;
  std::vector<Bytes> parts = ModelWriter(model, format, Placement::inline_vector).write();
  if (total_size(parts) <= std::min(inline_limit, max_flatbuffer_size)) return parts;
  return ModelWriter(model, format, Placement::by_offset).write();
}

}  // namespace opfit
