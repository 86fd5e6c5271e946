#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// What a model takes once its preprocessing is folded in.
inline Normalization raw_pixels(PhotoFit fit = PhotoFit::stretch) { return {{0}, {1}, fit}; }

// Whether all channels are scaled alike, so that a quantised input's scale and zero point can say it.
bool is_uniform(const Normalization& scaling);

// Notes on the main subgraph's image inputs how they take pixels.
void declare_pixel_scaling(PassContext& context, const Normalization& scaling);

// Makes those inputs take RGB from 0 to 255. With `into_weights`, the division and the order of the channels go into a
// first convolution, if there is one.
void fold_preprocessing(PassContext& context, const Normalization& scaling, bool into_weights);

}  // namespace opfit::transforms
