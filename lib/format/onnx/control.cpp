// The mappings of WHILE and IF.
#include "format/onnx/mapping.hpp"

namespace opfit::onnx {
namespace {

Values held_inputs(const Site& s) {
  Values values;
  for (const Tensor* x : s.node.inputs()) values.push_back(s.w.held(x));
  return values;
}

std::vector<DType> held_types(const Writer& w, const Tensors& tensors, std::vector<DType> types = {}) {
  for (const Tensor* x : tensors) type_code(types.emplace_back(w.held_type(x)));
  return types;
}

Values hold_results(const Site& s, const Values& results) {
  for (size_t i = 0; i < results.size(); ++i) s.w.hold(s.node.output(i), results[i]);
  return {};
}

// Loop tests after each turn, so the condition is written once before it too.
Values while_loop(const Site& s) {
  Writer& w = s.w;
  const auto arguments = held_types(w, s.node.inputs(), {DType::INT64, DType::BOOL}),
             results = held_types(w, s.node.outputs(), {DType::BOOL});
  if (w.is_trial()) return hold_results(s, w.ops("Loop", {}, s.node.outputs().size()));
  const auto with_condition = [&](Values values) {
    values.insert(values.begin(), w.reshape(w.call(s.options()[opt::cond_subgraph_index], values).at(0), {}));
    return values;
  };
  Values inputs = with_condition(held_inputs(s));
  inputs.insert(inputs.begin(), "");
  const Subgraph body = w.nested(arguments, results, [&](const Values& given) {
    return with_condition(w.call(s.options()[opt::body_subgraph_index], {given.begin() + 2, given.end()}));
  });
  return hold_results(s, w.ops("Loop", inputs, s.node.outputs().size(), {{"body", body}}));
}

Values if_else(const Site& s) {
  Writer& w = s.w;
  const std::vector<DType> results = held_types(w, s.node.outputs());
  if (w.is_trial()) return hold_results(s, w.ops("If", {}, results.size()));
  const Values inputs = held_inputs(s);
  const auto branch = [&](opt::Field<int64_t> field) {
    return w.nested({}, results, [&](const Values&) {
      return w.call(s.options()[field], {inputs.begin() + 1, inputs.end()});
    });
  };
  return hold_results(
      s, w.ops("If", {inputs.at(0)}, results.size(),
               {{"then_branch", branch(opt::then_subgraph_index)}, {"else_branch", branch(opt::else_subgraph_index)}}));
}

}  // namespace

Mappings control_mappings() { return {{Op::WHILE, while_loop}, {Op::IF, if_else}}; }

}  // namespace opfit::onnx
