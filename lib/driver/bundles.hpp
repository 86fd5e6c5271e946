#pragma once

#include "driver/convert.hpp"
#include "format/bundle.hpp"

namespace opfit {

// Converts each model in the bundle, and writes the bundle again only if all of them succeed.
Conversion convert_bundle(const ModelFile& input, Bundle bundle, const std::optional<std::string>& output,
                          const ConvertOptions& options);

}  // namespace opfit
