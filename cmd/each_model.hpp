#pragma once

#include <functional>
#include <string>

namespace opfit::cmd {

// Prints what `work` gives for the model, or for each in a bundle. It gets "" or "/NAME", to add to the path. As JSON,
// several results become a list under "models".
void print_for_each_model(const std::string& path, bool is_json,
                          const std::function<std::string(const std::string&)>& work);

}  // namespace opfit::cmd
