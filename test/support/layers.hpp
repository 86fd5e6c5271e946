#pragma once

#include "support/random.hpp"
#include "support/sketch.hpp"

// Float layers with random weights.
namespace opfit::test {

inline Tensor* random_weights(Sketch& s, Random& r, const Shape& shape) {
  std::vector<float> values(shape.elements());
  for (float& value : values) value = static_cast<float>(r.real(-0.3, 0.3));
  return s.floats(std::move(values), shape);
}

inline Tensor* fully_connected_layer(Sketch& s, Random& r, Tensor* x, Dim outputs) {
  return s.make(Op::FULLY_CONNECTED, {x, random_weights(s, r, {outputs, x->shape().back()}), nullptr});
}

// `x` is [batch, steps, size].
inline Tensor* lstm_layer(Sketch& s, Random& r, Tensor* x, Dim cells) {
  Tensors inputs{x};
  for (const Dim depth : {x->shape()[2], cells})
    for (int gate = 0; gate < 4; ++gate) inputs.push_back(random_weights(s, r, {cells, depth}));
  inputs.resize(12);
  for (int gate = 0; gate < 4; ++gate) inputs.push_back(random_weights(s, r, {cells}));
  inputs.resize(18);
  for (int state = 0; state < 2; ++state)
    inputs.emplace_back(s.constant({{DType::FLOAT32, {x->shape()[0], cells}}}))->is_variable = true;
  return s.make(Op::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {{opt::fused_activation_function, Activation::TANH}});
}

// Adds `x` to half of a resource variable, and gives the sum. A new subgraph initialises the variable to `start`.
inline Tensor* running_sum(Model& model, Sketch& s, Tensor* x, float start) {
  const auto add_handle = [](Graph& graph) {
    Tensor* handle = graph.add_tensor("handle", {DType::RESOURCE});
    graph.add_node(
        {.op = Op::VAR_HANDLE, .options = Options("VarHandleOptions", {{opt::shared_name, std::string("sum")}})}, {},
        {handle});
    return handle;
  };
  Graph& graph = s.graph();
  Graph& initializer = model.subgraphs.emplace_back();
  const Array first = Array::of(x->shape(), std::vector<float>(x->shape().elements(), start));
  initializer.add_node({.op = Op::ASSIGN_VARIABLE},
                       {add_handle(initializer), initializer.add_tensor("start", first.type, first.data)}, {});
  graph.add_node({.op = Op::CALL_ONCE,
                  .options = Options("CallOnceOptions", {{opt::init_subgraph_index, model.subgraphs.size() - 1}})},
                 {}, {});
  Tensor *handle = add_handle(graph), *before = graph.add_tensor("before", x->type);
  graph.add_node({.op = Op::READ_VARIABLE}, {handle}, {before});
  Tensor* sum = s.add(s.mul(before, s.scalar(0.5F)), x);
  graph.add_node({.op = Op::ASSIGN_VARIABLE}, {handle, sum}, {});
  return sum;
}

// Makes the sketch's graph a signature with the input `x` and the output `y`.
inline void add_signature(Model& model, Sketch& s, const std::string& key) {
  const auto is_own = [&](const Graph& graph) { return &graph == &s.graph(); };
  const size_t index = std::ranges::find_if(model.subgraphs, is_own) - model.subgraphs.begin();
  model.signatures.push_back({key, index, {{"x", s.graph().inputs()[0]}}, {{"y", s.graph().outputs()[0]}}});
}

}  // namespace opfit::test
