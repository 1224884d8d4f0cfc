// Ranges of an axis, as `Ranges` in _model/operands.py describes them.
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

// Finds the states of a few ranges whose starts and stops do not decrease, and puts them `Pitch`
// apart. Those that overlap share a core, as rolling windows do, so only that is long.
// `take(op, start, stop)` gives `op` places that come after any that it has.
template <int Pitch, class Op, class Start, class Stop, class Take>
FX_INLINE void reduce_neighbours(Op* states, int count, Start start, Stop stop, Take take) {
  for (int first = 0, after = 1; first < count; first = after++) {
    auto next = stop(first), end = next;
    while (after < count && start(after) < next) ++after;
    Op op = Op::identity();
    FX_ROLLED for (int k = after - 1; k >= first; --k) {
      Op head = Op::identity();
      take(head, start(k), end), end = start(k);
      op.merge(head), states[k * Pitch] = op;
    }
    Op tail = Op::identity();
    FX_ROLLED for (int k = first; k < after; ++k) {
      take(tail, next, stop(k)), next = stop(k);
      states[k * Pitch].merge(tail);
    }
  }
}

}  // namespace fx
