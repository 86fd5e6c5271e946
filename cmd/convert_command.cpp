#include <csignal>

#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/batch.hpp"
#include "format/c_array.hpp"
#include "format/model_paths.hpp"
#include "format/same_file.hpp"
#include "report/fit_text.hpp"
#include "report/report_file.hpp"
#include "report/text.hpp"

namespace opfit::cmd {
namespace {

void log_conversion(const Conversion& conversion, bool strict) {
  const std::string file = shown_path(conversion.input) + ": ";
  const Transformation& done = conversion.transformation;
  if (is_verbose() && !done.passes.empty()) {
    log_detail(file + describe_passes(done));
    for (const rewrite::Rewrite& rewrite : done.rewrites)
      log_detail(cat(file, rewrite.pattern->name, ": ", rewrite.replaced, " became ",
                     rewrite.made.empty() ? "nothing" : join(rewrite.made)));
  }
  for (const std::string& warning : done.warning_lines(is_verbose())) log_warning(file + warning);
  if (done.after)
    for (const std::string& misfit : describe_misfits(*done.after, is_verbose()))
      (strict ? log_error : log_warning)(file + misfit);
  if (!conversion.error.empty())
    log_error(conversion.error);
  else if (conversion.status != Status::done)
    log_error(cat(file, "nothing was written: ", describe_refusal(conversion)));
}

// While this exists, the first interrupt lets the running conversions finish. A second one ends the program at once.
class GracefulStop {
 public:
  GracefulStop() {
    struct sigaction action {};
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    action.sa_handler = [](int signal) {
      received = signal;
      requested = true;
    };
    for (auto& [signal, before] : signals_) {
      sigaction(signal, nullptr, &before);
      if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
    }
  }
  ~GracefulStop() {
    for (const auto& [signal, before] : signals_) sigaction(signal, &before, nullptr);
    if (requested) std::raise(received);
  }

  static inline std::atomic<bool> requested;

 private:
  static inline std::atomic<int> received;
  std::map<int, struct sigaction> signals_{{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}};
};

// A model may be converted in place, but nothing else that is read or written may be replaced.
void require_separate_paths(const ConvertCommand& command, const BatchJob& job) {
  const std::string& report = command.report;
  const auto spare = [](const std::string& output, const std::string& input) {
    if (would_overwrite(output, input))
      throw UsageError(cat(in_quotes(output), " needs a path of its own: it would overwrite ", shown_path(input)));
  };
  if (!report.empty() && (is_same_output(report, job.output) || would_overwrite(report, job.input)))
    throw UsageError("the report needs a path of its own");
  for (const std::string& input : command.options.verification.input_files) {
    spare(report, input);
    spare(job.output, input);
  }
}

Status convert_one(const ConvertCommand& command) {
  const std::vector<std::string>& paths = command.paths;
  if (paths.size() != 2)
    throw UsageError(cat("expected IN and OUT, or inputs and --out-dir; found ", count_of(paths.size(), "path")));
  const std::string& output = paths[1];
  const std::optional<FileFormat> format = command.format           ? command.format
                                           : names_c_source(output) ? FileFormat::tflite
                                                                    : format_of_path(output);
  if (!format)
    throw UsageError(cat(in_quotes(output), " ends in neither .circle nor .tflite; choose a format with --to"));
  require_separate_paths(command, {paths[0], output});
  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, 1, false);
  ConvertOptions options = command.options;
  options.format = *format;
  options.lists_operators = report && report->draws_operators();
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
  ConvertOptions options = command.options;
  options.format = command.format.value_or(FileFormat::circle);
  std::vector<BatchJob> jobs;
  try {
    jobs = plan_batch(command.paths, command.out_dir, options.format);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  for (const BatchJob& job : jobs) require_separate_paths(command, job);
  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, jobs.size(), true);
  options.lists_operators = report && report->draws_operators();
  options.transform.lists_calls = report.has_value();

  const GracefulStop stop;
  ProgressBar bar(jobs.size());
  const bool output_is_taken = command.report == "-";
  std::map<Status, size_t> counts;
  run_batch(jobs, options, command.jobs, GracefulStop::requested, [&](size_t job, const Conversion& conversion) {
    bar.hide();
    log_conversion(conversion, options.strict);
    if (conversion.status == Status::done && !bar.replaces_output())
      print_summary(describe_briefly(conversion), output_is_taken);
    bar.advance();
    ++counts[conversion.status];
    if (report) report->add(job, conversion);
  });
  bar.hide();
  print_summary(describe_batch(counts, jobs.size()), output_is_taken);
  if (report && !GracefulStop::requested) report->commit();
  return counts.empty() ? Status::done : counts.rbegin()->first;
}

}  // namespace

Status ConvertCommand::execute() const { return out_dir.empty() ? convert_one(*this) : convert_many(*this); }

}  // namespace opfit::cmd
