// Rolling windows with vectors along each line, for the ops that merge cheaply. The values and the
// results are each one steady stream, and nothing is transposed.
#include "../core/stored.h"
#include "../core/threads.h"
#include "strategies.h"

namespace fx {
namespace {

// Whether neighbouring places along the axis are nearer in memory than neighbouring lines.
bool is_innermost(const Array& a, int axis) {
  for (int d = 0; d < a.ndim; ++d) {
    if (a.shape[d] > 1 && std::abs(a.strides[d]) < std::abs(a.strides[axis])) return false;
  }
  return true;
}

}  // namespace

bool roll_along_lines(const Array& out, const Array& a, const Trimmed& spec,
                      const RollingPass& pass, const Reduction& what) {
  const Reducer& r = wide_reducer(what);
  if (!r.roll_line || pass.of_states || pass.to_states || spec.step != 1 ||
      spec.size < kLineLanes || spec.size > tuning.line_window_size)
    return false;
  // The windows of a line: those that reach into the pad before it, the whole ones, and the rest.
  const i64 head = spec.before, whole = min(spec.count - head, spec.length - spec.size + 1),
            tail = spec.count - head - whole, lines = out.size() / spec.count;
  if (head > spec.size || tail > spec.size || whole < max(kLineLanes, head + tail) ||
      (lines > 1 && (!is_innermost(a, spec.axis) || !is_innermost(out, spec.axis))) ||
      (lines >= kRollLanes && whole < kShortestRolledLine))
    return false;
  const Operand from = by_line(a, spec.axis), to = by_line(out, spec.axis);
  const i64 longest = clamp(tuning.line_windows * divide_up(spec.size, kLineOverlap),
                            2 * kLineLanes, kTile - spec.size - 2 * kLineLanes);
  const i64 pieces = divide_up(whole, longest);
  const auto start = [&](i64 k) {
    return k == pieces ? whole : share(whole / kLineLanes, k, pieces) * kLineLanes;
  };
  const ScratchPool pool(workers_for(mul_sat(out.size(), 16)));
  parallel_ranges(pool, lines * pieces, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 task = begin; task < end; ++task) {
      const Entries line{task / pieces, 1};
      const i64 piece = task % pieces, first = start(piece), count = start(piece + 1) - first;
      const i64 before = piece == 0 ? head : 0, after = piece == pieces - 1 ? tail : 0;
      const Columns results{head + first - before, before + count + after};
      char* const own = to.reads_as(r.result) ? to.in_place(line, results) : nullptr;
      r.roll_line({from.read(line, {first, count + spec.size - 1}, r.accumulator, s.values, s,
                             what.cast_to),
                   own ? own : s.states, spec.size, before, count, after, what.how, s.held});
      for (i64 at = 0; !own && at < results.count; at += kTile) {
        to.write(line, {results.first + at, min(kTile, results.count - at)}, s.states + 8 * at,
                 r.result, s);
      }
      checkpoint(results.count);
    }
  });
  return true;
}

}  // namespace fx
