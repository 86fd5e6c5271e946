#include "format/npy_header.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace opfit {
namespace {

struct NpyCode {
  std::string_view text;
  DType dtype;
};

constexpr auto npy_codes = std::to_array<NpyCode>({
    {"b1", DType::BOOL},
    {"i1", DType::INT8},
    {"i2", DType::INT16},
    {"i4", DType::INT32},
    {"i8", DType::INT64},
    {"u1", DType::UINT8},
    {"u2", DType::UINT16},
    {"u4", DType::UINT32},
    {"u8", DType::UINT64},
    {"f2", DType::FLOAT16},
    {"f4", DType::FLOAT32},
    {"f8", DType::FLOAT64},
    {"c8", DType::COMPLEX64},
    {"c16", DType::COMPLEX128},
});

// The few Python literals that a header holds: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class PythonLiterals {
 public:
  explicit PythonLiterals(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject(in_quotes(token));
  }

  // Calls `read_item` for each item between the brackets.
  template <class ReadItem>
  void items(std::string_view open, std::string_view close, const ReadItem& read_item) {
    expect(open);
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  Shape shape() {
    Shape dims;
    items("(", ")", [&] {
      dims.push_back(dimension());
      require_rank_within_limit(dims.size());
    });
    return dims;
  }

 private:
  Dim dimension() {
    skip_space();
    Dim dim = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim);
    if (problem != std::errc() || dim < 0) reject("a dimension");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 marked long integers
    return dim;
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  [[noreturn]] void reject(std::string_view expected) const {
    fail("the .npy header is malformed: expected ", expected, " at ", in_quotes(rest_.substr(0, 20)));
  }

  std::string_view rest_;
};

DType dtype_of_npy_descr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const NpyCode& known : npy_codes)
    if (known.text == code) return known.dtype;
  require(!code.starts_with('O'), "the array holds Python objects, not numbers");
  require(!code.starts_with('S') && !code.starts_with('U'), "the array holds strings, not numbers");
  fail("NumPy's type ", in_quotes(descr.substr(0, 20)), " is not supported");
}

NpyHeader parse_npy_fields(std::string_view text) {
  PythonLiterals literals(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  literals.items("{", "}", [&] {
    const std::string_view key = literals.string();
    literals.expect(":");
    if (key == "descr") {
      require(!literals.take("["), "the array is structured; save each field as an array of its own");
      descr = literals.string();
    } else if (key == "fortran_order") {
      fortran_order = literals.boolean();
    } else if (key == "shape") {
      shape = literals.shape();
    } else {
      fail("the .npy header has the unknown field ", in_quotes(key.substr(0, 20)));
    }
  });
  if (!descr || !fortran_order || !shape) fail("the .npy header lacks one of descr, fortran_order and shape");
  return {{dtype_of_npy_descr(*descr), *shape}, descr->starts_with('>'), *fortran_order};
}

}  // namespace

NpyHeader read_npy_header(std::string_view file) {
  require(file.starts_with(npy_magic), "this is not a .npy file");
  size_t position = npy_magic.size();
  const auto take = [&](size_t size) {
    require(size <= file.size() - position, "the .npy header is cut short");
    position += size;
    return file.substr(position - size, size);
  };

  const auto version = static_cast<uint8_t>(take(2)[0]);
  require(version >= 1 && version <= 3, ".npy version ", version, " is not supported, only 1 to 3");
  size_t length = 0;
  for (int i = 0; i < (version == 1 ? 2 : 4); ++i) length |= size_t{static_cast<uint8_t>(take(1)[0])} << (8 * i);
  NpyHeader header = parse_npy_fields(take(length));
  header.size = position;
  return header;
}

std::string write_npy_header(const Type& type) {
  const auto code = std::ranges::find(npy_codes, type.dtype, &NpyCode::dtype);
  require(code != npy_codes.end(), "NumPy has no type for ", type.dtype);
  require_rank_within_limit(type.shape.size());
  std::string fields =
      cat("{'descr': '", element_size(type.dtype) == 1 ? "|" : "<", code->text, "', 'fortran_order': False, 'shape': (",
          join(type.shape), type.shape.rank() == 1 ? "," : "", "), }");

  // Pad with spaces and a newline so that the elements start at a multiple of 64 bytes.
  const size_t before_fields = npy_magic.size() + 4;
  fields.append(63 - (before_fields + fields.size()) % 64, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(fields.size()), static_cast<char>(fields.size() >> 8)};
  return cat(npy_magic, version_and_length, fields);
}

}  // namespace opfit
