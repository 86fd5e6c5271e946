#pragma once

#include "evaluate/verify.hpp"

// Checks a model against the results of another framework, which owe nothing to opfit.
namespace opfit {

// An .npz, or one .npy.
std::vector<NamedArray> read_arrays(const std::string& path);

// Runs the main subgraph of `found` on `samples`. Those and `expected` are in the types of `original`, whose outputs
// are in the same order. An array is for the output with its name, signature name or position, and has the results of
// all samples along its first axis. Of the options it uses `tolerance`, `min_snr` and `settings`.
Verification verify_expected(const Model& original, const Model& found, const SampleSet& samples,
                             const std::vector<NamedArray>& expected, const VerifyOptions& options);

}  // namespace opfit
