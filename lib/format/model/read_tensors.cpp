#include "format/model/read_tensors.hpp"

#include "format/model/dialect.hpp"

namespace opfit::format {
namespace {

template <class Stored>
SparseIndices read_index_vector(Source& source, const void* table, int bits) {
  require_known_slots(table, slots_through(Stored::VT_VALUES), "SparseIndexVector");
  return {bits, source.numbers<int32_t>(static_cast<const Stored*>(table)->values())};
}

SparseIndices read_sparse_indices(Source& source, fb::SparseIndexVector tag, const void* table) {
  using enum fb::SparseIndexVector;
  require(tag <= MAX, "unknown kind of sparse index vector ", static_cast<int>(tag));
  if (tag == NONE || table == nullptr) return {};
  if (tag == Int32Vector) return read_index_vector<fb::Int32Vector>(source, table, 32);
  if (tag == Uint16Vector) return read_index_vector<fb::Uint16Vector>(source, table, 16);
  return read_index_vector<fb::Uint8Vector>(source, table, 8);
}

Sparsity read_sparsity(Source& source, const fb::SparsityParameters& stored) {
  require_known_slots(&stored, slots_through(fb::SparsityParameters::VT_DIM_METADATA), "SparsityParameters");
  Sparsity sparsity{source.numbers<int32_t>(stored.traversal_order()), source.numbers<int32_t>(stored.block_map())};
  for_each_table(stored.dim_metadata(), "sparse dimension", [&](const fb::DimensionMetadata& dimension) {
    require_known_slots(&dimension, slots_through(fb::DimensionMetadata::VT_ARRAY_INDICES), "DimensionMetadata");
    const bool compressed = dimension.format() == fb::DimensionType::SPARSE_CSR;
    require(compressed || dimension.format() == fb::DimensionType::DENSE, "unknown format ",
            static_cast<int>(dimension.format()));
    require(dimension.dense_size() >= 0, "its size is ", dimension.dense_size());
    sparsity.dimensions.push_back(
        {compressed, dimension.dense_size(),
         read_sparse_indices(source, dimension.array_segments_type(), dimension.array_segments()),
         read_sparse_indices(source, dimension.array_indices_type(), dimension.array_indices())});
  });
  return sparsity;
}

BlockQuantization read_blocks(const auto& stored, Graph& graph) {
  require(stored.block_size() >= 0, "the quantisation block size is ", stored.block_size());
  return {tensor_at(graph, stored.scales()), optional_tensor_at(graph, stored.zero_points()), stored.block_size()};
}

QuantizationDetails read_quantization_details(Source& source, const auto& stored, Graph& graph) {
  using Tag = decltype(stored.details_type());
  require(stored.details_type() <= Tag::MAX, "unknown kind of quantisation ", static_cast<int>(stored.details_type()));
  if (const auto* custom = stored.details_as_CustomQuantization()) {
    require_known_slots(custom, slots_through(fb::CustomQuantization::VT_CUSTOM), "CustomQuantization");
    const Bytes data = source.payload(custom->custom());
    source.charge(data.size());  // each tensor is written with its own copy
    return CustomQuantization{data};
  }
  if (const auto* blocks = stored.details_as_BlockwiseQuantization()) {
    require_known_slots(blocks, slots_through(fb::BlockwiseQuantization::VT_BLOCK_SHAPE), "BlockwiseQuantization");
    BlockQuantization read = read_blocks(*blocks, graph);
    read.block_shape = source.numbers<int32_t>(blocks->block_shape());
    if (!read.block_shape.empty()) require_format(source.format(), FileFormat::tflite, "a quantisation block_shape");
    return read;
  }
  if constexpr (std::is_same_v<Tag, fb::tflite::QuantizationDetails>) {
    if (const auto* multi_axis = stored.details_as_MultiAxisQuantization()) {
      require_known_slots(multi_axis, slots_through(fb::tflite::MultiAxisQuantization::VT_QUANTIZED_DIMENSIONS),
                          "MultiAxisQuantization");
      BlockQuantization blocks = read_blocks(*multi_axis, graph);
      blocks.axes = source.numbers<int32_t>(multi_axis->quantized_dimensions());
      return blocks;
    }
  } else if (const auto* mx = stored.details_as_MXQuantization()) {
    require_known_slots(mx, slots_through(fb::circle::MXQuantization::VT_AXIS), "MXQuantization");
    return MxQuantization{mx->axis()};
  }
  return {};
}

template <class Stored>
void read_quantization(Source& source, const Stored& stored, Graph& graph, Quantization& quant, Annotations& notes) {
  require_known_slots(&stored, slots_through(Stored::VT_QUANTIZED_DIMENSION), "QuantizationParameters");
  quant = {source.numbers<float>(stored.scale()), source.numbers<int64_t>(stored.zero_point()),
           stored.quantized_dimension()};
  notes.min = source.numbers<float>(stored.min());
  notes.max = source.numbers<float>(stored.max());
  notes.quantization_details = read_quantization_details(source, stored, graph);
}

// Early int8 converters gave a depthwise bias its filter's channel axis. LiteRT refuses that; TFLite Micro and Vela do
// not.
void repair_bias_axis(Type& type) {
  if (type.quant.axis == 3 && type.shape.rank() == 1) type.quant.axis = 0;
}

void check_quantization(const Tensor& tensor, const QuantizationDetails& details) {
  const Quantization& quant = tensor.quant();

  if (const auto* blocks = std::get_if<BlockQuantization>(&details); blocks && blocks->axes && tensor.rank() > 0)
    for (const int32_t axis : *blocks->axes)
      require(axis >= 0 && axis < tensor.rank(), "it is quantised along axis ", axis, " of the shape ", tensor.shape());
  if (quant.empty()) return;
  if (quant.zero_points.size() != quant.scales.size())
    fail("it has ", count_of(quant.scales.size(), "scale"), " and ", count_of(quant.zero_points.size(), "zero point"));
  quant.require_fit(tensor.shape());
}

// LiteRT accepts data that is longer than the tensor. Truncate it here, so that other code can rely on the size.
void fit_contents(Tensor& tensor, std::vector<Bytes>& oversized) {
  if (tensor.data.empty()) return;
  require(!tensor.is_variable, "it is a variable, yet has data");
  if (bit_width(tensor.dtype()) < 8) return;
  if (tensor.annotations && (tensor.annotations->sparsity || tensor.annotations->compression != 0 ||
                             std::holds_alternative<CustomQuantization>(tensor.annotations->quantization_details)))
    return;
  const size_t size = tensor.type.byte_size();
  require(tensor.data.size() >= size, "its data has ", tensor.data.size(), " bytes, but ", tensor.type, " takes ",
          size);
  if (tensor.data.size() == size) return;
  oversized.push_back(tensor.data);
  tensor.data = tensor.data.slice(0, size);
}

// Reads the one field whose slot has a different meaning in TFLite and Circle.
void read_storage(const fb::tflite::Tensor& stored, Annotations& notes) {
  require_known_slots(&stored, slots_through(fb::tflite::Tensor::VT_EXTERNAL_BUFFER), "Tensor");
  notes.external_buffer = stored.external_buffer();
}

void read_storage(const fb::circle::Tensor& stored, Annotations& notes) {
  require_known_slots(&stored, slots_through(fb::circle::Tensor::VT_COMPRESSION_TYPE), "Tensor");
  notes.compression = static_cast<int8_t>(stored.compression_type());
  require(notes.compression == 0 || stored.compression_type() == fb::circle::CompressionType::HUFFMAN,
          "unknown compression ", notes.compression);
}

void read_tensor(Source& source, const auto& stored, const std::vector<Bytes>& buffers, Graph& graph, Tensor& tensor) {
  tensor.type = {type_from_file(stored.type(), source.format()), source.shape(stored.shape())};
  tensor.set_signature(source.shape(stored.shape_signature(), dynamic_dim));
  tensor.has_rank = stored.has_rank();
  tensor.is_variable = stored.is_variable();
  // LiteRT never looks at buffer 0, whatever it holds.
  if (stored.buffer() != 0 || (source.format() == FileFormat::circle && !buffers.empty()))
    tensor.data = buffers[checked_index(stored.buffer(), buffers.size(), "buffer")];

  Annotations notes;
  read_storage(stored, notes);
  if (stored.quantization()) read_quantization(source, *stored.quantization(), graph, tensor.type.quant, notes);
  if (stored.sparsity()) notes.sparsity = read_sparsity(source, *stored.sparsity());
  for_each_table(stored.variant_tensors(), "variant subtype", [&](const fb::VariantSubType& subtype) {
    require_known_slots(&subtype, slots_through(fb::VariantSubType::VT_HAS_RANK), "VariantSubType");
    notes.variant_subtypes.push_back({source.shape(subtype.shape(), dynamic_dim),
                                      type_from_file(subtype.type(), source.format()), subtype.has_rank()});
  });
  repair_bias_axis(tensor.type);
  check_quantization(tensor, notes.quantization_details);
  if (notes.encodes_data() || !notes.min.empty() || !notes.max.empty() || !notes.variant_subtypes.empty())
    tensor.annotations = std::make_shared<const Annotations>(std::move(notes));
}

}  // namespace

Tensor* tensor_at(Graph& graph, int64_t index) {
  return &graph.tensors()[checked_index(index, graph.tensors().size(), "tensor")];
}

Tensor* optional_tensor_at(Graph& graph, int64_t index) { return index == -1 ? nullptr : tensor_at(graph, index); }

template <class Stored>
std::vector<Bytes> read_tensors(Source& source, const TableList<Stored>* stored, const std::vector<Bytes>& buffers,
                                Graph& graph) {
  std::vector<Bytes> oversized;
  if (stored == nullptr) return oversized;
  // Create all tensors first, because block quantisation may refer to a later one.
  for (const Stored* tensor : *stored) graph.add_tensor(source.text(tensor->name()), {});
  for (Tensor& tensor : graph.tensors())
    within([&] { return cat("tensor ", tensor.id(), " ", in_quotes(tensor.name)); },
           [&] {
             read_tensor(source, *stored->Get(tensor.id()), buffers, graph, tensor);
             fit_contents(tensor, oversized);
           });
  return oversized;
}

template std::vector<Bytes> read_tensors(Source&, const TableList<fb::tflite::Tensor>*, const std::vector<Bytes>&,
                                         Graph&);
template std::vector<Bytes> read_tensors(Source&, const TableList<fb::circle::Tensor>*, const std::vector<Bytes>&,
                                         Graph&);

}  // namespace opfit::format
