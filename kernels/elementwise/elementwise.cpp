#include "kernels/elementwise/elementwise.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace opfit::kernels {
namespace {

constexpr size_t short_row_bytes = 64;
constexpr size_t joined_row_bytes = 2048;
constexpr size_t min_bytes_for_a_table = 2048;

// Presents several rows of an operand as one long row.
template <class T>
class JoinedRows {
 public:
  JoinedRows(const RowsOperand& operand, size_t length) : operand_(operand), length_(length) {}

  // No call asks for more rows than the first, which starts at row 0.
  RowsOperand at(size_t first, size_t rows) {
    const size_t step = operand_.step, pitch = operand_.pitch, length = length_;
    const T* from = static_cast<const T*>(operand_.data) + first * pitch;
    if (pitch == step * length) return {from, step, 0};
    if (first == 0 || pitch != 0) {
      for (size_t i = 0; i < length; ++i)
        for (size_t row = 0; row < rows; ++row) copy_[row * length + i] = from[row * pitch + i * step];
    }
    return {copy_.data(), 1, 0};
  }

 private:
  RowsOperand operand_;
  size_t length_;
  std::array<T, joined_row_bytes / sizeof(T)> copy_;
};

template <class T>
void combine_short_rows(const ElementwiseKernels& vector, const BinaryFunction& function, const BinaryJob& job) {
  JoinedRows<T> a(job.a, job.length), b(job.b, job.length);
  const size_t max_rows = joined_row_bytes / sizeof(T) / job.length;
  for (size_t first = 0; first < job.rows; first += max_rows) {
    const size_t rows = std::min(max_rows, job.rows - first);
    vector.binary(function, {a.at(first, rows), b.at(first, rows), static_cast<T*>(job.output) + first * job.length, 1,
                             rows * job.length});
  }
}

// For one row of bytes and a scalar. The common offset of 127.5 makes every result a rounding tie, the vector kernel's
// slowest case.
void combine_by_table(const ElementwiseKernels& vector, const BinaryFunction& function, const BinaryJob& job) {
  std::array<uint8_t, 256> bytes{}, entries{};
  std::iota(bytes.begin(), bytes.end(), 0);
  BinaryJob every_byte{job.a, job.b, entries.data(), 1, bytes.size()};
  const void* row = std::exchange((job.a.step != 0 ? every_byte.a : every_byte.b).data, bytes.data());
  vector.binary(function, every_byte);
  ByteLookupTable(entries).look_up(static_cast<const uint8_t*>(row), job.length, static_cast<uint8_t*>(job.output));
}

}  // namespace

void combine_rows(const ElementwiseKernels& vector, const BinaryFunction& function, const BinaryJob& job) {
  if (job.length == 0) return;
  const bool rescales =
      function.element != Element::float32 && function.kind != Binary::maximum && function.kind != Binary::minimum;
  if (rescales && job.rows == 1 && job.a.step != job.b.step && job.length >= min_bytes_for_a_table)
    return combine_by_table(vector, function, job);
  if (job.length * size_of(function.element) >= short_row_bytes) return vector.binary(function, job);
  if (function.element == Element::float32) return combine_short_rows<float>(vector, function, job);
  combine_short_rows<uint8_t>(vector, function, job);
}

ByteLookupTable::ByteLookupTable(const std::array<uint8_t, 256>& entries) : entries_(entries) {
  for (size_t i = 0; i < entries.size(); ++i) only_adds_ &= entries[i] == static_cast<uint8_t>(entries[0] + i);
}

void ByteLookupTable::look_up(const uint8_t* in, size_t count, uint8_t* out) const {
  if (only_adds_) {
    std::transform(in, in + count, out, [offset = entries_[0]](uint8_t x) { return static_cast<uint8_t>(x + offset); });
    return;
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) out[i] = entries_[in[i]];
}

}  // namespace opfit::kernels
