// The scan by group, which keeps a state for each label.
#include <optional>

#include "strategies.h"

namespace fx {
namespace {

struct Pass {
  const ScanJob& job;
  const Labels* labels;
  bool prefetch;

  // Takes in the places begin .. end - 1, in the order of the scan.
  void run(i64 begin, i64 end, Columns c, char* states, const char* bases, bool writes,
           Scratch& s) const {
    for (i64 k = begin, height = max(tuning.block / c.count, 1); k < end; k += height) {
      const Entries e = job.places(k, min(height, end - k));
      char* const room = writes ? job.room_for(e, c, s) : nullptr;
      const bool drops =
          job.loops.scan_entries({job.read(e, c, s), room, labels ? slots_of(e, s) : nullptr,
                                  job.scan.slots, e.count, c.count, job.scan.reverse, states, bases,
                                  job.scan.position + k, prefetch && labels, job.options});
      if (room) job.store(e, c, room, s);
      if (room && drops && labels) fill_unlabelled(e, c, s);
      checkpoint(e.count * c.count);
    }
  }

  const char* slots_of(Entries e, Scratch& s) const {
    const Labels::DirectIndex own = labels->direct_index(e.first, e.count, s);
    if (own.count == e.count && own.kind == Kind::int64) return own.index;
    return reinterpret_cast<const char*>(labels->decode(e.first, e.count, s.slots, s).slots.list);
  }

  void fill_unlabelled(Entries e, Columns c, Scratch& s) const {
    labels->decode(e.first, e.count, s.slots, s);
    i64 n = 0;
    for (i64 i = 0; i < e.count; ++i) s.list[n] = i, n += s.slots[i] < 0;
    const i64 item = job.out.type().size;
    microkernels->move.copy(s.states, item, job.fill, 0, n * c.count, item);
    if (n) job.out.write_raw({e.first, n, s.list}, c, s.states, s);
  }
};

}  // namespace

void scan_by_table(const ScanJob& job, const Workers& workers) {
  const Scanner& loops = job.loops;
  const i64 slots = job.scan.slots, size = loops.state_size;
  std::optional<Labels> labels;
  if (job.scan.labels.given) labels.emplace(job.scan.labels, slots, Bounds::drop);
  // One line at a time would pass over the whole result for each. But kept states go by line.
  const bool in_strips =
      job.side_by_side || (labels && job.writes_side_by_side && job.lines > kFewestScanLines);
  const i64 strip = in_strips && !job.scan.states
                        ? clamp(tuning.cached_bytes / size / max(slots, 1),
                                min(job.lines, kNarrowRow), min(job.lines, kFewScanLines))
                        : 1;
  const i64 strips = divide_up(job.lines, strip),
            table = round_up(mul_sat(max(slots, 1), strip * size), 64);
  const i64 affordable =
      min(job.length / kEntriesPerScanSlot / max(slots, 1), job.length / tuning.tile);
  const i64 stripes =
      strips >= kNarrowRow || affordable < 4 ? 1 : min(affordable, kMostScanStripes);
  const Pass pass{job, labels ? &*labels : nullptr, table > tuning.cached_bytes};
  const auto columns = [&](i64 k) { return Columns{k * strip, min(strip, job.lines - k * strip)}; };
  const bool writes = bool(job.out);
  if (stripes == 1) {
    const Buffer<char> states(mul_sat(min(workers.size, strips), table));
    return parallel_for(workers, strips, [&](i64 k, int worker) {
      char* const own = &states[worker * table];
      job.start(own, columns(k)),
          pass.run(0, job.length, columns(k), own, nullptr, writes, workers[worker]),
          job.end(own, columns(k));
    });
  }
  const Buffer<char> starts(mul_sat(stripes + 1, table)),
      sums(loops.adds ? workers.size * table : 0);
  const auto place = [&](i64 stripe) { return share(job.length, stripe, stripes); };
  for (i64 k = 0; k < strips; ++k) {
    const Columns c = columns(k);
    const i64 cells = slots * c.count, reduced = job.scan.states ? stripes : stripes - 1;
    job.start(starts.get(), c);
    for (i64 first = 0, each = kScanStripesAtOnce * workers.size; first < stripes; first += each) {
      const i64 end = min(first + each, stripes), last = min(end, reduced);
      parallel_for(workers, last - first, [&](i64 task, int worker) {
        const i64 stripe = first + task;
        char* const own = &starts[(stripe + 1) * table];
        loops.clear(own, cells);
        pass.run(place(stripe), place(stripe + 1), c, own, nullptr, false, workers[worker]);
      });
      in_standard_mode([&] {
        for (i64 at = (first + 1) * table; at <= last * table; at += table)
          loops.merge(&starts[at], &starts[at - table], &starts[at], cells);
      });
      parallel_for(workers, writes ? end - first : 0, [&](i64 task, int worker) {
        const i64 stripe = first + task;
        char *own = &starts[stripe * table], *bases = nullptr;
        if (loops.adds) bases = own, own = &sums[worker * table], loops.clear(own, cells);
        pass.run(place(stripe), place(stripe + 1), c, own, bases, true, workers[worker]);
      });
    }
    job.end(&starts[reduced * table], c);
  }
}

}  // namespace fx
