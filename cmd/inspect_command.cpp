#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "format/model_paths.hpp"
#include "report/inspection.hpp"

namespace opfit::cmd {

Status InspectCommand::execute() const {
  const Model loaded = load_model(model);
  const auto inspection = json ? inspection_json : dot ? inspection_dot : inspection_text;
  print(within([&] { return shown_path(model); }, [&] { return inspection(loaded); }));
  return Status::done;
}

}  // namespace opfit::cmd
