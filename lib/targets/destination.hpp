#pragma once

#include "rewrite/pass.hpp"
#include "targets/target.hpp"

namespace opfit::targets {

// The targets that one conversion must fit, in the order in which it is lowered for them. Any may be null.
struct Destination {
  std::shared_ptr<const Target> backend;
  std::shared_ptr<const Target> onnx;
  std::shared_ptr<const Target> release;  // of TensorFlow Lite
  Patterns custom_patterns;               // these turn custom operators into builtins

  bool has_target() const { return backend || onnx || release; }
  // Whether the node fits the backend and the release. The ONNX writer has the last word on ONNX.
  bool takes(const Node& node) const;
  // Lowers a trial model for all of them, as the conversion will lower the real one.
  void lower(PassContext& trial) const;
};

}  // namespace opfit::targets
