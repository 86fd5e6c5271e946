#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "format/model_paths.hpp"
#include "ir/entry_point.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/support.hpp"

namespace opfit::cmd {
namespace {

Model load_runnable(const std::string& path) {
  Model model = load_model(path);
  for (const EntryPoint& entry : entry_points(model))
    within([&] { return shown_path(path); }, [&] { runtime::require_runnable(model, entry.subgraph); });
  return model;
}

}  // namespace

Status VerifyCommand::execute() const {
  const Model first = load_runnable(expected);
  const Model second = load_runnable(found);
  const Verification verification = within([&] { return cat(shown_path(expected), " against ", shown_path(found)); },
                                           [&] { return verify(first, second, options); });
  print(json ? to_json(verification) : describe(verification));
  return verification.agrees() ? Status::done : Status::results_differ;
}

}  // namespace opfit::cmd
