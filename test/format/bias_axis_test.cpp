#include "support/catch.hpp"
#include "support/model_bytes.hpp"

using namespace opfit;

TEST_CASE("a bias with its depthwise filter's channel axis is read with its own") {
  const auto axis_read = [](int axis) {
    Model model;
    Graph& graph = model.subgraphs.emplace_back();
    graph.add_input(graph.add_tensor("bias", {DType::INT32, {2, 2, 2, 2}, {{0.5F, 0.25F}, {0, 0}, axis}}));
    // The writer refuses such a bias, so the stored shape is cut to rank 1 afterwards.
    std::string file(test::model_bytes(model).text());
    file.at(file.find(Bytes::of(std::vector<int32_t>{4, 2, 2, 2, 2}).text())) = 1;
    return read_model(Bytes::of(std::vector(file.begin(), file.end()))).main().tensors()[0].quant().axis;
  };
  CHECK(axis_read(3) == 0);
  CHECK_FAILS_WITH(axis_read(2), "quantised along axis 2");
}
