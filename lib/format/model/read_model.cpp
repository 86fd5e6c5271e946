#include <algorithm>

#include "base/descriptor.hpp"
#include "format/custom/decoders.hpp"
#include "format/description.hpp"
#include "format/model/appended_zip.hpp"
#include "format/model/builtin_options.hpp"
#include "format/model/bytecode.hpp"
#include "format/model/dialect.hpp"
#include "format/model/identify.hpp"
#include "format/model/node_order.hpp"
#include "format/model/read_tensors.hpp"
#include "format/model/unknown_bytes.hpp"
#include "format/model_file.hpp"

namespace opfit {
namespace format {
namespace {

flatbuffers::Verifier verifier_for(const Bytes& file) {
  const auto* start = reinterpret_cast<const uint8_t*>(file.data());
  // In a file above the flatbuffer size limit, the flatbuffer is only the first part.
  const size_t size = std::min<uint64_t>(file.size(), max_flatbuffer_size);
  constexpr size_t max_depth = 16;
  constexpr size_t smallest_table = 8;  // including its offset, so only a file that reuses tables hits the limit
  return flatbuffers::Verifier(start, size, max_depth, size / smallest_table + 1024);
}

class ModelReader {
 public:
  ModelReader(const Bytes& file, FileFormat format) : source_(file, format) { model_.source_format = format; }

  template <class Root>
  Model read() {
    flatbuffers::Verifier verifier = verifier_for(source_.file());
    require_verified(verifier.VerifyBuffer<Root>(nullptr));
    const Root& root = *flatbuffers::GetRoot<Root>(source_.file().data());
    read_header(root);
    model_.description = source_.optional_text(root.description());
    codes_ = root.operator_codes();
    read_buffers(reinterpret_cast<const TableList<fb::Buffer>*>(root.buffers()), verifier);

    subgraph_count_ = flatbuffers::VectorLength(root.subgraphs());
    require(subgraph_count_ > 0, "the model has no subgraphs");
    for_each_table(root.subgraphs(), "subgraph", [&](const auto& subgraph) { read_subgraph(subgraph); });
    for_each_table(root.signature_defs(), "signature", [&](const auto& signature) { read_signature(signature); });

    for_each_table(root.metadata(), "metadata entry", [&](const fb::Metadata& entry) {
      require_known_slots(&entry, slots_through(fb::Metadata::VT_BUFFER), "Metadata");
      model_.metadata.push_back({source_.text(entry.name()), buffer_at(entry.buffer())});
    });
    for (const int32_t index : source_.numbers<int32_t>(root.metadata_buffer()))
      model_.unnamed_metadata.push_back(within([] { return "metadata_buffer"; }, [&] { return buffer_at(index); }));
    read_pixel_scaling(model_);
    read_appendix(verifier.GetComputedSize());
    return std::move(model_);
  }

 private:
  void require_verified(bool passed) const {
    require(passed, "the ", name_of(source_.format()), " file is truncated or damaged: its flatbuffer does not verify");
  }

  // The verifier rounds the flatbuffer's size up to 4 bytes, and gives 0 if the file is shorter than that.
  void read_appendix(size_t flatbuffer_size) {
    model_.bytecode = read_bytecode(source_, model_);
    const DetachedZip zip = detach_zip(source_.file(), source_.extent());
    model_.appended_zip = zip.archive;
    if (flatbuffer_size != 0) model_.unknown_bytes = find_unknown_bytes(source_, flatbuffer_size, zip.start);
  }

  // Buffer tables lie among the weights, and touching one maps up to 2 MB around it. Verifying them in one pass with
  // the other tables would make much of a large model resident.
  void read_buffers(const TableList<fb::Buffer>* tables, flatbuffers::Verifier& verifier) {
    constexpr size_t bytes_between_releases = size_t{16} << 20;
    size_t passed = 0;
    for (flatbuffers::uoffset_t index = 0; index < flatbuffers::VectorLength(tables); ++index) {
      const fb::Buffer* buffer = tables->Get(index);
      require_verified(buffer->Verify(verifier));
      within([&] { return cat("buffer ", index); },
             [&] {
               require_known_slots(buffer, slots_through(fb::Buffer::VT_SIZE), "Buffer");
               buffers_.push_back(source_.payload(buffer->data(), buffer->offset(), buffer->size()));
             });
      if ((passed += buffers_.back().size()) < bytes_between_releases) continue;
      release_pages(source_.file());
      passed = 0;
    }
  }

  Bytes buffer_at(int64_t index) const { return buffers_[checked_index(index, buffers_.size(), "buffer")]; }

  void read_header(const fb::circle::Model& root) {
    require_known_slots(&root, slots_through(fb::circle::Model::VT_SIGNATURE_DEFS), "Model");
  }

  void read_header(const fb::tflite::Model& root) {
    using namespace fb::tflite;
    require(root.version() == tflite_version, "the schema version is ", root.version(), ", expected ", tflite_version);
    require_known_slots(&root, slots_through(fb::tflite::Model::VT_EXTERNAL_BUFFERS), "Model");
    for_each_table(root.external_buffer_groups(), "external file", [&](const ExternalBufferGroup& group) {
      require_known_slots(&group, slots_through(ExternalBufferGroup::VT_NAME), "ExternalBufferGroup");
      model_.external_groups.push_back(source_.text(group.name()));
    });
    for_each_table(root.external_buffers(), "external buffer", [&](const fb::tflite::ExternalBuffer& slice) {
      require_known_slots(&slice, slots_through(fb::tflite::ExternalBuffer::VT_PACKING), "ExternalBuffer");
      checked_index(slice.group(), model_.external_groups.size(), "external file");
      external_ids_.insert(slice.id());
      model_.external_buffers.push_back(
          {slice.id(), slice.group(), slice.offset(), slice.length(), source_.optional_text(slice.packing())});
    });
  }

  template <class Stored>
  void read_subgraph(const Stored& stored) {
    require_known_slots(&stored, slots_through(Stored::VT_DEBUG_METADATA_INDEX), "SubGraph");
    Graph& graph = model_.subgraphs.emplace_back();
    graph.name = source_.optional_text(stored.name());
    graph.debug_metadata = stored.debug_metadata_index();
    if constexpr (std::is_same_v<Stored, fb::circle::SubGraph>) {
      const fb::circle::DataFormat layout = stored.deprecated_data_format();
      graph.channels_first = layout == fb::circle::DataFormat::CHANNELS_FIRST;
      require(graph.channels_first || layout == fb::circle::DataFormat::CHANNELS_LAST, "unknown data format ",
              static_cast<int>(layout));
    }
    std::ranges::copy(read_tensors(source_, stored.tensors(), buffers_, graph),
                      std::back_inserter(model_.oversized_buffers));
    check_external_buffers(graph);
    for (Tensor* input : read_operands(stored.inputs(), graph, "inputs")) graph.add_input(input);
    for (Tensor* output : read_operands(stored.outputs(), graph, "outputs")) graph.add_output(output);
    for_each_table(stored.operators(), "operator", [&](const fb::Operator& node) { read_node(node, graph); });
    sort_nodes(graph);
    model_.outlines_as_read.push_back(GraphOutline::of(graph));
  }

  void check_external_buffers(const Graph& graph) const {
    for (const Tensor& tensor : graph.tensors())
      if (const uint32_t id = tensor.annotations ? tensor.annotations->external_buffer : 0;
          id != 0 && !external_ids_.contains(id))
        fail("tensor ", in_quotes(tensor.name), " refers to external buffer ", id, ", which the model lacks");
  }

  Tensors read_operands(const flatbuffers::Vector<int32_t>* stored, Graph& graph, std::string_view role,
                        decltype(&tensor_at) find = tensor_at) {
    Tensors tensors;
    tensors.reserve(flatbuffers::VectorLength(stored));
    for (const int32_t index : source_.numbers<int32_t>(stored))
      tensors.push_back(within([&] { return role; }, [&] { return find(graph, index); }));
    return tensors;
  }

  void read_node(const fb::Operator& stored, Graph& graph) {
    require_known_slots(&stored, slots_through(fb::Operator::VT_DEBUG_METADATA_INDEX), "Operator");
    const size_t index = checked_index(stored.opcode_index(), flatbuffers::VectorLength(codes_), "operator code");
    const fb::OperatorCode& code = *codes_->Get(index);
    require_known_slots(&code, slots_through(fb::OperatorCode::VT_BUILTIN_CODE), "OperatorCode");

    Operation operation{.op = op_from_file(code.deprecated_builtin_code(), code.builtin_code(), source_.format()),
                        .options = read_builtin_options(stored),
                        .version = code.version(),
                        .origin = {.node = graph.nodes().size()},
                        .intermediates = read_operands(stored.intermediates(), graph, "intermediates"),
                        .mutating_inputs = source_.numbers<bool>(stored.mutating_variable_inputs()),
                        .debug_metadata = stored.debug_metadata_index()};
    Tensors inputs = read_operands(stored.inputs(), graph, "inputs", optional_tensor_at);
    Tensors outputs = read_operands(stored.outputs(), graph, "outputs");
    for (const Tensor* output : outputs)
      if (output->is_input()) fail("tensor ", in_quotes(output->name), " is written twice: it is also an input");
    Node* node = graph.add_node(std::move(operation), std::move(inputs), std::move(outputs));
    read_custom_part(stored, code, *node);
  }

  Options read_builtin_options(const fb::Operator& stored) {
    Options first = read_options(source_, schema::OptionUnion::first,
                                 static_cast<uint8_t>(stored.builtin_options_type()), stored.builtin_options());
    Options second = read_options(source_, schema::OptionUnion::second,
                                  static_cast<uint8_t>(stored.builtin_options_2_type()), stored.builtin_options_2());
    if (first.table() && second.table()) fail("it has both ", first.table()->name, " and ", second.table()->name);
    Options options = first.table() ? std::move(first) : std::move(second);
    require_subgraphs(options, subgraph_count_);
    return options;
  }

  void read_custom_part(const fb::Operator& stored, const fb::OperatorCode& code, Node& node) {
    CustomOperator custom{.name = source_.text(code.custom_code()),
                          .options = source_.payload(stored.custom_options(), stored.large_custom_options_offset(),
                                                     stored.large_custom_options_size()),
                          .options_format = static_cast<int8_t>(stored.custom_options_format())};
    if (node.op != Op::CUSTOM && custom.name.empty() && custom.options.empty() && custom.options_format == 0) return;
    // These are decoded and written once for each node, even where the file shares them.
    if (custom.options.size() <= max_small_custom_options) source_.charge(custom.options.size());
    if (node.op == Op::CUSTOM) decode_custom_operator(custom, node);
    node.custom = std::make_shared<const CustomOperator>(std::move(custom));
  }

  void read_signature(const fb::SignatureDef& stored) {
    require_known_slots(&stored, slots_through(fb::SignatureDef::VT_SUBGRAPH_INDEX), "SignatureDef");
    const size_t subgraph = checked_index(stored.subgraph_index(), subgraph_count_, "subgraph");
    Graph& graph = model_.subgraphs[subgraph];
    model_.signatures.push_back(
        {source_.text(stored.signature_key()), subgraph, read_ports(stored.inputs(), graph, "input"),
         read_ports(stored.outputs(), graph, "output"), source_.optional_text(stored.deprecated_tag())});
  }

  std::vector<SignaturePort> read_ports(const TableList<fb::TensorMap>* stored, Graph& graph, std::string_view noun) {
    std::vector<SignaturePort> ports;
    for_each_table(stored, noun, [&](const fb::TensorMap& port) {
      require_known_slots(&port, slots_through(fb::TensorMap::VT_TENSOR_INDEX), "TensorMap");
      ports.push_back({source_.text(port.name()), tensor_at(graph, port.tensor_index())});
      Graph::expose(ports.back().tensor);
    });
    return ports;
  }

  Source source_;
  Model model_;
  const TableList<fb::OperatorCode>* codes_ = nullptr;
  std::vector<Bytes> buffers_;
  std::set<uint32_t> external_ids_;
  size_t subgraph_count_ = 0;
};

}  // namespace
}  // namespace format

Model read_model(const Bytes& file) {
  const FileFormat found = format::identify(file);
  // FlatBuffers reads numbers in place. A mapped file is always aligned; a slice of something else may not be.
  const bool is_aligned = reinterpret_cast<uintptr_t>(file.data()) % alignof(uint64_t) == 0;
  format::ModelReader reader(is_aligned ? file : Bytes::of(std::vector(file.span().begin(), file.span().end())), found);
  return found == FileFormat::tflite ? reader.read<fb::tflite::Model>() : reader.read<fb::circle::Model>();
}

}  // namespace opfit
