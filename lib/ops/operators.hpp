#pragma once

#include "ops/definition.hpp"

// The operator registry, and the queries about a node that use it.
namespace opfit::ops {

const std::vector<Definition>& all_definitions();

// Null for an operator that has none.
const Definition* find_definition(Op op);
const Definition* find_definition(const Operation& operation);

// The node's type signature, with only the parts that its definition distinguishes.
TypeSignature typing_of(const Node& node, const Definition& definition);

// What the runtime lacks to run the node, such as "SVDF" or "ADD on float64"; empty if nothing.
std::string missing_support(const Node& node);

// Whether the node is a FULLY_CONNECTED whose `quant_spec` replaces the usual arithmetic.
bool has_quant_spec(const Node& node);

// The lowest operator version that covers the node's types and options.
int version_for(const Node& node);

// Whether removing or repeating the node could change anything but its outputs. True of unknown operators.
bool may_have_effects(const Node& node);

// Checks the operand counts and a custom operator's options.
void check_operands(const Node& node, const Definition& definition);

// Requires a shape that a file could hold.
void check_output_shape(const Shape& shape);
// Requires one such shape for each output.
void check_inferred(const Shapes& shapes, size_t outputs);

// Where the definition's shape_operands stand.
std::vector<size_t> parameter_positions(const Operation& operation);
// Whether all the inputs that the output shapes depend on are constants. The node must have a definition.
bool has_constant_parameters(const Node& node);
// The output shapes that follow from the inputs' shapes and constants, and if asked, where their axes come from.
// Empty if they are known only at run time. An invalid node is an Error.
std::optional<Shapes> infer_shapes(const Node& node, AxisMap* axes = nullptr);

// The clamp that it is, or that is fused into it.
Activation activation_of(const Operation& operation);
// RESHAPE and its like.
bool is_view(const Operation& operation);
// The 2-D convolutions and FULLY_CONNECTED, and the axis of output channels in their weights.
bool is_layer(const Operation& operation);
int channel_axis(const Operation& layer);

// Whether a subgraph gets the node's inputs whole, and gives its outputs. That of a scatter combines two elements.
bool passes_operands_to_callee(const Node& node);

// The indices of the subgraphs that the node runs. They may be out of range.
std::vector<int64_t> called_subgraphs(const Node& node);

}  // namespace opfit::ops
