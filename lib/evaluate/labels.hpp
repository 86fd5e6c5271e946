#pragma once

#include "ir/entry_point.hpp"
#include "ir/sample_set.hpp"

namespace opfit {

// Gives the samples their true classes: from the file at `truth`, or without one, from the folders that the photos lie
// in, if those suit the model's classes. The file is an .npy of integers, or text with a line for each sample: a class
// number, or a photo's name and its class number.
void add_labels(SampleSet& samples, const EntryPoint& entry, const std::string& truth);

}  // namespace opfit
