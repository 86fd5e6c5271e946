#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/descriptions.hpp"
#include "pipeline/model_files.hpp"

namespace opfit::cmd {

Status ConvertCommand::execute() const {
  if (paths.size() != 2) throw UsageError(cat("expected IN and OUT, found ", count_of(paths.size(), "path")));
  const std::string& output = paths[1];
  const std::optional<FileFormat> chosen = format ? format : format_of_path(output);
  if (!chosen)
    throw UsageError(cat(in_quotes(output), " ends in neither .circle nor .tflite; choose a format with --to"));
  ConvertOptions settled = options;
  settled.format = *chosen;

  const Conversion conversion = convert_file(paths[0], output, settled);
  for (const rewrite::Rewrite& rewrite : conversion.transformation.rewrites)
    log_detail(cat(rewrite.pattern->name, ": ", rewrite.replaced, " became ",
                   rewrite.made.empty() ? "nothing" : join(rewrite.made)));
  for (const std::string& warning : conversion.transformation.warnings)
    log_warning(cat(shown_path(paths[0]), ": ", warning));
  if (conversion.status == Status::done) {
    print_summary(describe(conversion), output == "-" || output == "/dev/stdout");
  } else {
    const std::string verdict = describe(*conversion.verification);
    log_error(cat(shown_path(paths[0]), ": nothing was written: ", verdict.substr(0, verdict.size() - 1)));
  }
  return conversion.status;
}

}  // namespace opfit::cmd
