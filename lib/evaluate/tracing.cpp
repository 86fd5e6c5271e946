#include "evaluate/tracing.hpp"

#include <set>

#include "evaluate/sample_inputs.hpp"
#include "runtime/interpreter.hpp"

namespace opfit {
namespace {

Tensor* counterpart_of(const Tensor& port, const Graph& whole) {
  Tensors named;
  for (const Tensor& tensor : whole.tensors())
    if (tensor.name == port.name && tensor.dtype() == port.dtype() &&
        (tensor.is_used() || tensor.producer() != nullptr))
      named.push_back(const_cast<Tensor*>(&tensor));
  require(named.size() == 1, count_of(named.size(), "tensor"), " have the name ", in_quotes(port.name));
  return named[0];
}

}  // namespace

Trace trace(const Model& model, size_t subgraph, const std::vector<Array>& inputs, const Tensors& wanted,
            ops::RunSettings settings) {
  settings.fuses = false;
  const std::set<const Tensor*> kept(wanted.begin(), wanted.end());
  Trace values;
  for (const Tensor* tensor : wanted)
    if (tensor->is_constant()) values[tensor] = tensor->value();
  for (size_t i = 0; i < inputs.size(); ++i) values[model.subgraphs[subgraph].inputs().at(i)] = inputs[i];
  runtime::Interpreter(model, settings, subgraph).run(inputs, [&](const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs)
      if (kept.contains(output->tensor) && output->is_used) values[output->tensor] = runtime::snapshot(*output);
  });
  return values;
}

Verification verify_part(const Model& whole, const Model& part, const VerifyOptions& options) {
  Tensors inputs, outputs;
  for (const Tensor* input : part.main().inputs()) inputs.push_back(counterpart_of(*input, whole.main()));
  Verification result;
  for (const Tensor* output : part.main().outputs()) {
    outputs.push_back(counterpart_of(*output, whole.main()));
    result.outputs.push_back({0, output->name});
  }
  Tensors wanted = inputs;
  wanted.insert(wanted.end(), outputs.begin(), outputs.end());
  for (const Sample kind : {Sample::random, Sample::smooth}) {
    const Trace values =
        trace(whole, 0, sample_inputs(whole, whole.main(), {kind, Stretch::even}), wanted, options.settings);
    const auto value_of = [&](const Tensor* tensor) {
      require(values.contains(tensor), "the whole model does not compute ", in_quotes(tensor->name));
      return values.at(tensor);
    };
    std::vector<Array> fed;
    std::ranges::transform(inputs, std::back_inserter(fed), value_of);
    const std::vector<Array> found = runtime::Interpreter(part, options.settings).run(fed);
    for (size_t i = 0; i < found.size(); ++i)
      result.outputs[i].difference.accumulate(compare(value_of(outputs[i]), found[i], options.tolerance));
    result.inputs.push_back(cat(kind));
  }
  return result;
}

}  // namespace opfit
