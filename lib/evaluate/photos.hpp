#pragma once

#include "ir/graph.hpp"

// Makes a model's input of photos.
namespace opfit {

// A pixel value p from 0 to 255 becomes (p - mean) / deviation. Each has one value, one for each channel, or none.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;

  bool empty() const { return mean.empty() && deviation.empty(); }
};

bool takes_images(const Tensor& input);

// How many photos one run takes.
size_t images_in(const Tensor& input);

// The photos, resized, fill the batch in turn. Without a normalisation, pixels span the range of an 8-bit input, and
// are floats from 0 to 255 for any other.
Array photo_input(const Tensor& input, const std::vector<std::string>& paths, const Normalization& normalization);

// For an array of pixels that has the input's layout.
Array normalized_input(const Tensor& input, const Array& pixels, const Normalization& normalization);

}  // namespace opfit
