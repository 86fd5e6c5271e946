#include "format/tensor_files.hpp"

#include <numeric>
#include <random>

#include "base/files.hpp"
#include "format/zip_archive.hpp"
#include "support/catch.hpp"

using namespace opfit;

namespace {

// Made by test/data/tensors/make.py.
Bytes numpy_fixture(const std::string& name) { return read_file("test/data/tensors/" + name); }

Array counting_array(DType dtype) {
  std::vector<int64_t> values(24);
  std::iota(values.begin(), values.end(), 0);
  return Array::of_integers({dtype, {2, 3, 4}}, values);
}

Bytes npy_with(const std::string& fields, std::string_view elements = "") {
  const std::string file = cat("\x93NUMPY", std::string{1, 0, static_cast<char>(fields.size()), 0}, fields, elements);
  return Bytes::of(std::vector<char>(file.begin(), file.end()));
}

Bytes npy_of_shape(const std::string& shape) {
  return npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}");
}

}  // namespace

TEST_CASE("every .npy version is read") {
  CHECK(read_npy(numpy_fixture(cat("version", GENERATE(1, 2, 3), ".npy"))) == counting_array(DType::FLOAT32));
}

TEST_CASE("every numeric type is read from .npz, in either element order and byte order") {
  const std::vector<NamedArray> arrays = read_npz(numpy_fixture(GENERATE("plain.npz", "fortran_big_endian.npz")));
  REQUIRE(arrays.size() == 11);
  for (const NamedArray& named : arrays) {
    CAPTURE(named.name);
    CHECK(cat(named.array.type.dtype) == named.name);
    CHECK(named.array == counting_array(named.array.type.dtype));
  }
}

TEST_CASE("complex, scalar, empty and boolean arrays keep their names and order") {
  std::vector<NamedArray> arrays = read_npz(numpy_fixture("special.npz"));
  if (GENERATE(false, true)) arrays = read_npz(write_npz(arrays));
  REQUIRE(arrays.size() == 4);
  CHECK(join(std::vector{arrays[0].name, arrays[1].name, arrays[2].name, arrays[3].name}) ==
        "scalar, empty, mask/é:0, arr_0");
  CHECK(arrays[0].array == Array::of<int32_t>({}, {-7}));
  CHECK(arrays[1].array == Array::of<float>({2, 0, 3}, {}));
  CHECK(arrays[2].array == Array::of_integers({DType::BOOL, {3}}, {1, 0, 1}));
  CHECK(arrays[3].array == Array::of<std::complex<float>>({2}, {{1, 2}, {3, -4}}));
}

TEST_CASE("write_npy gives NumPy's own bytes") {
  for (const char* archive : {"plain.npz", "special.npz"})
    for (const ZipEntry& entry : read_zip(numpy_fixture(archive))) {
      CAPTURE(entry.name);
      const bool is_big_endian = entry.name == "arr_0.npy";
      CHECK((write_npy(read_npy(entry.data)) == entry.data) == !is_big_endian);
    }
}

TEST_CASE("other writers' .npy headers are read") {
  const Array array = read_npy(npy_with(R"({"shape":(3L,),"fortran_order":True,"descr":"b1"})", {"\0\1\xff", 3}));
  CHECK(array == Array::of_integers({DType::BOOL, {3}}, {0, 1, 1}));
}

TEST_CASE("a tensor file's kind is told by its first bytes") {
  CHECK(tensor_file_kind(numpy_fixture("version1.npy")) == TensorFileKind::npy);
  CHECK(tensor_file_kind(numpy_fixture("plain.npz")) == TensorFileKind::npz);
  CHECK(tensor_file_kind(write_npz({})) == TensorFileKind::npz);
  CHECK(tensor_file_kind(counting_array(DType::INT8).data) == TensorFileKind::raw);
  CHECK(tensor_file_kind({}) == TensorFileKind::raw);
}

TEST_CASE("arrays that are not tensors are refused by name") {
  CHECK_FAILS_WITH(read_npy(numpy_fixture("objects.npy")), "Python objects");
  CHECK_FAILS_WITH(read_npy(numpy_fixture("strings.npy")), "strings");
  CHECK_FAILS_WITH(read_npy(numpy_fixture("structured.npy")), "structured");
  CHECK_FAILS_WITH(read_npz(numpy_fixture("dates.npz")), "array 'day': NumPy's type '<M8[D]'");
  CHECK_FAILS_WITH(read_npz(write_zip({{"labels.txt", {}}})), "array 'labels.txt': this is not a .npy file");
  CHECK_FAILS_WITH(write_npz({{"x", {{DType::BFLOAT16, {0}}}}}), "array 'x': NumPy has no type for bfloat16");
  const NamedArray twin{"x", counting_array(DType::INT8)};
  CHECK_FAILS_WITH(write_npz({twin, twin}), "two arrays are named 'x'");
}

TEST_CASE("a .npy header that lies is an error") {
  CHECK_FAILS_WITH(read_npy(npy_of_shape("(2, 3)")), "float32[2,3] takes 24 bytes, but there are 0");
  CHECK_FAILS_WITH(read_npy(npy_of_shape("(-1,)")), "expected a dimension");
  CHECK_FAILS_WITH(read_npy(npy_of_shape("(99999999999999999999,)")), "expected a dimension");
  CHECK_FAILS_WITH(read_npy(npy_of_shape("(4294967296, 4294967296)")), "overflows");
  CHECK_FAILS_WITH(read_npy(npy_of_shape(cat("(", join(Shape(65, 1)), ")"))), "rank 65 is over the limit of 64");
  CHECK_FAILS_WITH(read_npy(npy_with("{'descr': '<f4'}")), "lacks");
}

TEST_CASE("a damaged .npy file is an error or a whole array") {
  const Bytes file = read_zip(numpy_fixture("fortran_big_endian.npz"))[1].data;
  for (size_t size = 0; size < file.size(); ++size) CHECK_THROWS_AS(read_npy(file.slice(0, size)), Error);

  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<char> damaged(file.text().begin(), file.text().end());
    const char replacement = round % 2 == 0 ? damaged[random() % 80] : static_cast<char>(random());
    damaged[random() % 80] = replacement;
    try {
      const Array array = read_npy(Bytes::of(damaged));
      CHECK(array.data.size() == array.type.byte_size());
    } catch (const Error& error) {
      CHECK(printable(error.what()) == error.what());
    }
  }
}
