#pragma once

#include "rewrite/pass.hpp"

namespace opfit::importer {

// A model that was made channels first can have very short rows once it is channels last, which leave a vector unit
// idle. This replaces the two forms that cost most. The simplifier would undo the first, so it comes last.
void lengthen_rows(PassContext& context);

}  // namespace opfit::importer
