#include "driver/check.hpp"

#include <map>

#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "ir/copy.hpp"
#include "report/fit_text.hpp"
#include "targets/target_file.hpp"

namespace opfit {

namespace {

void check_flash(std::optional<targets::Assessment>& fit, size_t bytes, size_t budget) {
  if (fit && bytes > budget)
    fit->violations.push_back({"max-flash", cat("the file must be at most ", budget, " bytes"), cat("it is ", bytes)});
}

}  // namespace

Check check_model(const std::string& name, InputModel input, const TransformOptions& options) {
  Check check{name,
              within([&] { return shown_path(name); }, [&] { return transform(input.model, options, input.import); })};
  if (options.max_flash) {
    size_t converted_bytes = 0;
    for (const Bytes& part : serialize_model(input.model, FileFormat::tflite)) converted_bytes += part.size();
    check_flash(check.trial.before, input.file_bytes, *options.max_flash);
    check_flash(check.trial.after, converted_bytes, *options.max_flash);
  }
  std::map<std::pair<size_t, size_t>, size_t> left;
  for (size_t i = 0; i < check.converted().nodes.size(); ++i)
    if (const targets::NodeVerdict& node = check.converted().nodes[i]; node.placement == targets::Placement::host)
      left.try_emplace({node.subgraph, node.origin.node}, i);
  for (const targets::NodeVerdict& node : check.as_is().nodes) {
    const auto found = left.find({node.subgraph, node.origin.node});
    check.left_on_host.push_back(found == left.end() ? std::nullopt : std::optional(found->second));
  }
  return check;
}

Survey survey_model(const std::string& name, const InputModel& input, TransformOptions options) {
  std::vector<std::shared_ptr<const targets::Target>> chosen{options.target};
  if (!options.target) {
    chosen.clear();
    for (const std::string& target : targets::builtin_target_names()) chosen.push_back(targets::find_target(target));
  }
  Survey survey{name};
  options.lists_calls = false;
  for (const auto& target : chosen) {
    options.target = target;
    const Check check = check_model(name, {clone(input.model), input.import, input.file_bytes}, options);
    survey.rows.push_back({target->name, check.as_is().fits(), check.converted().fits(), first_obstacle(check)});
  }
  return survey;
}

}  // namespace opfit
