#include <charconv>
#include <filesystem>

#include "base/files.hpp"
#include "format/onnx/fields.hpp"
#include "format/onnx/reader.hpp"

namespace opfit::onnx {
namespace {

constexpr size_t max_densified_bytes = size_t{1} << 30;

Shape checked_shape(const std::vector<int64_t>& dims) {
  require_rank_within_limit(dims.size());
  Shape shape(dims);
  require(std::ranges::all_of(shape, [](Dim size) { return size >= 0 && size <= INT32_MAX; }), "it has shape ", shape);
  return shape;
}

// In a list of integers, each holds one element's bits, a float16's too, or two 4-bit values.
Bytes low_bytes(const std::vector<int64_t>& values, size_t width) {
  std::vector<std::byte> bytes(values.size() * width);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(values[i / width] >> (i % width * 8));
  return Bytes::of(std::move(bytes));
}

Bytes widened_nibbles(const Bytes& packed, size_t count, bool is_signed) {
  std::vector<int8_t> values(count);
  for (size_t i = 0; i < count; ++i) {
    const int nibble = std::to_integer<int>(packed.data()[i / 2]) >> (i % 2 * 4) & 15;
    values[i] = static_cast<int8_t>(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
  return Bytes::of(std::move(values));
}

uint64_t number_in(const std::map<std::string_view, std::string_view>& entries, std::string_view key, uint64_t usual) {
  if (!entries.contains(key)) return usual;
  const std::string_view text = entries.at(key);
  uint64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(problem == std::errc() && end == text.data() + text.size(), "its external data has the ", key, " ",
          in_quotes(text));
  return number;
}

bool lies_in(const std::filesystem::path& folder, const std::filesystem::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

bool has_nibbles(int64_t code) {
  return code == static_cast<int>(proto::DataType::int4) || code == static_cast<int>(proto::DataType::uint4);
}

bool has_nibbles(const StoredTensor& tensor) {
  if (tensor.is_sparse) return false;
  int64_t code = 0;
  Fields<proto::Tensor> fields(tensor.message);
  fields.for_each([&](proto::Tensor tag) {
    if (tag == proto::Tensor::data_type) code = fields.integer();
  });
  return has_nibbles(code);
}

DType dtype_of_code(int64_t code) {
  using enum fb::TensorType;
  using enum proto::DataType;
  static const std::map<proto::DataType, DType> types{
      {float32, FLOAT32}, {float16, FLOAT16}, {bfloat16, BFLOAT16}, {float64, FLOAT64}, {boolean, BOOL},
      {int4, INT8},       {int8, INT8},       {int16, INT16},       {int32, INT32},     {int64, INT64},
      {uint4, UINT8},     {uint8, UINT8},     {uint16, UINT16},     {uint32, UINT32},   {uint64, UINT64}};
  const auto found = types.find(static_cast<proto::DataType>(std::clamp<int64_t>(code, 0, UINT8_MAX)));
  if (found != types.end()) return found->second;
  if (code == static_cast<int>(string)) fail("strings are not supported");
  fail("ONNX's element type ", code, " has no counterpart in TFLite");
}

Array TensorReader::read(const StoredTensor& tensor) {
  return within([&] { return cat("tensor ", in_quotes(tensor.name)); },
                [&] { return tensor.is_sparse ? read_sparse(tensor.message) : read_dense(tensor.message); });
}

Array TensorReader::read_dense(const Bytes& message) {
  using enum proto::Tensor;
  std::vector<int64_t> sizes, integers;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::map<std::string_view, std::string_view> entries;
  int64_t code = 0, location = 0;
  Bytes data;
  Fields<proto::Tensor> fields(message);
  fields.for_each([&](proto::Tensor tag) {
    if (tag == dims) fields.append_to(sizes);
    if (tag == data_type) code = fields.integer();
    if (tag == raw_data) data = fields.bytes();
    if (tag == float_data) fields.append_to(floats);
    if (tag == double_data) fields.append_to(doubles);
    if (tag == int32_data || tag == int64_data || tag == uint64_data) fields.append_to(integers);
    if (tag == external_data) entries.insert(parse_pair(fields.bytes()));
    if (tag == data_location) location = fields.integer();
  });

  const Type type{dtype_of_code(code), checked_shape(sizes)};
  const size_t size = has_nibbles(code) ? ceil_div(type.shape.elements(), 2) : type.byte_size();
  if (location == static_cast<int>(proto::DataLocation::external)) data = this->external_data(entries, size);
  if (!floats.empty()) data = Bytes::of(std::move(floats));
  if (!doubles.empty()) data = Bytes::of(std::move(doubles));
  if (!integers.empty()) data = low_bytes(integers, element_size(type.dtype));
  require(data.size() == size, "it is ", type, ", but has ", count_of(data.size(), "byte"));
  return {type, has_nibbles(code) ? widened_nibbles(data, type.shape.elements(), type.dtype == DType::INT8) : data};
}

// An index is a position in the flattened tensor, or a row of coordinates.
Array TensorReader::read_sparse(const Bytes& message) {
  Array values, places;
  std::vector<int64_t> sizes;
  Fields<proto::SparseTensor> fields(message);
  fields.for_each([&](proto::SparseTensor tag) {
    if (tag == proto::SparseTensor::values) values = read_dense(fields.bytes());
    if (tag == proto::SparseTensor::indices) places = read_dense(fields.bytes());
    if (tag == proto::SparseTensor::dims) fields.append_to(sizes);
  });
  const Type type = values.type.with_shape(checked_shape(sizes));
  require(type.byte_size() <= max_densified_bytes, "as a dense tensor it would be over 1 GiB");
  const Shape extents = places.type.shape.rank() == 2 ? type.shape : Shape{type.shape.elements()};
  const size_t width = element_size(type.dtype), count = values.data.size() / width;
  require(places.type.dtype == DType::INT64 && places.data.size() == count * extents.size() * sizeof(int64_t),
          "its indices do not match its values");
  const std::vector<int64_t> indices = places.integers();
  std::vector<std::byte> dense(type.byte_size());
  for (size_t i = 0, next = 0; i < count; ++i) {
    Dim place = 0;
    for (const Dim extent : extents) {
      const Dim index = indices[next++];
      require(index >= 0 && index < extent, "index ", index, " is outside ", type.shape);
      place = place * extent + index;
    }
    std::copy_n(values.data.data() + i * width, width, dense.data() + place * width);
  }
  return {type, Bytes::of(std::move(dense))};
}

// A model from a stranger must not copy other files into its output. Model hubs' caches link both the model and its
// data to one other folder, so the data may also lie beside the model's own target.
Bytes TensorReader::external_data(const std::map<std::string_view, std::string_view>& entries, size_t size) {
  namespace fs = std::filesystem;
  const std::string location(entries.contains("location") ? entries.at("location") : "");
  require(!model_path_.empty() && model_path_ != "-", "its data is in ", in_quotes(location),
          ", so the model must be given as a file");
  if (!files_.contains(location)) {
    const fs::path relative(location);
    const std::string outside = cat("its data is in ", in_quotes(location), ", which is outside the model's folder");
    require(!location.empty() && location.find('\0') == std::string::npos && relative.is_relative() &&
                std::ranges::count(relative, fs::path("..")) == 0,
            outside);
    std::error_code error;
    const fs::path folder = fs::canonical(fs::absolute(model_path_, error).parent_path(), error);
    const fs::path file = fs::canonical(folder / relative, error);
    require(!error && fs::is_regular_file(file, error), "its data is in ", in_quotes(location),
            ", which is not beside the model");
    require(lies_in(folder, file) || file.parent_path() == fs::canonical(model_path_, error).parent_path(), outside);
    files_[location] = read_file(file);
  }
  const Bytes& file = files_[location];
  const uint64_t offset = number_in(entries, "offset", 0), length = number_in(entries, "length", size);
  require(offset <= file.size() && length <= file.size() - offset, in_quotes(location), " is too short for its data");
  return file.slice(offset, length);
}

}  // namespace opfit::onnx
