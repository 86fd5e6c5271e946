#include "cmd/console.hpp"
#include "cmd/each_model.hpp"
#include "cmd/loaded_run.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/description.hpp"
#include "format/model_paths.hpp"
#include "ir/real_values.hpp"
#include "ops/operator_table.hpp"
#include "report/text.hpp"
#include "rewrite/folding.hpp"

namespace opfit::cmd {
namespace {

void require_inputs_survive(const RunCommand& command, const Graph& graph, size_t results) {
  std::vector<std::string> inputs{command.model};
  for (size_t i = 0; !command.input_prefix.empty() && i < graph.inputs().size(); ++i)
    inputs.push_back(cat(command.input_prefix, i));
  for (const std::string& output : command.output_prefix.empty() ? std::vector{command.output_file}
                                                                 : raw_output_paths(results, command.output_prefix))
    command.refuse_overwrite(output, inputs);
}

// The outputs, and then the others that were asked for.
Tensors wanted_tensors(const RunCommand& command, const EntryPoint& entry) {
  Tensors wanted = entry.graph->outputs();
  for (const std::string& name : command.tensors) {
    Tensor* tensor = within([&] { return shown_path(command.model); }, [&] { return entry.tensor_named(name); });
    require(tensor->producer() != nullptr && tensor->is_used(), "tensor ", in_quotes(name),
            " is not a result that the model uses");
    if (std::ranges::count(wanted, tensor) == 0) wanted.push_back(tensor);
  }
  for (const Node& node : entry.graph->nodes())
    for (Tensor* y : node.outputs())
      if (command.gives_all_tensors && !y->uses().empty() && !y->is_exposed() && bit_width(y->dtype()) >= 8 &&
          !is_stored_weight(y))
        wanted.push_back(y);
  return wanted;
}

std::vector<Array> run_once(LoadedRun& run, const Tensors& wanted, bool dequantizes) {
  std::unordered_map<const Tensor*, Array> inner;
  for (const Tensor* tensor : std::span(wanted).subspan(run.entry().graph->outputs().size())) inner[tensor];
  run.invoke([&](const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs)
      if (inner.contains(output->tensor)) inner[output->tensor] = runtime::snapshot(*output);
  });
  std::vector<Array> values = run.interpreter().outputs();
  while (values.size() < wanted.size()) values.push_back(inner[wanted[values.size()]]);
  for (Array& value : values)
    if (dequantizes && value.type.is_real() && value.type.is_quantized()) value = converted(value, DType::FLOAT32, {});
  return values;
}

// Along the first axis, which is a new one for scalars.
Array one_after_another(const std::vector<std::vector<Array>>& samples, size_t position) {
  const Array& first = samples[0][position];
  if (samples.size() == 1) return first;
  std::vector<std::byte> data;
  for (const std::vector<Array>& sample : samples) {
    require(sample[position].type == first.type,
            "the samples give results of different shapes, so one file cannot hold them");
    std::ranges::copy(sample[position].data.span(), std::back_inserter(data));
  }
  const Shape shape = first.type.shape.widened(1);
  return {first.type.with_shape(shape.with(0, shape[0] * std::ssize(samples))), Bytes::of(std::move(data))};
}

void run_model(const RunCommand& command) {
  ops::RunSettings settings = resolve(command.run);
  settings.fuses = command.tensors.empty() && !command.gives_all_tensors;
  LoadedRun loaded(command, settings);
  const Tensors wanted = wanted_tensors(command, loaded.entry());
  require_inputs_survive(command, *loaded.entry().graph, wanted.size());
  const bool saves = !command.output_prefix.empty() || !command.output_file.empty();
  const auto labels =
      saves || loaded.entry().subgraph != 0 ? std::vector<std::vector<std::string>>() : class_labels(loaded.model());
  std::vector<std::vector<Array>> results;
  for (size_t sample = 0; sample < loaded.samples().count; ++sample) {
    if (sample > 0) loaded.set_inputs(loaded.samples().at(sample));
    const std::vector<Array> values = run_once(loaded, wanted, command.dequantizes);
    if (saves) results.push_back(values);
    if (!saves && loaded.samples().count > 1) print(cat(loaded.samples().name(sample), ":\n"));
    for (size_t i = 0; !saves && i < values.size(); ++i)
      print(describe(wanted[i]->name, values[i]) +
            (i < labels.size() ? describe_top_classes(values[i], labels[i]) : ""));
  }
  std::vector<Array> outputs;
  while (saves && outputs.size() < wanted.size()) outputs.push_back(one_after_another(results, outputs.size()));
  if (!command.output_prefix.empty()) save_raw_outputs(outputs, command.output_prefix);
  if (!command.output_file.empty()) save_outputs(loaded.entry(), wanted, outputs, command.output_file);
}

}  // namespace

Status RunCommand::execute() const {
  // One file cannot take the results of several models, so reading the bundle then asks for one of them.
  if (!output_prefix.empty() || !output_file.empty())
    run_model(*this);
  else
    print_for_each_model(model, false, [&](const std::string& part) {
      RunCommand one = *this;
      one.model += part;
      run_model(one);
      return "";
    });
  return Status::done;
}

Status OperatorsCommand::execute() {
  print(ops::operator_table());
  return Status::done;
}

}  // namespace opfit::cmd
