// Every definition is held to the four facts that it states: axes, aliasing, cost and quantisation.

#include <numeric>

#include "examples.hpp"
#include "ir/real_values.hpp"
#include "ops/inference.hpp"
#include "ops/work.hpp"
#include "runtime/instruction.hpp"
#include "support/catch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// Checks each example of each definition that `states` the fact, and gives the number of definitions.
size_t for_each_trial(const std::function<bool(const ops::Definition&)>& states,
                      const std::function<void(Trial&, Random&)>& check) {
  Random random(1);
  size_t count = 0;
  for (const ops::Definition& definition : ops::all_definitions()) {
    if (!states(definition)) continue;
    ++count;
    for (const Example& example : examples_of(definition)) {
      CAPTURE(definition.name());
      Trial trial(definition, example, random);
      CHECK_NOTHROW(check(trial, random));
    }
  }
  return count;
}

bool has_map(const ops::Definition& definition) { return definition.axes.map != nullptr; }

Dim position_along(const Shape& shape, int axis, size_t element) {
  return static_cast<Dim>(element) / shape.strides()[axis] % shape[axis];
}

Array with_new_slice(const Array& array, int axis, Dim position, Random& random) {
  const Array other = Trial::drawn(array.type, random);
  std::vector<std::byte> bytes(array.data.span().begin(), array.data.span().end());
  const size_t size = element_size(array.type.dtype);
  for (size_t i = 0; i < bytes.size(); ++i)
    if (position_along(array.type.shape, axis, i / size) == position) bytes[i] = other.data.span()[i];
  return {array.type, Bytes::of(std::move(bytes))};
}

bool may_read(const ops::AxisSource& source, Dim written, Dim read, Dim input_size) {
  if (source.link == ops::Link::window) {
    const Dim offset = read - source.window.start(written);
    return offset >= 0 && offset < source.window.extent() && offset % source.window.dilation == 0;
  }
  if (source.link == ops::Link::upsampled) return std::abs(read - written / source.window.stride) <= source.window.size;
  if (source.link == ops::Link::broadcast && input_size == 1) return true;
  return written == read || source.link == ops::Link::mixed || source.link == ops::Link::resized;
}

// Changes one position of the source at a time, and gives how many results change although they may not read it.
size_t stray_changes(Trial trial, int axis, const ops::AxisSource& source, Random& random) {
  const std::vector<Array> before = trial.op().run_all();
  const Array original = trial.values[source.input];
  const Dim length = original.type.shape[source.axis];
  size_t strays = 0;
  for (const Dim position : {Dim{0}, length / 2, length - 1}) {
    trial.values[source.input] = with_new_slice(original, source.axis, position, random);
    const std::vector<Array> after = trial.op().run_all();
    for (size_t output = 0; output < after.size(); ++output) {
      const Type& type = after[output].type;
      for (size_t i = 0; i < after[output].data.size(); ++i)
        if (after[output].data.span()[i] != before[output].data.span()[i] &&
            !may_read(source, position_along(type.shape, axis, i / element_size(type.dtype)), position, length))
          ++strays;
    }
  }
  return strays;
}

// Gives every fed axis of this size another, or the name if there is one.
void change_axes(const Node& node, Dim size, Dim other, const DimName& name) {
  for (Tensor* input : node.inputs()) {
    if (input == nullptr || !input->is_input()) continue;
    input->dim_names.resize(input->rank());
    for (int axis = 0; axis < input->rank(); ++axis)
      if (input->shape()[axis] == size)
        std::tie(input->type.shape[axis], input->dim_names[axis]) = std::tie(other, name);
  }
}

// The output of a run whose result is written over this input.
Array run_in_place(const Trial& trial, size_t overwritten) {
  SingleOp single = trial.op();
  const Node& node = single.node();
  runtime::Context context(nullptr, {});
  std::list<runtime::Slot> slots;
  ops::Call call{node};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    runtime::Slot& slot = slots.emplace_back();
    slot.type = trial.values[i].type;
    slot.tensor = node.input(i);
    slot.allocate(context.memory);
    std::ranges::copy(trial.values[i].data.span(), slot.bytes);
    call.inputs.push_back(&slot);
  }
  runtime::Slot& result = slots.emplace_back();
  result.type = node.output()->type;
  result.tensor = node.output();
  call.outputs.push_back(&result);
  runtime::Instruction instruction(context, {call});
  instruction.run_dynamically();
  result.bytes = call.in(overwritten).bytes;
  instruction.run();
  return {result.type, Bytes::of(std::vector(result.bytes, result.bytes + result.type.byte_size()))};
}

Quantization covering(const std::vector<float>& reals, DType precision) {
  const float reach = std::fabs(std::ranges::max(reals, {}, [](float x) { return std::fabs(x); }));
  return Quantization::per_tensor(reach / (precision == DType::INT8 ? 127 : 32767), 0);
}

// Each output channel gets weights of another size, so that scales along the wrong axis give wrong results.
void quantize_layer(Trial& real, Trial& integer, DType precision) {
  const Operation layer{.op = real.definition.op};
  const size_t weights = layer.position(In::weights), bias = layer.position(In::bias);
  const Shape shape = real.values[weights].type.shape;
  Quantization quant{.axis = real.definition.quantization.channel_axis};
  for (Dim channel = 0; channel < shape[quant.axis]; ++channel)
    quant.scales.push_back(static_cast<float>(channel + 1) / 100);
  quant.zero_points.resize(quant.scales.size());
  integer.values[weights] = Array::of_integers({DType::INT8, shape, quant}, Integers(shape.elements(), 100));
  real.values[weights] = floats(shape, real_values(integer.values[weights]));
  for (Trial* trial : {&real, &integer}) {
    trial->values.resize(std::min(trial->values.size(), bias));
    trial->example.inputs.resize(trial->values.size());
  }
  REQUIRE(integer.values[layer.position(In::data)].type.dtype == precision);
}

// The example in integers, with the scales that the facts call for. `real` gets the same values.
Trial quantized_as_stated(Trial& real, DType precision) {
  const ops::QuantizationFacts& facts = real.definition.quantization;
  const Quantization input = covering({2}, precision);
  Trial integer = real;
  for (size_t i = 0; i < real.values.size(); ++i) {
    if (!real.is_fed(i)) continue;
    const bool is_int8 = real.definition.weights_operand && i > 0 && facts.role != ops::Role::layer;
    integer.values[i] =
        converted(real.values[i], is_int8 ? DType::INT8 : precision, is_int8 ? covering({2}, DType::INT8) : input);
    real.values[i] = converted(integer.values[i], DType::FLOAT32, {});
  }
  if (facts.role == ops::Role::layer) quantize_layer(real, integer, precision);
  std::vector<float> reached = real_values(real.op().run());
  reached.push_back(1);
  Quantization result = facts.role == ops::Role::keeps ? input : covering(reached, precision);
  if (facts.fixed_result)
    result = precision == DType::INT16
                 ? Quantization::per_tensor(0x1p-15F, 0)
                 : Quantization::per_tensor(facts.fixed_result->scale, facts.fixed_result->zero_point);
  for (Type& type : integer.results)
    if (type.dtype == DType::FLOAT32) type = {precision, {}, result};
  return integer;
}

}  // namespace

TEST_CASE("every operator that infers its shapes maps its axes") {
  std::vector<std::string> unmapped;
  for (const ops::Definition& definition : ops::all_definitions())
    if (definition.infer != nullptr && !has_map(definition)) unmapped.push_back(definition.name());
  // These make lists or handles, read a constant, or gather windows of any form. All their axes count as dynamic.
  CHECK(join(unmapped) ==
        "VAR_HANDLE, BROADCAST_ARGS, DENSIFY, TFLite_Detection_PostProcess, NON_MAX_SUPPRESSION_V4, STABLEHLO_GATHER");
}

TEST_CASE("axes: a result reads only the positions that the map says") {
  size_t sources_checked = 0;
  for_each_trial(has_map, [&](Trial& trial, Random& random) {
    SingleOp single = trial.op();
    ops::AxisMap map;
    const Shape shape = ops::infer_shapes(single.node(), &map).value().front();
    REQUIRE(map.size() == shape.size());
    for (int axis = 0; axis < shape.rank(); ++axis)
      for (const ops::AxisSource& source : map[axis]) {
        CAPTURE(axis, source.input, source.axis);
        const Dim size = trial.values[source.input].type.shape[source.axis];
        if (source.keeps_size()) CHECK((size == shape[axis] || (size == 1 && source.link == ops::Link::broadcast)));
        if (!trial.is_fed(source.input) || !ops::called_subgraphs(single.node()).empty()) continue;
        CHECK(stray_changes(trial, axis, source, random) == 0);
        ++sources_checked;
      }
  });
  CHECK(sources_checked > 500);
}

TEST_CASE("axes: a size that is called fixed stays, and one with an input's name follows it") {
  size_t followed = 0;
  for_each_trial(has_map, [&](Trial& trial, Random&) {
    for (const Dim size : {1, 2, 3, 4, 5, 6, 7, 37})
      for (const Dim other : {size + 1, 2 * size, 100 * size}) {
        CAPTURE(size, other);
        SingleOp named = trial.op(), resized = trial.op();
        const DimName name = new_dim_name();
        change_axes(named.node(), size, size, name);
        change_axes(resized.node(), size, other, nullptr);
        const std::vector<ops::InferredShape> claims = ops::infer_named_shapes(named.node()).value();
        ops::Shapes shapes;
        try {
          shapes = ops::infer_shapes(resized.node()).value();
        } catch (const Error&) {
          continue;  // the operator does not take that size
        }
        for (size_t i = 0; i < shapes.size() && claims[i].is_exact; ++i) {
          Shape claimed = claims[i].shape;
          for (size_t axis = 0; axis < claims[i].dim_names.size(); ++axis)
            if (const DimName& own = claims[i].dim_names[axis]) claimed[axis] = own == name ? other : shapes[i][axis];
          followed += std::ranges::count(claims[i].dim_names, name);
          CHECK(claimed == shapes[i]);
        }
      }
  });
  CHECK(followed > 1000);
}

TEST_CASE("aliasing: a view has its input's bytes, and an operator in place gives the same results") {
  const auto aliases = [](const ops::Definition& definition) { return definition.aliasing != ops::Aliasing::none; };
  const size_t count = for_each_trial(aliases, [](Trial& real, Random&) {
    std::vector<Trial> trials{real};
    if (real.definition.quantization.role != ops::Role::none) trials.push_back(quantized_as_stated(real, DType::INT8));
    for (const Trial& trial : trials) {
      const Array expected = trial.op().run();
      if (trial.definition.aliasing == ops::Aliasing::view) {
        CHECK(expected.data == trial.values[0].data);
        continue;
      }
      for (size_t i = 0; i < (trial.definition.aliasing == ops::Aliasing::update ? 1 : trial.values.size()); ++i)
        if (const Type& type = trial.values[i].type;
            type.shape == expected.type.shape && type.byte_size() == expected.type.byte_size())
          CHECK(run_in_place(trial, i) == expected);
    }
  });
  CHECK(count > 45);
}

TEST_CASE("cost: with inputs and weights of 1, the results add up to the multiply-accumulates") {
  const size_t count = for_each_trial(
      [](const ops::Definition& definition) { return definition.macs != nullptr; },
      [](Trial& trial, Random&) {
        SingleOp counted = trial.op();
        const Node& node = counted.node();
        const ops::Cost cost = ops::cost_of(node);
        double elements = ops::size_of_axes(node.output()), weights = 0;
        for (size_t i = 0; i < trial.values.size(); ++i) {
          elements += ops::size_of_axes(node.optional_input(i));
          if (node.optional_input(i) == nullptr || trial.values[i].type.dtype != DType::FLOAT32) continue;
          const Shape shape = trial.values[i].type.shape;
          trial.values[i] = floats(shape, std::vector<float>(shape.elements(), shape.rank() > 1 ? 1 : 0));
          if (node.input(i)->is_constant() && shape.rank() > 1) weights += ops::size_of_axes(node.input(i));
        }
        CHECK(cost.elements == elements);
        const Reals results = trial.op().run().reals();
        const double sum = std::accumulate(results.begin(), results.end(), 0.0);
        if (trial.definition.kind ==
            ops::OperatorKind::stateful)  // it is not linear, but uses each weight once in a step
          CHECK(cost.macs == weights * ops::size_of_axes(node.input(), 0, node.input()->rank() - 1));
        else if (node.options.has(opt::padding) && node.options[opt::padding] == Padding::SAME)
          CHECK((sum < cost.macs && sum > cost.macs / 3));  // the padding is multiplied too
        else
          CHECK(cost.macs == sum);
      });
  CHECK(count >= 9);
}

TEST_CASE("quantisation: with the scales that its role calls for, an operator gives its float results") {
  size_t runs = 0;
  const auto has_role = [](const ops::Definition& definition) {
    return definition.quantization.role != ops::Role::none;
  };
  for_each_trial(has_role, [&](Trial& example, Random&) {
    for (const DType precision : {DType::INT8, DType::INT16}) {
      if (std::ranges::count(example.definition.types, precision, &ops::TypeSignature::data) == 0) continue;
      CAPTURE(cat(precision));
      Trial real = example;
      const Array found = quantized_as_stated(real, precision).op().run();
      const std::vector<float> reals = real_values(found);
      // The int16 kernels interpolate in tables, so all get the tolerance of int8: two steps.
      const double step = found.type.quant.scale() * (precision == DType::INT16 ? 256 : 1);
      CHECK(largest_difference({reals.begin(), reals.end()}, real.op().run().reals()) <= 2 * step);
      ++runs;
    }
  });
  CHECK(runs > 130);
}
