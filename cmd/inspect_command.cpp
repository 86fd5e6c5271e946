#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "format/model_paths.hpp"
#include "report/inspection.hpp"

namespace opfit::cmd {

Status InspectCommand::execute() const {
  const Model loaded = load_model(model);
  const auto inspection = [&] {
    if (json) return inspection_json(loaded, listing);
    return dot                                    ? inspection_dot(loaded)
           : listing.tensors || listing.operators ? listing_text(loaded, listing)
                                                  : inspection_text(loaded);
  };
  print(within([&] { return shown_path(model); }, inspection));
  return Status::done;
}

}  // namespace opfit::cmd
