#include "cmd/console.hpp"
#include "cmd/loaded_run.hpp"
#include "evaluate/tensor_io.hpp"
#include "ops/operator_table.hpp"
#include "report/text.hpp"

namespace opfit::cmd {

Status RunCommand::execute() const {
  LoadedRun run(*this);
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
