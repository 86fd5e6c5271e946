#pragma once

#include "driver/convert.hpp"
#include "opfit/options.hpp"

// Checks the public options, and loads what they name. Values that make no sense are a UsageError.
namespace opfit {

ConvertOptions resolve(const api::ConvertOptions& given, ConvertOptions defaults = {});
// The same with the output's format. Without `to` or a path, as in a batch, that is the target's, or else Circle.
ConvertOptions resolve_for_output(const api::ConvertOptions& given, const std::optional<std::string>& output,
                                  ConvertOptions defaults = {});
ops::RunSettings resolve(const api::RunOptions& given);
// For verification: one on each core, unless the user has said how many threads a run takes.
int samples_at_once(const api::RunOptions& given);
Normalization resolve_normalization(const std::vector<double>& mean, const std::vector<double>& deviation,
                                    const std::string& photo_fit, bool is_bgr);
const std::map<std::string, PhotoFit>& photo_fits_by_name();
kernels::Rounding resolve_rounding(const std::string& name);
std::shared_ptr<const targets::Target> resolve_target(const std::string& name);

// A view of the tensor's data.
NamedArray array_of(const api::Tensor& tensor);
std::vector<std::vector<NamedArray>> arrays_of(const std::vector<std::vector<api::Tensor>>& items);

// The format that `to` names, or else the output's extension.
FileFormat resolve_format(const std::string& to, const std::string& output);

// The words that each option takes.
const std::map<std::string, FileFormat>& formats_by_name();
const std::map<std::string, DType>& port_types_by_name();
const std::map<std::string, kernels::Rounding>& roundings_by_name();
const std::map<std::string, transforms::StateMode>& state_modes_by_name();
std::map<std::string, kernels::Isa> isas_by_name();

}  // namespace opfit
