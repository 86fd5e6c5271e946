#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "metadata_generated.h"

namespace opfit {

// The entry TFLITE_METADATA, which describes the first subgraph's inputs and outputs.

namespace meta = fb::meta;

// Null if there is none, if it cannot be read, or if it describes no subgraph.
std::unique_ptr<meta::DescriptionT> read_description(const Model& model);
void write_description(Model& model, const meta::DescriptionT& description);
bool drop_description(Model& model);

// Null if the port has none.
meta::PixelScalingT* pixel_scaling_of(const meta::PortT& port);
// Gives inputs the mean and standard deviation that the entry has for them.
void read_pixel_scaling(Model& model);

// The class names of each output of the first subgraph; none for an output without a label file.
std::vector<std::vector<std::string>> class_labels(const Model& model);
// The lines of a label file, without a byte order mark, carriage returns or blank lines at the end.
std::vector<std::string> label_lines(std::string_view text);

}  // namespace opfit
