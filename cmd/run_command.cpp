#include "cmd/console.hpp"
#include "cmd/loaded_run.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/model_paths.hpp"
#include "format/same_file.hpp"
#include "ops/operator_table.hpp"
#include "report/text.hpp"

namespace opfit::cmd {
namespace {

void require_inputs_survive(const RunCommand& command, const Graph& graph) {
  std::vector<std::string> inputs = command.input_files;
  while (!command.input_prefix.empty() && inputs.size() < graph.inputs().size())
    inputs.push_back(cat(command.input_prefix, inputs.size()));
  inputs.push_back(command.model);
  const std::vector<std::string> outputs = command.output_prefix.empty()
                                               ? std::vector{command.output_file}
                                               : raw_output_paths(graph.outputs().size(), command.output_prefix);
  for (const std::string& output : outputs)
    for (const std::string& input : inputs)
      if (would_overwrite(output, input))
        throw UsageError(
            cat("the output ", in_quotes(output), " would overwrite ", shown_path(input), ", which this run reads"));
}

}  // namespace

Status RunCommand::execute() const {
  LoadedRun run(*this);
  require_inputs_survive(*this, *run.entry().graph);
  run.invoke();
  const std::vector<Array> outputs = run.interpreter().outputs();
  if (!output_prefix.empty())
    save_raw_outputs(outputs, output_prefix);
  else if (!output_file.empty())
    save_outputs(run.entry(), outputs, output_file);
  else
    for (size_t i = 0; i < outputs.size(); ++i) print(describe(run.entry().graph->outputs()[i]->name, outputs[i]));
  return Status::done;
}

Status OperatorsCommand::execute() {
  print(ops::operator_table());
  return Status::done;
}

}  // namespace opfit::cmd
