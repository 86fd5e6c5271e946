#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/graceful_stop.hpp"
#include "driver/batch.hpp"
#include "driver/stamps.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/summary.hpp"
#include "format/same_file.hpp"
#include "report/fit_text.hpp"
#include "report/report_file.hpp"
#include "report/short_names.hpp"
#include "report/text.hpp"
#include "targets/target_file.hpp"

namespace opfit::cmd {
namespace {

void log_conversion(const Conversion& conversion, bool strict) {
  const std::string file = shown_path(conversion.input) + ": ";
  const Transformation& done = conversion.transformation;
  if (is_verbose() && !done.passes.empty()) {
    log_detail(file + describe_passes(done));
    for (const Rewrite& rewrite : done.rewrites)
      log_detail(cat(file, rewrite.pattern->name, ": ", rewrite.replaced, " became ",
                     rewrite.made.empty() ? "nothing" : join(rewrite.made)));
  }
  for (const std::string& warning : done.warning_lines(is_verbose()))
    log_warning(file + (is_verbose() ? warning : with_short_names(warning)));
  if (done.after)
    for (const std::string& problem : describe_unsupported_nodes(*done.after, is_verbose()))
      (strict ? log_error : log_warning)(file + problem);
  if (!conversion.error.empty())
    log_error(conversion.error);
  else if (conversion.status != Status::done)
    log_error(cat(file, "nothing was written: ", describe_refusal(conversion)));
}

// Apart from the models.
std::vector<std::string> files_read(const api::ConvertOptions& options) {
  std::vector<std::string> files = options.input;
  if (!options.calibration.empty()) files.push_back(options.calibration);
  if (!options.truth.empty()) files.push_back(options.truth);
  if (!options.expected.empty()) files.push_back(options.expected);
  if (targets::names_target_file(options.target)) files.push_back(options.target);
  return files;
}

// A model may be converted in place, but nothing else that is read or written may be replaced.
void require_separate_paths(const ConvertCommand& command, const BatchJob& job) {
  const std::string& report = command.report;
  const auto refuse_overwrite = [](const std::string& output, const std::string& input) {
    if (would_overwrite(output, input))
      throw UsageError(cat(in_quotes(output), " needs a path of its own: it would overwrite ", shown_path(input)));
  };
  if (!report.empty() && (is_same_output(report, job.output) || would_overwrite(report, job.input)))
    throw UsageError("the report needs a path of its own");
  std::vector<std::string> inputs = files_read(command.options);
  std::ranges::copy(onnx::data_files_of(job.input), std::back_inserter(inputs));
  for (const std::string& input : inputs) {
    refuse_overwrite(report, input);
    refuse_overwrite(job.output, input);
  }
}

Status convert_one(const ConvertCommand& command) {
  const std::vector<std::string>& paths = command.paths;
  if (paths.size() != 2)
    throw UsageError(cat("expected IN and OUT, or inputs and --out-dir; found ", count_of(paths.size(), "path")));
  const std::string& output = paths[1];
  ConvertOptions options = resolve_for_output(command.options, output, command.defaults);
  require_separate_paths(command, {paths[0], output});
  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, 1, false);
  if (options.transform.quantization) options.transform.quantization->progress = show_progress;
  options.transform.lists_operators = report && report->draws_operators();
  options.transform.lists_calls = report.has_value();

  // The report goes first, since a status other than 0 promises an untouched output.
  bool report_failed = false;
  if (report)
    options.before_commit = [&](const Conversion& conversion) {
      report_failed = true;
      report->add(0, conversion);
      report->commit();
      report.emplace(command.report, 1, false);  // in case the output fails after all
      report_failed = false;
    };
  const Conversion conversion = try_convert_file(paths[0], output, options);
  if (options.transform.quantization) hide_progress();
  log_conversion(conversion, options.strict);
  if (conversion.status == Status::done)
    print_summary(describe(conversion), output == "-" || output == "/dev/stdout" || command.report == "-");
  if (report && conversion.status != Status::done && !report_failed) {
    report->add(0, conversion);
    report->commit();
  }
  return conversion.status;
}

Status convert_many(const ConvertCommand& command) {
  ConvertOptions options = resolve_for_output(command.options, std::nullopt, command.defaults);
  std::vector<BatchJob> jobs;
  try {
    jobs = plan_batch(command.paths, command.out_dir, options.format);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  const std::string resumes = command.resumes ? fingerprint(command.deciding_flags(), files_read(command.options)) : "";
  for (BatchJob& job : jobs) {
    require_separate_paths(command, job);
    job.resumes = resumes;
  }
  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, jobs.size(), true);
  options.transform.lists_operators = report && report->draws_operators();
  options.transform.lists_calls = report.has_value();

  const GracefulStop stop;
  ProgressBar bar(jobs.size());
  const bool output_is_taken = command.report == "-";
  std::map<Status, size_t> counts;
  run_batch(jobs, options, command.jobs, GracefulStop::requested, [&](size_t job, const Conversion& conversion) {
    ProgressBar::hide();
    log_conversion(conversion, options.strict);
    if (conversion.status == Status::done && !ProgressBar::replaces_output())
      print_summary(describe_briefly(conversion), output_is_taken);
    bar.advance();
    ++counts[conversion.status];
    if (report) report->add(job, conversion);
  });
  ProgressBar::hide();
  print_summary(describe_batch(counts, jobs.size()), output_is_taken);
  if (report && !GracefulStop::requested) report->commit();
  return counts.empty() ? Status::done : counts.rbegin()->first;
}

}  // namespace

Status ConvertCommand::execute() const { return out_dir.empty() ? convert_one(*this) : convert_many(*this); }

}  // namespace opfit::cmd
