#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/check.hpp"
#include "report/fit_text.hpp"
#include "report/json.hpp"

namespace opfit::cmd {

Status CheckCommand::execute() const {
  const Check check = check_file(model, options);
  print(json ? to_json(check) : describe(check));
  return check.as_is().fits() ? Status::done : Status::does_not_fit;
}

Status TargetsCommand::execute() const {
  if (chosen != nullptr)
    print(targets::manual_of(*chosen));
  else
    for (const targets::Target* target : targets::all_targets())
      print(cat(target->name, std::string(10 - target->name.size(), ' '), target->title, "\n"));
  return Status::done;
}

}  // namespace opfit::cmd
