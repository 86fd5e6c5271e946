#include "format/custom/decoders.hpp"
#include "support/catch.hpp"

using namespace opfit;

TEST_CASE("A pooling struct is decoded width first, and a bad one is a fault") {
  Graph graph;
  Node& node = *graph.add_node({}, {graph.add_tensor("x", {})}, {graph.add_tensor("y", {}), graph.add_tensor("i", {})});
  const auto fault_of = [&](std::vector<int32_t> fields) {
    CustomOperator custom{.name = "MaxPoolingWithArgmax2D", .options = Bytes::of(std::move(fields))};
    node.options = {};
    format::decode_custom_operator(custom, node);
    return custom.fault;
  };
  CHECK(fault_of({2, 3, 4, 5, 6, 3, -1, -1}).empty());
  for (const auto& [field, value] :
       {std::pair{opt::stride_w, 3}, {opt::stride_h, 4}, {opt::filter_width, 5}, {opt::filter_height, 6}})
    CHECK(node.options[field] == value);
  CHECK(node.options[opt::padding] == Padding::VALID);
  CHECK(node.options.activation() == Activation::RELU6);
  CHECK(fault_of({1, 2, 2, 2, 2}) == "its options take 20 bytes, expected at least 24");
  CHECK(fault_of({0, 2, 2, 2, 2, 0}) == "padding is 0, expected 1 (SAME) or 2 (VALID)");
  CHECK(fault_of({1, 2, 0, 2, 2, 0}) == "stride_h is 0, expected at least 1");
  CHECK(fault_of({1, 2, 2, 2, 2, 4}) == "activation is 4, expected 0 to 3");
}
