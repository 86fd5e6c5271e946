#pragma once

#include "circle_generated.h"
#include "format/model/source.hpp"
#include "tflite_generated.h"

namespace opfit::format {

// Adds a subgraph's tensors to an empty graph. `Stored` is either format's Tensor table.
// Returns the buffers that were longer than their tensors.
template <class Stored>
std::vector<Bytes> read_tensors(Source& source, const TableList<Stored>* stored, const std::vector<Bytes>& buffers,
                                Graph& graph);

// Throws if the index is out of range.
Tensor* tensor_at(Graph& graph, int64_t index);
// The same, but -1 gives null.
Tensor* optional_tensor_at(Graph& graph, int64_t index);

}  // namespace opfit::format
