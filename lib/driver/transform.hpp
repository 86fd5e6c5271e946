#pragma once

#include <cstdlib>

#include "driver/port_descriptions.hpp"
#include "quantize/quantize.hpp"
#include "report/results.hpp"
#include "transforms/interface/cut.hpp"
#include "transforms/patterns.hpp"
#include "transforms/shapes/input_shapes.hpp"
#include "transforms/state/state.hpp"

namespace opfit {

struct TransformOptions {
  Patterns custom_patterns = transforms::custom_operator_patterns();
  std::vector<std::string> kept_custom;  // names of custom operators to leave alone
  std::vector<InputShape> input_shapes;
  std::shared_ptr<const targets::Target> target;
  bool exact = false;  // rules out rewrites that change any value
  bool io_int32 = false;
  bool optimize = false;    // a target implies it
  bool lists_calls = true;  // in the assessments
  std::string signature;    // the only one to keep
  transforms::Cut cut;
  transforms::StateMode state = transforms::StateMode::keep;
  std::vector<std::string> feedback;  // each OUTPUT=INPUT
  bool is_for_circle = false;
  std::optional<quantizer::Request> quantization;
  std::optional<DType> input_type;
  std::optional<DType> output_type;
  bool channels_last = false;
  Normalization pixels;  // how the input model takes them, if the user says
  bool folds_preprocessing = false;
  std::optional<MetadataRequest> metadata;
  transforms::OutputArrangement outputs;
  bool strips = false;
  std::optional<size_t> max_flash;  // the target has the arena's budget
  std::string runtime_version;
  std::optional<int> onnx_opset;      // for an ONNX output; 0 for the least that will do
  bool takes_channels_first = false;  // for ONNX
  bool prefers_speed = false;         // to a model that fits whole
  bool lists_operators = false;       // before and after, for a report
  bool checks_invariants = std::getenv("OPFIT_CHECK_IR") != nullptr;

  Policy policy() const {
    return {exact ? Exactness::finite_inputs : Exactness::approximate, kept_custom,
            target ? target->float_format : FloatFormat(), prefers_speed};
  }
  bool retypes_ports() const { return input_type || output_type; }
  bool keeps_one_signature() const { return !signature.empty() || !cut.empty() || onnx_opset; }
};

// Runs the passes on the model. Those that imported it are logged before them.
Transformation transform(Model& model, const TransformOptions& options, const std::optional<ImportRecord>& import = {});

}  // namespace opfit
