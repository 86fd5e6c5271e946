// The passes know an elementwise operator only by its definition, so these tests cover a new one as soon as it is
// listed.

#include "driver/transform.hpp"
#include "ops/work.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("every elementwise operator with a role is costed, moved past transposes and quantised") {
  const Type type{DType::FLOAT32, {2, 3, 4}};
  const auto sample = [&](size_t index) {
    Random random(index);
    std::vector<double> values(24);
    for (double& value : values) value = random.real(0.25, 2);
    return std::vector{Array::of_reals(type, values)};
  };
  size_t checked = 0;
  for (const ops::Definition& definition : ops::all_definitions()) {
    if ((definition.traits & ops::elementwise) == 0 || definition.quantization.role != ops::Role::rescales) continue;
    CAPTURE(definition.name());
    Model model;
    Sketch s(model);
    Tensors inputs{s.transpose(s.input(type), {2, 0, 1})};
    if (definition.inputs.least == 2) inputs.push_back(s.floats({0.5, -0.25, 0.125}, {3}));
    Tensor* y = s.make(definition.op, inputs);
    s.output(s.transpose(y, {1, 2, 0}));
    CHECK(ops::cost_of(*y->producer()).elements == (inputs.size() == 2 ? 51 : 48));

    const auto samples = [&](const EntryPoint&) { return SampleSet{8, sample, [](size_t i) { return cat(i); }}; };
    transform(model, {.quantization = quantizer::Request{.open_samples = samples, .min_snr = 0}});
    CHECK(operator_names(model.main()) == cat("QUANTIZE ", definition.op, " DEQUANTIZE"));
    ++checked;
  }
  CHECK(checked >= 20);
}
