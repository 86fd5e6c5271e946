#pragma once

#include "import/onnx_node.hpp"

// The sliding windows of convolutions and poolings.
namespace opfit::importer {

struct Window {
  Dim size = 1;
  Dim stride = 1;
  Dim dilation = 1;
  Dim before = 0;  // padding
  Dim after = 0;
  bool is_same = false;  // the padding is TFLite's SAME whatever the input's size, and may be unknown

  Dim extent() const { return (size - 1) * dilation + 1; }
};
using Windows = std::vector<Window>;

// One for each entry of `kernel`, from strides, dilations and pads.
Windows stated_windows(const OnnxNode& node, const Integers& kernel);
// The same with auto_pad worked out for a channels-last input.
Windows windows_over(const Value& x, const OnnxNode& node, const Integers& kernel);
// With the padding at the end that a pooling's ceil_mode calls for.
Windows with_ceil_mode(const OnnxNode& node, const Value& x, Windows windows);

// SAME or VALID, if the windows' padding is one of those.
std::optional<Padding> builtin_padding(const Value& x, const Windows& windows);
// Without `value` it pads with zeros.
Value with_padding(const Value& x, const Windows& windows, const Value& value = {});
// The padding and strides of a builtin on images.
Settings window_settings(const Windows& windows, Padding padding);

}  // namespace opfit::importer
