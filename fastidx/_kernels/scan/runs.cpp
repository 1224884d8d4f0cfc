// The scan whose vectors run along each line, which is cut into parts of a fixed length.
#include "strategies.h"

namespace fx {
namespace {

// Sets `own` to the state of a part alone. With a `base` to start from, it writes the results too.
void scan_part(const ScanJob& job, Columns line, i64 part, char* own, const char* base,
               Scratch& s) {
  const i64 length = kScanPartBlocks * tuning.block, end = min(job.length, (part + 1) * length);
  job.loops.clear(own, 1);
  for (i64 k = part * length; k < end; k += tuning.block) {
    const Entries e = job.places(k, min(tuning.block, end - k));
    char* const room = base ? job.room_for(e, line, s) : nullptr;
    job.loops.lanes.scan_run({job.read(e, line, s).data, room, e.count, job.scan.reverse, own,
                              base ? base : own, job.options.how});
    if (room) job.store(e, line, room, s);
    checkpoint(e.count);
  }
}

void scan_line(const ScanJob& job, Columns line, i64 parts, Scratch& s) {
  char *const base = s.stored[0], *const own = s.stored[1];
  job.start(base, line);
  for (i64 part = 0; part < parts; ++part)
    scan_part(job, line, part, own, base, s), job.loops.merge(base, base, own, 1);
  job.end(base, line);
}

}  // namespace

void scan_along_lines(const ScanJob& job, const Workers& workers) {
  const i64 parts = divide_up(job.length, kScanPartBlocks * tuning.block),
            size = job.loops.state_size;
  if (parts == 1 || job.lines % workers.size == 0 ||
      job.lines >= kBucketsPerThread * workers.size) {
    return parallel_ranges(workers, job.lines, [&](i64 begin, i64 end, Scratch& s) {
      for (i64 line = begin; line < end; ++line) scan_line(job, {line, 1}, parts, s);
    });
  }
  // Threads share each line, so a first pass finds what each part starts from. The bits are the
  // same.
  const Buffer<char> bases(job.lines * (parts + 1) * size);
  const auto base = [&](i64 line, i64 part) { return &bases[(line * (parts + 1) + part) * size]; };
  const auto pass = [&](bool writes) {
    parallel_ranges(workers, job.lines * parts, [&](i64 begin, i64 end, Scratch& s) {
      for (i64 k = begin; k < end; ++k) {
        const i64 line = k / parts, part = k % parts;
        scan_part(job, {line, 1}, part, s.stored[0], writes ? base(line, part) : nullptr, s);
        if (!writes) std::memcpy(base(line, part + 1), s.stored[0], size);
      }
    });
  };
  pass(false);
  in_standard_mode([&] {
    for (i64 line = 0; line < job.lines; ++line) {
      job.start(base(line, 0), {line, 1});
      job.loops.merge(base(line, 1), base(line, 0), base(line, 1), parts);
      job.end(base(line, parts), {line, 1});
    }
  });
  if (job.out) pass(true);
}

}  // namespace fx
