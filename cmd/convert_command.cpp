#include "base/files.hpp"
#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/descriptions.hpp"
#include "cmd/fit_descriptions.hpp"
#include "pipeline/json_report.hpp"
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
  settled.transform.lists_calls = !report.empty();

  // Opened first, so that a path that cannot be written stops the work before any model is replaced.
  std::optional<OutputFile> report_file;
  if (!report.empty()) report_file.emplace(report);
  const Conversion conversion = convert_file(paths[0], output, settled);
  for (const rewrite::Rewrite& rewrite : conversion.transformation.rewrites)
    log_detail(cat(rewrite.pattern->name, ": ", rewrite.replaced, " became ",
                   rewrite.made.empty() ? "nothing" : join(rewrite.made)));
  for (const std::string& warning : conversion.transformation.warnings)
    log_warning(cat(shown_path(paths[0]), ": ", warning));
  if (const auto& after = conversion.transformation.after)
    for (const std::string& leftover : describe_leftovers(*after))
      (options.strict ? log_error : log_warning)(cat(shown_path(paths[0]), ": ", leftover));
  if (conversion.status == Status::done)
    print_summary(describe(conversion), output == "-" || output == "/dev/stdout" || report == "-");
  else
    log_error(cat(shown_path(paths[0]), ": nothing was written: ", describe_refusal(conversion)));
  if (report_file) {
    const std::string text = to_json(conversion);
    report_file->write({Bytes::of(std::vector(text.begin(), text.end()))});
    report_file->commit();
  }
  return conversion.status;
}

}  // namespace opfit::cmd
