// Rolling windows: chooses among the strategies in rolling/.
#include "../core/stored.h"
#include "strategies.h"

namespace fx {
namespace {

bool is_padded(const Trimmed& spec) {
  return spec.before > 0 || (spec.count - 1) * spec.step + spec.size > spec.length;
}

// A filter would spend as long on the two ends of such a line as on the rest. It still wins with
// one pass, and with narrow lanes.
bool is_short_padded_line(const Trimmed& spec, i64 results, i64 item) {
  return is_padded(spec) && results == spec.count && spec.length <= kShortPaddedLine &&
         spec.size > kDirectTaps && item >= 4;
}

// Whether vectors along each line would beat a filter, which takes short lines as one long one.
bool outgrows_filters(const Trimmed& spec, i64 item) {
  return spec.size >= (item < 8 ? kNarrowFilterWindow : kFilterWindow) &&
         (is_padded(spec) || spec.count >= kFilterLine);
}

}  // namespace

i64 state_size(const Reduction& what) { return wide_reducer(what).state_size; }

bool roll_at_once(const Array& out, const Array& a, const Windows& windows, const Reduction& what) {
  if (out.size() == 0) return true;
  // Along several axes a filter is tried first, since each axis leaves it less data for the next.
  // Along one axis it has no such advantage.
  return windows.axes == 1
             ? roll_by_reducing(out, a, windows, what) || roll_by_filter(out, a, windows, what)
             : roll_by_filter(out, a, windows, what) || roll_by_reducing(out, a, windows, what);
}

void roll(const Array& out, const Input& in, const WindowSpec& spec, const RollingPass& pass,
          const Reduction& what) {
  if (out.size() == 0) return;
  const Array& a = in.values.array;
  const Trimmed trimmed(spec, a.shape[spec.axis], out.shape[spec.axis]);
  Reduction counted = what;
  counted.how.min_count = pass.min_count;
  // Only the scans take a second array or a mask.
  if (in.weights.array.given || in.mask.given)
    return roll_by_scans(out, in, trimmed, pass, counted);
  const auto by = [&](auto strategy) { return strategy(out, a, trimmed, pass, counted); };
  const bool is_short = is_short_padded_line(trimmed, out.size(), a.type.size);
  // A filter comes first, but for the windows that these two take faster.
  if ((is_short || outgrows_filters(trimmed, a.type.size)) && by(roll_along_lines)) return;
  if (is_short && by(roll_short_lines)) return;
  if (!pass.of_states && !pass.to_states &&
      roll_at_once(out, a, {&spec, 1, Border::none, pass.min_count}, what))
    return;
  if (!by(roll_along_lines) && !by(roll_by_rows) && !by(roll_short_lines))
    roll_by_scans(out, in, trimmed, pass, counted);
}

}  // namespace fx
