#include "format/custom/decoders.hpp"
#include "support/catch.hpp"

using namespace opfit;

TEST_CASE("a damaged struct of Convolution2DTransposeBias is a fault") {
  const auto fault_of = [](std::vector<int32_t> fields) {
    Graph graph;
    CustomOperator custom{"Convolution2DTransposeBias", Bytes::of(std::move(fields))};
    format::decode_custom_operator(custom, *graph.add_node({.op = Op::CUSTOM}, {}, {}));
    return custom.fault;
  };
  CHECK(fault_of({1, 2, 2}).empty());
  CHECK(fault_of({1, 2}) == "its options take 8 bytes, expected at least 12");
  CHECK(fault_of({0, 2, 2}) == "padding is 0, expected 1 (SAME) or 2 (VALID)");
  CHECK(fault_of({2, 1, -1}) == "stride_h is -1, expected at least 1");
}
