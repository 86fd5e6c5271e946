#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/descriptions.hpp"
#include "ops/operator_table.hpp"
#include "pipeline/model_files.hpp"
#include "pipeline/sample_inputs.hpp"
#include "pipeline/tensor_io.hpp"
#include "runtime/interpreter.hpp"

namespace opfit::cmd {

Status RunCommand::execute() const {
  const auto in_model = [&](const auto& work) { return within([&] { return shown_path(model); }, work); };
  const Model loaded = load_model(model);
  const EntryPoint entry = in_model([&] { return EntryPoint::of(loaded, signature); });
  runtime::Interpreter interpreter = in_model([&] { return runtime::Interpreter(loaded, settings, entry.subgraph); });

  if (input_files.empty() && !entry.graph->inputs().empty()) log_info("no --input was given, so the inputs are random");
  const std::vector<Array> inputs = input_files.empty()
                                        ? in_model([&] { return sample_inputs(*entry.graph, Sample::random); })
                                        : load_inputs(entry, input_files);
  const std::vector<Array> outputs = in_model([&] { return interpreter.run(inputs); });

  if (!output_file.empty())
    save_outputs(entry, outputs, output_file);
  else
    for (size_t i = 0; i < outputs.size(); ++i) print(describe(entry.graph->outputs()[i]->name, outputs[i]));
  return Status::done;
}

Status OperatorsCommand::execute() {
  print(ops::operator_table());
  return Status::done;
}

}  // namespace opfit::cmd
