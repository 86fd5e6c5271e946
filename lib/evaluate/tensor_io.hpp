#pragma once

#include "evaluate/photos.hpp"
#include "ir/entry_point.hpp"

namespace opfit {

// The array, with the input's quantisation. It is an Error unless its type and fixed dimensions are the input's.
// With `quantizes`, floats are taken for any real-valued input.
Array checked_input(const Tensor& input, Array array, bool quantizes = false);

// One array for each input, from .npz files keyed by name or position, or from one .npy, photo or raw file for each
// input in turn. Only dynamic dimensions may differ from the model's. An Error says what was expected and what was
// found.
std::vector<Array> load_inputs(const EntryPoint& entry, const std::vector<std::string>& paths,
                               const Normalization& normalization = {}, bool quantizes = false);

// Writes an .npz in the order of the subgraph's outputs, or an .npy if the path says so and there is one output.
// `tensors` are the outputs, and any others that are wanted.
void save_outputs(const EntryPoint& entry, const Tensors& tensors, const std::vector<Array>& outputs,
                  const std::string& path);

// As Samsung's circle-interpreter does: the bytes in PREFIX0, PREFIX1 and so on, and the shapes in PREFIX0.shape.
void save_raw_outputs(const std::vector<Array>& outputs, const std::string& prefix);
// The files that it writes.
std::vector<std::string> raw_output_paths(size_t outputs, const std::string& prefix);

}  // namespace opfit
