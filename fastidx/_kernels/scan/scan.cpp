// Scans: chooses among the strategies in scan/.
#include <stdexcept>

#include "strategies.h"

namespace fx {

i64 scan_state_size(const char* op, const Reduction& what) {
  return loops_for(op, what).state_size;
}

void ScanJob::store(Entries e, Columns c, char* results, Scratch& s) const {
  i64* const positions = reinterpret_cast<i64*>(results);
  for (i64 i = 0; mirrors() && i < e.count * c.count; ++i)
    positions[i] = positions[i] < 0 ? -1 : scan.length - 1 - positions[i];
  if (results != target(e, c)) out.write(e, c, results, loops.result, s);
}

void scan(const Array& out, const Input& in, const Scan& scan, const Reduction& what) {
  const Array& a = in.values.array;
  const i64 length = a.shape[scan.axis];
  Axes others;
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (axis != scan.axis && a.shape[axis] != 1) others.push(axis);
  }
  const i64 lines = others.size(a);
  const auto distance = [&](int axis) {
    return std::abs(a.strides[axis] ? a.strides[axis] : out.given ? out.strides[axis] : 0);
  };
  if (!scan.states) others.sort(distance);
  Matrix matrix(a);
  matrix.entries.push(scan.axis), matrix.columns.push(others);
  FinishOptions how = what.how;
  how.min_count = double(scan.min_count);
  const Loops loops = loops_for(scan.op, what);
  const bool side_by_side =
      others.count && distance(others.at[others.count - 1]) < distance(scan.axis);
  const ScanJob job{scan,
                    loops,
                    {in, matrix, loops.accumulator, what, loops.paired},
                    {out, matrix},
                    {how, scan.decay},
                    what.fill.data,
                    length,
                    lines,
                    side_by_side,
                    out.given && std::abs(out.strides[scan.axis]) > out.type.size};
  if (!job.loops.scan_entries) throw std::logic_error("fastidx has no scan for this op");
  if (scan.states && scan.position == 0) job.loops.clear(scan.states, lines * scan.slots);
  if (length == 0 || lines == 0) return;
  const ScratchPool pool(workers_for(mul_sat(mul_sat(length, lines), 16 + job.loops.state_size)));
  const bool few = lines < (job.side_by_side ? kScanLanes : kFewScanLines);
  const bool along =
      !job.side_by_side && !in.mask.given && length >= tuning.scan_stretch &&
      (lines == 1 || !out.given || std::abs(out.strides[scan.axis]) == out.type.size);
  if (scan.labels.given || !job.loops.lanes.scan_tile) scan_by_table(job, pool);
  else if (along && job.loops.lanes.fill_gaps && !scan.states) scan_by_filling(job, pool);
  else if (along && job.loops.lanes.scan_run) scan_along_lines(job, pool);
  else if (lines < kFewestScanLines || (few && length >= 4 * kScanLanes * tuning.scan_stretch))
    scan_by_stretches(job, pool);
  else scan_across_lines(job, pool);
}

}  // namespace fx
