#include <cmath>

#include "ir/graph.hpp"
#include "support/catch.hpp"

using namespace opfit;

TEST_CASE("shapes broadcast by NumPy's rule and refuse to overflow") {
  CHECK(broadcast({2, 1, 3}, {0, 1}) == Shape{2, 0, 3});
  CHECK_FAILS_WITH(broadcast({2}, {3}), "[2] and [3] do not broadcast");
  CHECK_FAILS_WITH(Shape(3, Dim{1} << 30).elements(), "overflows");
}

TEST_CASE("every half survives the trip through float") {
  int wrong = 0;
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    Float16 half;
    half.bits = bits;
    const auto value = static_cast<float>(half);
    wrong += !std::isnan(value) && Float16(value).bits != bits;
  }
  CHECK(wrong == 0);
  CHECK(Float16(1.0F).bits == 0x3c00);
  CHECK(Float16(2049.0F).bits == Float16(2048.0F).bits);
  CHECK(Float16(2051.0F).bits == Float16(2052.0F).bits);
}

TEST_CASE("options start from the schema's defaults and know their fields") {
  const Options options("Conv2DOptions", {{opt::stride_w, 2}, {opt::fused_activation_function, Activation::RELU6}});
  CHECK(options[opt::stride_w] == 2);
  CHECK(options[opt::dilation_h_factor] == 1);
  CHECK(options.activation() == Activation::RELU6);
  CHECK_FAILS_WITH(options[opt::axis], "Conv2DOptions, which have no axis");
  CHECK(Options()[opt::axis] == 0);
  CHECK_THROWS_AS(Options("Conv2DOptions", {{opt::axis, 1}}), std::logic_error);
}

TEST_CASE("a graph keeps producers and uses true through edits") {
  Graph graph;
  Tensor* x = graph.add_tensor("x", {});
  Tensor* y = graph.add_tensor("y", {});
  Tensor* z = graph.add_tensor("z", {});
  Node* square = graph.add_node({.op = Op::MUL}, {x, x}, {y});
  Node* sum = graph.add_node({.op = Op::ADD}, {x, y}, {z});
  CHECK(x->uses().size() == 3);

  CHECK(graph.detach(square) == sum);
  REQUIRE(x->uses().size() == 1);
  CHECK(x->uses()[0].node == sum);
  CHECK(y->producer() == nullptr);

  graph.attach(square, sum);
  Graph::set_input(sum, 0, y);
  CHECK(x->uses().size() == 2);
  CHECK(y->uses().size() == 2);
  CHECK(graph.nodes().front().label() == "MUL 'y'");
  CHECK_FAILS_WITH(graph.add_node({}, {}, {y}), "'y' is written twice");
}

TEST_CASE("a dimension that a shape lacks is an error") {
  const Shape shape{2, 3, 4};
  CHECK(shape.around(2) == Shape{6, 4, 1});
  CHECK_FAILS_WITH(shape[3], "the shape [2,3,4] has too few dimensions");
  CHECK_FAILS_WITH(shape.without(-1), "too few dimensions");
  CHECK_FAILS_WITH(shape.with_inserted(4, 1), "too few dimensions");
  CHECK_FAILS_WITH(Shape().back(), "too few dimensions");
}
