#include "base/interrupt.hpp"
#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/graceful_stop.hpp"
#include "driver/reduce.hpp"
#include "format/model_paths.hpp"

namespace opfit::cmd {

Status ReduceCommand::execute() const {
  if (command.empty()) throw UsageError("expected -- and a command, which fails on the model");
  for (const std::string& written : {output, inputs_path_for(output)}) refuse_overwrite(written, {model});
  size_t all = 0;
  const auto show = [&](size_t operators, size_t runs) {
    all = std::max(all, operators);
    show_progress(cat("operators taken away, in ", count_of(runs, "run")), all - operators, all);
  };
  // The command and the temporary files must go before the signal ends this process.
  const GracefulStop stop;
  interrupt_check = [] {
    if (GracefulStop::requested) throw std::runtime_error("interrupted");
  };
  const Reduction done = reduce_file(
      model, output, {command, timeout, input_files, normalization(), resolve(run), show, signature, input_shapes});
  hide_progress();
  for (const std::string& warning : done.warnings) log_warning(warning);
  print_summary(
      cat(shown_path(model), " -> ", printable(output), ": ", count_of(done.operators_before, "operator"), " became ",
          done.operators.size(), ", in ", count_of(done.runs, "run"), "\n  ", join(done.operators, "\n  "),
          "\n  the command still ", done.failure, "; the inputs are in ", printable(inputs_path_for(output)), "\n"),
      false);
  return Status::done;
}

}  // namespace opfit::cmd
