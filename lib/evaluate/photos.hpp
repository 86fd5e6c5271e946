#pragma once

#include "ir/graph.hpp"

// Makes a model's input of photos.
namespace opfit {

class PhotoCache;

bool takes_images(const Tensor& input);

// How many photos one run takes.
size_t images_in(const Tensor& input);

// The flags' normalisation, or else the metadata's. A uint8 input takes pixels as they are, whatever its metadata says.
Normalization photo_normalization(const Tensor& input, const Normalization& given);

// Whether 16-bit pixels keep their values, as depths and temperatures must. Otherwise they are scaled to 0 to 255.
bool keeps_16_bit_values(const Tensor& input, const Normalization& given);

// The photos, resized, fill the batch in turn. Without any normalisation, pixels span the range of an 8-bit input, and
// are floats from 0 to 255 for any other.
Array photo_input(const Tensor& input, const std::vector<std::string>& paths, const Normalization& normalization,
                  PhotoCache* cache = nullptr);

// Whether --mean and --std are for this input: the model's only real-valued one, or else one that looks like an image.
// It is an Error if they are given and are for no input.
bool is_normalized(const Graph& graph, const Tensor& input, const Normalization& normalization);

// For an array of pixels that has the input's layout.
Array normalized_input(const Tensor& input, const Array& pixels, const Normalization& normalization);

}  // namespace opfit
