#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

namespace opfit::format {

// TensorFlow's names, without the Flex prefix, of the operators that decode_tensorflow_operator() knows.
std::vector<std::string_view> tensorflow_names();

// Sets the operator's kind and the node's options. These names are so ordinary that other custom operators may have
// them too, so one whose attributes do not decode gets only a fault, and stays unknown.
void decode_tensorflow_operator(CustomOperator& custom, Node& node);

// Of a TensorFlow operator, with or without the prefix Flex. An Error if they ask for what no builtin does.
Attributes tensorflow_attributes(const Node& node);

}  // namespace opfit::format
