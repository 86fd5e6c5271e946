#pragma once

#include "ir/model.hpp"
#include "report/json_value.hpp"

namespace opfit {

// The facts that `inspect` shows, under the keys of its JSON.
Json options_json(const Node& node);

// Those that are not off or zero, as in "padding SAME, stride_w 2".
std::string options_text(const Node& node);

Json inventory_of(const Model& model);

}  // namespace opfit
