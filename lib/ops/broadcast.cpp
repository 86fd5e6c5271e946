#include "ops/broadcast.hpp"

namespace opfit::ops {

BroadcastRows::BroadcastRows(const Shape& a, const Shape& b) {
  const Shape out = broadcast(a, b);
  const Shape wide_a = a.widened(out.rank());
  const Shape wide_b = b.widened(out.rank());
  Start dense{1, 1};
  for (int axis = out.rank() - 1; axis >= 0; --axis) {
    if (out[axis] == 1) continue;
    const Start stride{wide_a[axis] == 1 ? 0 : dense.a, wide_b[axis] == 1 ? 0 : dense.b};
    const bool continues = !outer_.empty() && stride.a == outer_.back().stride.a * outer_.back().size &&
                           stride.b == outer_.back().stride.b * outer_.back().size;
    if (continues)
      outer_.back().size *= out[axis];
    else
      outer_.push_back({static_cast<size_t>(out[axis]), stride});
    dense = {dense.a * wide_a[axis], dense.b * wide_b[axis]};
  }
  if (outer_.empty()) return;
  length_ = outer_.front().size;
  step_ = outer_.front().stride;
  outer_.erase(outer_.begin());
  for (const Axis& axis : outer_) count_ *= axis.size;
}

BroadcastRows::Start BroadcastRows::start(size_t row) const {
  Start first{0, 0};
  for (const Axis& axis : outer_) {
    first.a += row % axis.size * axis.stride.a;
    first.b += row % axis.size * axis.stride.b;
    row /= axis.size;
  }
  return first;
}

}  // namespace opfit::ops
