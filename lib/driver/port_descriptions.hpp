#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/pass.hpp"
#include "transforms/interface/outputs.hpp"

namespace opfit {

// Keeps TFLITE_METADATA true of a model's inputs and outputs, and writes it on request.

struct MetadataRequest {
  std::string labels_name;  // empty without --labels
  Bytes labels;
};

// The first subgraph's inputs and outputs, before any pass.
struct OriginalPorts {
  explicit OriginalPorts(const Model& model);

  struct Port {
    std::string name;
    DType dtype;
    std::optional<size_t> detection_part;  // which of TFLite_Detection_PostProcess's results it is
  };
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// A port keeps its description wherever it moves, and a new one gets only its name.
void describe_ports(PassContext& context, const OriginalPorts& original, const transforms::EarlierOutputs& earlier,
                    const std::optional<MetadataRequest>& request);

}  // namespace opfit
