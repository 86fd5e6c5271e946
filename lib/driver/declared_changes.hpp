#pragma once

#include "driver/transform.hpp"

namespace opfit {

// What a conversion was asked to change, so that its output differs from its input on purpose. It is stored in the
// output, which is how `verify` and `convert --verify` come to one verdict from the two files alone.
struct DeclaredChanges {
  enum class Values : uint8_t {
    same,
    one_step,          // quantised outputs may be a step off
    unrounded_inputs,  // so may they, and dynamic-range operators no longer round their inputs
    approximate,       // only a signal-to-noise ratio can be asked for
  };

  Values values = Values::same;
  double min_snr = default_snr_floor;
  std::optional<std::string> signature;  // the only one that was kept
  std::vector<std::string> from;
  std::vector<std::string> until;
  std::map<std::string, std::vector<Dim>> input_shapes;  // if they changed a fixed size
  bool changed_batch = false;
  bool narrowed_io = false;
  bool retyped_ports = false;
  std::vector<std::string> channels_last;   // the ports that were NCHW
  std::vector<std::string> channels_first;  // the ports that were NHWC
  bool resets_state = false;
  std::map<std::string, std::string> state_ports;  // the output for each input
  std::vector<std::string> feedback;               // those inputs that the source has too

  transforms::EarlierOutputs earlier_outputs;  // if they were renamed or reordered
  bool folds_preprocessing = false;            // which was this:
  std::vector<double> mean;
  std::vector<double> deviation;
  bool is_bgr = false;

  bool operator==(const DeclaredChanges&) const = default;
};

// What is needed of the input, taken before any pass has changed it.
struct SourceFacts {
  explicit SourceFacts(const Model& model);

  uint32_t fingerprint;
  bool has_several_signatures;
  bool has_state;
};

DeclaredChanges changes_made(const SourceFacts& source, const Model& result, const TransformOptions& options,
                             const PassLog& log);

// Adds a metadata entry, unless nothing was changed.
void declare_changes(Model& result, const SourceFacts& source, const DeclaredChanges& changes);
void forget_declared_changes(Model& model);

// None, unless `result` says that it was made from `source`.
DeclaredChanges declared_changes(const Model& source, const Model& result);
// The model behind TRANSPOSEs that undo the changes to its ports' layouts, or those that it declares.
Model with_original_layouts(const Model& result, const DeclaredChanges& changes);
Model with_original_layouts(const Model& result);

}  // namespace opfit
