#pragma once

#include <vector>

#include "base/bytes.hpp"
#include "ir/array.hpp"

namespace opfit {

enum class TensorFileKind { npy, npz, raw };

// Detects the kind from the first bytes. Anything but .npy or .npz is raw.
TensorFileKind tensor_file_kind(const Bytes& file);

// Reads any .npy version, element order and byte order. The result is a view into the file unless it was rearranged.
Array read_npy(const Bytes& file);
Bytes write_npy(const Array& array);

// In the archive's order. The names lack ".npy".
std::vector<NamedArray> read_npz(const Bytes& file);
Bytes write_npz(const std::vector<NamedArray>& arrays);

}  // namespace opfit
