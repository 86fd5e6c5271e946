#include "format/model/write_tensor.hpp"

#include <utility>

#include "format/model/dialect.hpp"

// Never pass two arguments that both write to the builder: their order, and so the file, would depend on the compiler.
namespace opfit::format {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

template <class To, class From>
std::vector<To> narrowed(const std::vector<From>& values, std::string_view noun) {
  for (const From value : values) require(std::in_range<To>(value), "the file cannot hold the ", noun, " ", value);
  return {values.begin(), values.end()};
}

auto write_shape(FlatBufferBuilder& builder, const Shape& shape) {
  return builder.CreateVector(narrowed<int32_t>(shape, "dimension"));
}

std::pair<fb::SparseIndexVector, Offset<void>> write_sparse_indices(FlatBufferBuilder& builder,
                                                                    const SparseIndices& indices) {
  using Tag = fb::SparseIndexVector;
  if (indices.stored_bits == 0) return {};
  if (indices.stored_bits == 8) {
    const auto values = narrowed<uint8_t>(indices.values, "sparse index");
    return {Tag::Uint8Vector, fb::CreateUint8VectorDirect(builder, &values).Union()};
  }
  if (indices.stored_bits == 16) {
    const auto values = narrowed<uint16_t>(indices.values, "sparse index");
    return {Tag::Uint16Vector, fb::CreateUint16VectorDirect(builder, &values).Union()};
  }
  return {Tag::Int32Vector, fb::CreateInt32VectorDirect(builder, &indices.values).Union()};
}

Offset<fb::SparsityParameters> write_sparsity(FlatBufferBuilder& builder, const std::optional<Sparsity>& sparsity) {
  if (!sparsity) return {};
  std::vector<Offset<fb::DimensionMetadata>> dimensions;
  for (const SparseDimension& dimension : sparsity->dimensions) {
    const auto [segments_tag, segments] = write_sparse_indices(builder, dimension.segments);
    const auto [indices_tag, indices] = write_sparse_indices(builder, dimension.indices);
    dimensions.push_back(fb::CreateDimensionMetadata(
        builder, dimension.compressed ? fb::DimensionType::SPARSE_CSR : fb::DimensionType::DENSE, dimension.dense_size,
        segments_tag, segments, indices_tag, indices));
  }
  const auto* block_map = sparsity->block_map.empty() ? nullptr : &sparsity->block_map;
  return fb::CreateSparsityParametersDirect(builder, &sparsity->traversal_order, block_map, &dimensions);
}

auto write_subtypes(FlatBufferBuilder& builder, const std::vector<VariantSubtype>& subtypes, FileFormat format) {
  std::vector<Offset<fb::VariantSubType>> stored;
  for (const VariantSubtype& subtype : subtypes)
    stored.push_back(fb::CreateVariantSubType(builder, write_shape(builder, subtype.shape),
                                              type_for_file(subtype.dtype, format), subtype.has_rank));
  return vector_if_any(builder, stored);
}

// Gives the union's tag, which the formats number differently, and its member.
template <class Tag>
std::pair<Tag, Offset<void>> write_quantization_details(FlatBufferBuilder& builder, const QuantizationDetails& details,
                                                        const TensorNumbering& numbering, FileFormat format) {
  if (const auto* custom = std::get_if<CustomQuantization>(&details))
    return {Tag::CustomQuantization,
            fb::CreateCustomQuantization(builder, write_aligned(builder, custom->data)).Union()};
  if (const auto* mx = std::get_if<MxQuantization>(&details)) {
    require_format(format, FileFormat::circle, "MX quantisation");
    return {static_cast<Tag>(fb::circle::QuantizationDetails::MXQuantization),
            fb::circle::CreateMXQuantization(builder, mx->axis).Union()};
  }
  const auto* blocks = std::get_if<BlockQuantization>(&details);
  if (blocks == nullptr) return {};
  const int32_t scales = numbering.index_of(blocks->scales);
  const int32_t zero_points = numbering.index_of(blocks->zero_points);
  if (!blocks->axes) {
    if (!blocks->block_shape.empty()) require_format(format, FileFormat::tflite, "a quantisation block_shape");
    const auto shape = vector_if_any(builder, blocks->block_shape);
    return {Tag::BlockwiseQuantization,
            fb::CreateBlockwiseQuantization(builder, scales, zero_points, blocks->block_size, shape).Union()};
  }
  require_format(format, FileFormat::tflite, "multi-axis quantisation");
  return {
      static_cast<Tag>(fb::tflite::QuantizationDetails::MultiAxisQuantization),
      fb::tflite::CreateMultiAxisQuantizationDirect(builder, scales, zero_points, blocks->block_size, &*blocks->axes)
          .Union()};
}

template <class Stored>
Offset<Stored> write_quantization(FlatBufferBuilder& builder, const Tensor& tensor, const Annotations& notes,
                                  const TensorNumbering& numbering, FileFormat format) {
  const Quantization& quant = tensor.quant();
  quant.require_fit(tensor.shape());
  const bool has_details = notes.quantization_details.index() != 0;
  // LiteRT requires a zero point for each scale, and a valid axis even if there is only one scale.
  std::vector<int64_t> zero_point_values = quant.zero_points;
  if (!quant.empty()) zero_point_values.resize(quant.scales.size(), quant.zero_point());
  const bool is_stray_axis = quant.scales.size() == 1 && (quant.axis < 0 || quant.axis >= tensor.rank());
  if (quant.empty() && zero_point_values.empty() && quant.axis == 0 && notes.min.empty() && notes.max.empty() &&
      !has_details)
    return {};

  using Tag = decltype(std::declval<Stored>().details_type());
  const auto [tag, details] = write_quantization_details<Tag>(builder, notes.quantization_details, numbering, format);
  const auto min = vector_if_any(builder, notes.min);
  const auto max = vector_if_any(builder, notes.max);
  const auto scales = vector_if_any(builder, quant.scales);
  const auto zero_points = vector_if_any(builder, zero_point_values);
  typename Stored::Builder table(builder);
  table.add_min(min);
  table.add_max(max);
  table.add_scale(scales);
  table.add_zero_point(zero_points);
  table.add_details(details);
  table.add_quantized_dimension(is_stray_axis ? 0 : quant.axis);
  table.add_details_type(tag);
  return table.Finish();
}

}  // namespace

Offset<flatbuffers::Vector<uint8_t>> write_aligned(FlatBufferBuilder& builder, const Bytes& data) {
  builder.ForceVectorAlignment(data.size(), 1, 16);
  return builder.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size());
}

template <class Stored>
Offset<Stored> write_tensor(FlatBufferBuilder& builder, const Tensor& tensor, uint32_t buffer,
                            const TensorNumbering& numbering) {
  constexpr bool is_tflite = std::is_same_v<Stored, fb::tflite::Tensor>;
  constexpr FileFormat format = is_tflite ? FileFormat::tflite : FileFormat::circle;
  using StoredQuantization =
      std::conditional_t<is_tflite, fb::tflite::QuantizationParameters, fb::circle::QuantizationParameters>;
  static const Annotations no_notes;
  const Annotations& notes = tensor.annotations ? *tensor.annotations : no_notes;
  if (notes.external_buffer != 0) require_format(format, FileFormat::tflite, "data in another file");
  if (notes.compression != 0) require_format(format, FileFormat::circle, "compressed data");

  const auto name = builder.CreateString(numbering.name_of(tensor));
  const auto shape = write_shape(builder, tensor.shape());
  const auto signature = vector_if_any(builder, narrowed<int32_t>(tensor.signature(), "dimension"));
  const auto quantization = write_quantization<StoredQuantization>(builder, tensor, notes, numbering, format);
  const auto sparsity = write_sparsity(builder, notes.sparsity);
  const auto subtypes = write_subtypes(builder, notes.variant_subtypes, format);
  typename Stored::Builder table(builder);
  table.add_name(name);
  table.add_shape(shape);
  table.add_shape_signature(signature);
  table.add_buffer(buffer);
  table.add_quantization(quantization);
  table.add_sparsity(sparsity);
  table.add_variant_tensors(subtypes);
  if constexpr (is_tflite)
    table.add_external_buffer(notes.external_buffer);
  else
    table.add_compression_type(static_cast<fb::circle::CompressionType>(notes.compression));
  table.add_type(type_for_file(tensor.dtype(), format));
  table.add_is_variable(tensor.is_variable);
  table.add_has_rank(tensor.has_rank);
  return table.Finish();
}

template Offset<fb::tflite::Tensor> write_tensor(FlatBufferBuilder&, const Tensor&, uint32_t, const TensorNumbering&);
template Offset<fb::circle::Tensor> write_tensor(FlatBufferBuilder&, const Tensor&, uint32_t, const TensorNumbering&);

}  // namespace opfit::format
