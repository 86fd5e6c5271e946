#include "cmd/each_model.hpp"

#include "base/text.hpp"
#include "cmd/console.hpp"
#include "driver/model_input.hpp"
#include "report/json.hpp"

namespace opfit::cmd {

void print_for_each_model(const std::string& path, bool is_json,
                          const std::function<std::string(const std::string&)>& work) {
  const std::vector<std::string> models = models_in_bundle(path);
  if (models.size() < 2) return print(work(""));
  std::vector<std::pair<std::string, std::string>> results;
  for (const std::string& model : models) {
    if (!is_json) print(cat(printable(model), ":\n"));
    results.emplace_back(model, work(model.substr(path.size())));
    if (!is_json) print(results.back().second);
  }
  if (is_json) print(json_by_model(results));
}

}  // namespace opfit::cmd
