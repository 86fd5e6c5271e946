#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/batch.hpp"
#include "driver/check.hpp"
#include "format/model_paths.hpp"
#include "report/fit_text.hpp"
#include "report/json.hpp"
#include "targets/target_file.hpp"

namespace opfit::cmd {

namespace {

InputModel input_for_check(const std::string& path, const TransformOptions& options) {
  return read_input(ModelFile::read(path), options.input_shapes, options.policy());
}

// A model that cannot be read does not stop the others.
Status check_many(const std::vector<std::string>& paths, const TransformOptions& options, bool json) {
  std::vector<Survey> surveys;
  Status status = Status::done;
  for (const std::string& path : paths) {
    try {
      surveys.push_back(survey_model(path, input_for_check(path, options), options));
      if (options.target && !surveys.back().rows[0].fits) status = Status::does_not_fit;
    } catch (const Error& error) {
      log_error(error.what());
      status = std::max(status, Status::bad_input);
    }
  }
  std::vector<std::string> texts;
  for (const Survey& survey : surveys) texts.push_back(to_json(survey));
  print(json ? cat("{\n\"models\": [\n", join(texts, ",\n"), "]\n}\n") : describe(surveys));
  return status;
}

}  // namespace

Status CheckCommand::execute() const {
  const TransformOptions transform = resolve(options).transform;
  const std::vector<std::string> paths = models_in(models);
  if (paths.size() > 1 || paths != models) return check_many(paths, transform, json);
  if (!transform.target) {
    const Survey survey = survey_model(paths[0], input_for_check(paths[0], transform), transform);
    print(json ? to_json(survey) : describe(survey));
    return Status::done;
  }
  const Check check = check_model(paths[0], input_for_check(paths[0], transform), transform);
  print(json ? to_json(check) : describe(check, is_verbose()));
  return check.as_is().fits() ? Status::done : Status::does_not_fit;
}

Status TargetsCommand::execute() const {
  if (const auto chosen = name.empty() ? nullptr : resolve_target(name))
    print(toml ? chosen->source : targets::manual_of(*chosen));
  else
    for (const std::string& each : targets::builtin_target_names())
      print(cat(each, std::string(14 - each.size(), ' '), targets::find_target(each)->title, "\n"));
  return Status::done;
}

}  // namespace opfit::cmd
