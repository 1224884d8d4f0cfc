// The forward fill of lines, which needs no pass of its own to find where each part starts from.
#include "strategies.h"

namespace fx {
namespace {

// The last value of the places begin .. end - 1, in the order of the scan; or a gap.
u64 last_value(const ScanJob& job, Columns line, i64 begin, i64 end, Scratch& s) {
  const LaneScanner& loops = job.loops.lanes;
  u64 last = loops.gap;
  for (i64 n; end > begin && last == loops.gap; end -= n, checkpoint(n)) {
    n = min(tuning.block, end - begin);
    const Entries e = job.places(end - n, n);
    last = loops.fill_gaps(s.states, job.read(e, line, s).data, n, job.scan.reverse, last);
  }
  return last;
}

void fill_part(const ScanJob& job, Columns line, i64 begin, i64 end, u64 last, Scratch& s) {
  for (i64 k = begin; k < end; k += tuning.block) {
    const Entries e = job.places(k, min(tuning.block, end - k));
    char* const room = job.room_for(e, line, s);
    last =
        job.loops.lanes.fill_gaps(room, job.read(e, line, s).data, e.count, job.scan.reverse, last);
    job.store(e, line, room, s);
    checkpoint(e.count);
  }
}

}  // namespace

void scan_by_filling(const ScanJob& job, const Workers& workers) {
  const u64 gap = job.loops.lanes.gap;
  const i64 parts =
      divide_up(workers.tasks(mul_sat(job.lines, job.length) / tuning.tile), job.lines);
  const auto place = [&](i64 part) { return share(job.length, part, parts); };
  // What each part starts from. With one part for each line, there is nothing to find.
  std::vector<u64> starts(parts > 1 ? job.lines * parts : 0, gap);
  parallel_for(workers, starts.size(), [&](i64 k, int worker) {
    if (const i64 part = k % parts)
      starts[k] = last_value(job, {k / parts, 1}, place(part - 1), place(part), workers[worker]);
  });
  for (size_t k = 0; k < starts.size(); ++k) {
    if (k % parts && starts[k] == gap) starts[k] = starts[k - 1];
  }
  parallel_ranges(workers, job.lines * parts, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 k = begin; k < end; ++k)
      fill_part(job, {k / parts, 1}, place(k % parts), place(k % parts + 1),
                parts > 1 ? starts[k] : gap, s);
  });
}

}  // namespace fx
