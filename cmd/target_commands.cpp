#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/fit_descriptions.hpp"
#include "pipeline/json_report.hpp"

namespace opfit::cmd {

Status CheckCommand::execute() const {
  const Check check = check_file(model, options);
  print(json ? to_json(check) : describe(check));
  return check.as_is().fits() ? Status::done : Status::does_not_fit;
}

Status TargetsCommand::execute() const {
  if (chosen != nullptr)
    print(target::manual_of(*chosen));
  else
    for (const target::Target* target : target::all_targets())
      print(cat(target->name, std::string(10 - target->name.size(), ' '), target->title, "\n"));
  return Status::done;
}

}  // namespace opfit::cmd
