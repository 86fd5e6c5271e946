#include "format/tensor_files.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "format/npy_header.hpp"
#include "format/zip_archive.hpp"

namespace opfit {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view npy_suffix = ".npy";

Bytes from_column_major(const Array& array) {
  const Shape& shape = array.type.shape;
  const Shape strides = shape.strides();
  const size_t size = element_size(array.type.dtype);
  std::vector<std::byte> result(array.data.size());
  Shape index(shape.size(), 0);
  Dim target = 0;
  for (size_t source = 0; source < result.size(); source += size) {
    std::memcpy(&result[target * size], array.data.data() + source, size);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      target += strides[axis];
      if (++index[axis] < shape[axis]) break;
      target -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return Bytes::of(std::move(result));
}

Bytes from_big_endian(const Array& array) {
  const DType dtype = array.type.dtype;
  const bool has_two_parts = dtype == DType::COMPLEX64 || dtype == DType::COMPLEX128;
  const size_t size = element_size(dtype) / (has_two_parts ? 2 : 1);
  std::vector<std::byte> result(array.data.span().begin(), array.data.span().end());
  for (size_t offset = 0; offset < result.size(); offset += size) std::reverse(&result[offset], &result[offset] + size);
  return Bytes::of(std::move(result));
}

// To NumPy any byte but zero is true, whereas a C++ bool must be 0 or 1.
Bytes as_zeros_and_ones(const Bytes& flags) {
  std::vector<uint8_t> result(flags.size());
  std::ranges::transform(flags.span(), result.begin(), [](std::byte flag) { return flag != std::byte{0}; });
  return Bytes::of(std::move(result));
}

void require_whole_array(const Array& array) {
  require(array.data.size() == array.type.byte_size(), array.type, " takes ", array.type.byte_size(),
          " bytes, but there are ", array.data.size());
}

}  // namespace

TensorFileKind tensor_file_kind(const Bytes& file) {
  const std::string_view text = file.text();
  if (text.starts_with(npy_magic)) return TensorFileKind::npy;
  const bool is_zip = text.starts_with("PK\3\4") || text.starts_with("PK\5\6");  // the second has no entries
  return is_zip ? TensorFileKind::npz : TensorFileKind::raw;
}

Array read_npy(const Bytes& file) {
  const NpyHeader header = read_npy_header(file.text());
  Array array{header.type, file.slice(header.size, file.size() - header.size)};
  require_whole_array(array);
  if (header.fortran_order) array.data = from_column_major(array);
  if (header.big_endian) array.data = from_big_endian(array);
  if (array.type.dtype == DType::BOOL) array.data = as_zeros_and_ones(array.data);
  return array;
}

Bytes write_npy(const Array& array) {
  const std::string header = write_npy_header(array.type);
  require_whole_array(array);
  std::vector<char> file(header.begin(), header.end());
  file.insert(file.end(), array.data.text().begin(), array.data.text().end());
  return Bytes::of(std::move(file));
}

std::vector<NamedArray> read_npz(const Bytes& file) {
  std::vector<NamedArray> arrays;
  std::set<std::string> names;
  for (const ZipEntry& entry : read_zip(file)) {
    std::string name = entry.name;
    if (name.ends_with(npy_suffix)) name.resize(name.size() - npy_suffix.size());
    if (!names.insert(name).second) fail("two arrays are named ", in_quotes(name));
    arrays.push_back({name, within([&] { return "array " + in_quotes(name); }, [&] { return read_npy(entry.data); })});
  }
  return arrays;
}

Bytes write_npz(const std::vector<NamedArray>& arrays) {
  std::vector<ZipEntry> entries;
  std::set<std::string_view> names;
  for (const NamedArray& named : arrays) {
    if (!names.insert(named.name).second) fail("two arrays are named ", in_quotes(named.name));
    const auto place = [&] { return "array " + in_quotes(named.name); };
    entries.push_back({cat(named.name, npy_suffix), within(place, [&] { return write_npy(named.array); })});
  }
  return write_zip(entries);
}

}  // namespace opfit
