#pragma once

#include "import/operators/windows.hpp"

// The patches of an image that sliding windows cover, by position.
namespace opfit::importer {

// For each axis an int32 matrix [places, cells]: where each cell of the window lies at each of its places. Padding is
// outside the image. `places` counts them along each axis.
Values patch_coordinates(const Windows& windows, const Sizes& places);

// MaxPool's second output: where in the flattened `x` each element of `pooled` is. Both are channels first.
Value positions_of_maxima(const Value& x, const Value& pooled, const Windows& windows, bool is_column_major);

}  // namespace opfit::importer
