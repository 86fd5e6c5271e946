#pragma once

#include "format/onnx/onnx.hpp"
#include "targets/target.hpp"

namespace opfit::targets {

// Every node must have a mapping in the dialect.
Rule onnx_rule(onnx::Dialect dialect);

// What an ONNX file can hold.
std::shared_ptr<const Target> onnx_target(int opset);

}  // namespace opfit::targets
