// Ranges of an axis, as `Ranges` in _arrays/operands.py describes them.
#pragma once
#include "../threads.cuh"

namespace fx {

// Range k has the listed places from start(k) up to stop(k). Any of the arrays may be null.
struct Ranges {
  const i64 *starts, *stops, *order, *targets;

  FX_INLINE i64 start(i64 k) const { return starts ? starts[k] : 0; }
  FX_INLINE i64 stop(i64 k) const { return stops ? stops[k] : k + 1; }
  FX_INLINE i64 place(i64 listed) const { return order ? order[listed] : listed; }
  FX_INLINE i64 target(i64 k) const { return targets ? targets[k] : k; }
};

}  // namespace fx
