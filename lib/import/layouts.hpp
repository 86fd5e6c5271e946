#pragma once

#include "rewrite/pattern.hpp"

namespace opfit::importer {

// What the simplifier needs besides, to bring a channels-first graph to the form that TFLite's own converter writes.
const Patterns& layout_patterns();

}  // namespace opfit::importer
