#pragma once

#include "evaluate/photo_cache.hpp"
#include "evaluate/photos.hpp"
#include "ir/entry_point.hpp"
#include "ir/sample_set.hpp"

// Sets of samples for an entry point, whose model must outlive them.
namespace opfit {

// From an .npy or .npz with samples along the first axis, from a photo, or from a folder of such files. Values are
// converted to the inputs' types. Sets that share a cache decode a photo once between them.
SampleSet open_samples(const EntryPoint& entry, const std::string& path, const Normalization& normalization,
                       const std::shared_ptr<PhotoCache>& cache = std::make_shared<PhotoCache>());

// The same for arrays in memory. Each item is like an .npz; arrays without names go by position.
SampleSet samples_in(const EntryPoint& entry, const std::vector<std::vector<NamedArray>>& items,
                     const Normalization& normalization);

// For --input: one sample as load_inputs() reads it, or else several from one path.
SampleSet open_inputs(const EntryPoint& entry, const std::vector<std::string>& paths,
                      const Normalization& normalization, bool quantizes = false);

}  // namespace opfit
