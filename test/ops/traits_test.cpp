#include "ops/traits.hpp"

#include "ops/operators.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("every function of one float that claims to be monotonic is") {
  size_t checked = 0;
  for (const Op op : ops::operators_with(ops::monotonic)) {
    const ops::Definition& definition = *ops::find_definition(op);
    const bool takes_float =
        !definition.types.empty() && definition.types[0].data == DType::FLOAT32 && !definition.types[0].result;
    if ((definition.traits & ops::elementwise) == 0 || definition.inputs.most != 1 || !takes_float) continue;
    const bool needs_positive = op == Op::SQRT || op == Op::LOG;
    std::vector<float> rising;
    for (int i = needs_positive ? 1 : -40; i <= 40; ++i) rising.push_back(static_cast<float>(i) / 4);
    const Settings range =
        op == Op::FAKE_QUANT ? Settings{{opt::min, -1.0}, {opt::max, 1.0}, {opt::num_bits, 8}} : Settings();
    CAPTURE(cat(op));
    CHECK(std::ranges::is_sorted(SingleOp(op, range).input(floats({std::ssize(rising)}, rising)).run().reals()));
    ++checked;
  }
  CHECK(checked >= 12);
}

TEST_CASE("value inputs leave out conditions, axes and paddings") {
  const auto positions = [](Op op, size_t count) {
    Graph graph;
    Tensors inputs;
    while (inputs.size() < count) inputs.push_back(graph.add_tensor(cat(inputs.size()), {}));
    std::string names;
    for (const Tensor* input : ops::value_inputs(*graph.add_node({.op = op}, inputs, {}))) names += input->name;
    return names;
  };
  CHECK(positions(Op::SELECT_V2, 3) == "12");
  CHECK(positions(Op::SPLIT, 2) == "1");
  CHECK(positions(Op::PADV2, 3) == "02");
  CHECK(positions(Op::CONCATENATION, 3) == "012");
  CHECK(positions(Op::CONV_2D, 3) == "0");
}
