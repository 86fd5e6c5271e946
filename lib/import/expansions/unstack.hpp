#pragma once

#include "import/math.hpp"

namespace opfit::importer {

// The `count` slices along an axis, which goes.
inline Values unstack(const Value& x, int64_t axis, size_t count) {
  return make_all(Op::UNPACK, {x}, {{opt::num, count}, {opt::axis, x.axis(axis)}}, std::vector<Result>(count));
}

}  // namespace opfit::importer
