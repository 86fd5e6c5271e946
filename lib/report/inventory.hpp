#pragma once

#include "ir/model.hpp"
#include "report/json_value.hpp"

namespace opfit {

// The facts that `inspect` shows, under the keys of its JSON.
Json inventory_of(const Model& model);

}  // namespace opfit
