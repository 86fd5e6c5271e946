#include <filesystem>

#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/graceful_stop.hpp"
#include "driver/batch.hpp"
#include "driver/stamps.hpp"
#include "format/bundle.hpp"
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

void log_warnings(const Conversion& conversion, bool strict) {
  for (const Conversion& part : conversion.parts) log_warnings(part, strict);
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
}

void log_conversion(const Conversion& conversion, bool strict) {
  log_warnings(conversion, strict);
  if (!conversion.error.empty())
    log_error(conversion.error);
  else if (conversion.status != Status::done)
    log_error(cat(shown_path(conversion.input), ": nothing was written: ", describe_refusal(conversion)));
}

// Apart from the models.
std::vector<std::string> files_read(const api::ConvertOptions& options) {
  std::vector<std::string> files = options.input;
  if (!options.calibration.empty()) files.push_back(options.calibration);
  if (!options.labels.empty()) files.push_back(options.labels);
  if (!options.truth.empty()) files.push_back(options.truth);
  if (!options.expected.empty()) files.push_back(options.expected);
  if (targets::names_target_file(options.target)) files.push_back(options.target);
  return files;
}

// One for each target. Without an output's path, the format is the batch's.
BatchRecipes recipes_of(const ConvertCommand& command, const ConvertCommand::Flags& flags,
                        const std::optional<std::string>& output) {
  BatchRecipes recipes;
  for (const std::string& target : flags.targets.empty() ? std::vector{std::string()} : flags.targets) {
    api::ConvertOptions given = flags.options;
    given.target = target;
    BatchRecipe recipe{resolve_for_output(given, output, command.defaults),
                       flags.targets.size() > 1 ? std::filesystem::path(target).stem() : "", files_read(given)};
    std::vector<std::string> words = flags.words;
    if (!target.empty()) words.push_back("--target=" + target);
    if (command.resumes) recipe.resumes = fingerprint(cat(command.version, "\n", join(words, "\n")), recipe.files_read);
    recipe.options.transform.lists_operators = names_html(command.report);
    recipe.options.transform.lists_calls = !command.report.empty() || command.resumes;
    if (recipe.options.transform.lists_calls)
      recipe.options.provenance = {command.version, words,
                                   std::string(name_of(recipe.options.verification.settings.isa))};
    recipes.push_back(std::make_shared<BatchRecipe>(std::move(recipe)));
  }
  return recipes;
}

// A model may be converted in place, but nothing else that is read or written may be replaced.
void require_separate_paths(const ConvertCommand& command, const BatchJob& job) {
  const std::string& report = command.report;
  const auto refuse_overwrite = [](const std::string& output, const std::string& input) {
    if (would_overwrite(output, input))
      throw UsageError(cat(in_quotes(output), " needs a path of its own: it would overwrite ", shown_path(input)));
  };
  if (!report.empty() && (is_same_output(report, job.output) || would_overwrite(report, file_holding(job.input))))
    throw UsageError("the report needs a path of its own");
  std::vector<std::string> inputs = job.recipe->files_read;
  if (file_holding(job.input) != job.input) inputs.push_back(file_holding(job.input));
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
  const BatchRecipes recipes = recipes_of(command, command.flags_for(paths[0]), output);
  if (recipes.size() > 1) throw UsageError("several targets need --out-dir");
  ConvertOptions options = recipes.front()->options;
  require_separate_paths(command, {paths[0], output, recipes.front()});

  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, 1, false);
  if (options.transform.quantization) options.transform.quantization->progress = show_progress;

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
  std::map<std::pair<const ConvertCommand::Flags*, bool>, BatchRecipes> known;
  const auto recipes_for = [&](const std::string& input) {
    const ConvertCommand::Flags& flags = command.flags_for(input);
    BatchRecipes& recipes = known[{&flags, names_bundle(input)}];
    if (recipes.empty())
      recipes = recipes_of(command, flags, names_bundle(input) ? std::optional(input) : std::nullopt);
    return recipes;
  };
  const std::vector<BatchJob> jobs = plan_batch(command.paths, command.out_dir, recipes_for);
  for (const BatchJob& job : jobs) require_separate_paths(command, job);
  std::optional<Report> report;
  if (!command.report.empty()) report.emplace(command.report, jobs.size(), true);

  const GracefulStop stop;
  ProgressBar bar(jobs.size());
  const bool output_is_taken = command.report == "-";
  std::map<Status, size_t> counts;
  run_batch(jobs, command.jobs, GracefulStop::requested, [&](size_t job, const Conversion& conversion) {
    ProgressBar::hide();
    log_conversion(conversion, jobs[job].recipe->options.strict);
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
