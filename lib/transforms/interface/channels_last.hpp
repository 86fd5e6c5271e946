#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Makes the main subgraph's NCHW inputs and outputs NHWC. A port is NCHW if it meets a convolution, a pooling or a
// resize through that transposition. The clean-up then cancels the TRANSPOSEs.
void make_ports_channels_last(PassContext& context);

// The names of the ports that it changed.
std::vector<std::string> ports_made_channels_last(const Model& model, const PassLog& log);

enum class ImageLayout : uint8_t { nchw, nhwc };

// Gives a port of rank 4 this layout in place of the other, by a TRANSPOSE between it and the graph.
Node* set_port_layout(Graph& graph, Tensor* port, ImageLayout layout);

// The same for each named port of the main subgraph.
Model with_port_layouts(const Model& model, const std::vector<std::string>& names, ImageLayout layout);

}  // namespace opfit::transforms
