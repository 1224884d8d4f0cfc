// Rolling windows: chooses among the strategies in rolling/.
#include "core/stored.h"
#include "rolling/strategies.h"

namespace fx {

i64 state_size(const Reduction& what) { return wide_reducer(what).state_size; }

bool roll_at_once(const Array& out, const Array& a, const Windows& windows, const Reduction& what) {
  if (out.size() == 0) return true;
  // Along several axes a filter is tried first, since each axis leaves it less data for the next.
  // Along one axis it has no such advantage.
  return windows.axes == 1
             ? roll_by_reducing(out, a, windows, what) || roll_by_filter(out, a, windows, what)
             : roll_by_filter(out, a, windows, what) || roll_by_reducing(out, a, windows, what);
}

void roll(const Array& out, const Array& a, const WindowSpec& spec, const RollingPass& pass,
          const Reduction& what) {
  if (out.size() == 0) return;
  if (!pass.of_states && !pass.to_states &&
      roll_at_once(out, a, {&spec, 1, Border::none, pass.min_count}, what))
    return;
  roll_by_scans(out, a, {spec, a.shape[spec.axis], out.shape[spec.axis]}, pass, what);
}

}  // namespace fx
