#include "support/catch.hpp"
#include "support/model_bytes.hpp"

using namespace opfit;

TEST_CASE("a bias with its depthwise filter's channel axis is read with its own") {
  const auto axis_read = [](int axis) {
    Model model;
    Graph& graph = model.subgraphs.emplace_back();
    const Type bias{DType::INT32, {2}, {{0.5F, 0.25F}, {0, 0}, axis}};
    graph.add_output(graph.add_tensor("bias", bias, Bytes::of(std::vector{1, 2})));
    return read_model(test::model_bytes(model)).main().tensors()[0].quant().axis;
  };
  CHECK(axis_read(3) == 0);
  CHECK_FAILS_WITH(axis_read(2), "quantised along axis 2");
}
