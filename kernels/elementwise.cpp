#include "kernels/elementwise.hpp"

#include <algorithm>

namespace opfit::kernels {
namespace {

constexpr size_t short_row_bytes = 64;
constexpr size_t joined_row_bytes = 2048;

// Shows some rows of an operand as one.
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
void combine_short_rows(const VectorKernels& vector, const BinaryFunction& function, const BinaryJob& job) {
  JoinedRows<T> a(job.a, job.length), b(job.b, job.length);
  const size_t most_rows = joined_row_bytes / sizeof(T) / job.length;
  for (size_t first = 0; first < job.rows; first += most_rows) {
    const size_t rows = std::min(most_rows, job.rows - first);
    vector.elementwise.binary(function, {a.at(first, rows), b.at(first, rows),
                                         static_cast<T*>(job.output) + first * job.length, 1, rows * job.length});
  }
}

}  // namespace

void combine_rows(const VectorKernels& vector, const BinaryFunction& function, const BinaryJob& job) {
  if (job.length == 0) return;
  if (job.length * size_of(function.element) >= short_row_bytes) return vector.elementwise.binary(function, job);
  if (function.element == Element::float32) return combine_short_rows<float>(vector, function, job);
  combine_short_rows<uint8_t>(vector, function, job);
}

ByteTable::ByteTable(const std::array<uint8_t, 256>& entries) : entries_(entries) {
  for (size_t i = 0; i < entries.size(); ++i) only_adds_ &= entries[i] == static_cast<uint8_t>(entries[0] + i);
}

void ByteTable::look_up(const uint8_t* in, size_t count, uint8_t* out) const {
  if (only_adds_) {
    std::transform(in, in + count, out, [offset = entries_[0]](uint8_t x) { return static_cast<uint8_t>(x + offset); });
    return;
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) out[i] = entries_[in[i]];
}

}  // namespace opfit::kernels
