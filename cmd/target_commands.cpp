#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/check.hpp"
#include "report/fit_text.hpp"
#include "report/json.hpp"
#include "targets/target_file.hpp"

namespace opfit::cmd {

Status CheckCommand::execute() const {
  if (!options.target) {
    const Survey survey = survey_file(model, options);
    print(json ? to_json(survey) : describe(survey));
    return Status::done;
  }
  const Check check = check_file(model, options);
  print(json ? to_json(check) : describe(check, is_verbose()));
  return check.as_is().fits() ? Status::done : Status::does_not_fit;
}

Status TargetsCommand::execute() const {
  if (chosen)
    print(toml ? chosen->source : targets::manual_of(*chosen));
  else
    for (const std::string& name : targets::builtin_target_names())
      print(cat(name, std::string(14 - name.size(), ' '), targets::find_target(name)->title, "\n"));
  return Status::done;
}

}  // namespace opfit::cmd
