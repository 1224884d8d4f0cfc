// The scans whose vectors have a line, or a stretch of one, in each lane.
#include "strategies.h"

namespace fx {
namespace {

// From states to a row for each of their words, and back.
void to_rows(char* rows, const char* states, i64 lanes, i64 size) {
  microkernels->move.transpose(rows, lanes * 8, states, size, lanes, size / 8, 8);
}
void from_rows(char* states, const char* rows, i64 lanes, i64 size) {
  microkernels->move.transpose(states, size, rows, lanes * 8, size / 8, lanes, 8);
}

void scan_strip(const ScanJob& job, Columns c, char* states, Scratch& s) {
  const i64 lanes = round_up(c.count, kScanLanes), size = job.loops.state_size, row = c.count * 8;
  const auto copy = microkernels->move.copy;
  job.loops.clear(s.values, lanes), job.start(s.values, c), to_rows(states, s.values, lanes, size);
  // A wide row that is dense is read and written where it lies.
  const i64 height =
      c.count >= kScanStrip / 4 && job.lines > c.count ? 1 : max(kScanTile / lanes, 1);
  const i64 item = job.source.item();
  for (i64 k = 0; k < job.length; k += height) {
    const Entries e = job.places(k, min(height, job.length - k));
    const auto pad = [&](char* to, const char* from) {
      std::memset(to, 0, e.count * lanes * item);
      copy(to, lanes * item, from, c.count * item, e.count, c.count * item);
    };
    const Block values = lanes > c.count ? job.read(e, c, s, pad) : job.read(e, c, s);
    char *const room = job.room_for(e, c, s), *const results =
                                                  lanes > c.count && room ? s.weights : room;
    job.loops.lanes.scan_tile({values, results, e.count, lanes, job.scan.reverse, states,
                               job.scan.position + k, 0, false, job.options});
    if (results != room) copy(room, row, results, lanes * 8, e.count, row);
    if (room) job.store(e, c, room, s);
    checkpoint(e.count * lanes);
  }
  if (job.scan.states) from_rows(s.values, states, lanes, size), job.end(s.values, c);
}

// Scans a tile of stretches of one line. `states` has one for each, in the order of the scan: those
// to start from, or without `writes` room for what each stretch reduces to.
void scan_stretches(const ScanJob& job, i64 tile, Columns line, char* states, bool writes,
                    Scratch& s) {
  const i64 rows = tuning.scan_stretch, size = job.loops.state_size, k = tile * kScanLanes * rows;
  const bool reverse = job.scan.reverse;
  const MoveMicrokernels& move = microkernels->move;
  const Entries e = job.places(k, kScanLanes * rows);
  char *const in_memory_order = s.stored[0], *const words = s.stored[1];
  char* const first = states + reverse * (kScanLanes - 1) * size;
  if (writes) move.copy(in_memory_order, size, first, reverse ? -size : size, kScanLanes, size);
  else job.loops.clear(in_memory_order, kScanLanes);
  to_rows(words, in_memory_order, kScanLanes, size);
  const Block values =
      job.read(e, line, s, [&, item = job.source.item()](char* to, const char* from) {
        move.transpose(to, kScanLanes * item, from, rows * item, kScanLanes, rows, item);
      });
  job.loops.lanes.scan_tile({values, writes ? s.weights : nullptr, rows, kScanLanes, reverse, words,
                             job.scan.position + k + reverse * (kScanLanes - 1) * rows,
                             reverse ? -rows : rows, writes, job.options});
  if (writes) {
    char* const room = job.room_for(e, line, s);
    move.transpose(room, rows * 8, s.weights, kScanLanes * 8, rows, kScanLanes, 8);
    job.store(e, line, room, s);
  } else {
    from_rows(in_memory_order, words, kScanLanes, size);
    move.copy(first, reverse ? -size : size, in_memory_order, size, kScanLanes, size);
  }
  checkpoint(e.count);
}

}  // namespace

void scan_across_lines(const ScanJob& job, const Workers& workers) {
  const i64 wanted = round_up(divide_up(job.lines, workers.size), kFewScanLines);
  const i64 strip =
      job.side_by_side
          ? min(kScanStrip, wanted)
          : clamp(kScanTile / job.length / kScanLanes, 1, kScanStrip / kScanLanes) * kScanLanes;
  const i64 strips = divide_up(job.lines, strip), each = strip * job.loops.state_size;
  const Buffer<char> states(workers.size * each);
  parallel_shares(workers, strips, [&](i64 begin, i64 end, int worker) {
    for (i64 k = begin; k < end; ++k)
      scan_strip(job, {k * strip, min(strip, job.lines - k * strip)}, &states[worker * each],
                 workers[worker]);
  });
}

void scan_by_stretches(const ScanJob& job, const Workers& workers) {
  const i64 size = job.loops.state_size, places = kScanLanes * tuning.scan_stretch,
            tiles = job.length / places;
  // The tiles of a round are still in cache for its second pass.
  const i64 each = workers.size == 1 ? 1
                                     : clamp(kScanTaskBytes / 8 / kScanTile / job.lines, 1,
                                             divide_up(tiles, workers.size));
  const i64 round = each * workers.size, pitch = (round * kScanLanes + 1) * size;
  const Buffer<char> states(job.lines * pitch);
  const auto state = [&](i64 line, i64 stretch) { return &states[line * pitch + stretch * size]; };
  for (i64 line = 0; line < job.lines; ++line) job.start(state(line, 0), {line, 1});
  for (i64 first = 0; first < tiles; first += round) {
    const i64 n = min(round, tiles - first);
    const auto pass = [&](bool writes) {
      parallel_for(workers, divide_up(n, each), [&](i64 task, int worker) {
        for (i64 t = task * each; t < min(n, (task + 1) * each); ++t) {
          for (i64 line = 0; line < job.lines; ++line)
            scan_stretches(job, first + t, {line, 1}, state(line, t * kScanLanes + !writes), writes,
                           workers[worker]);
        }
      });
    };
    pass(false);
    in_standard_mode([&] {
      for (i64 line = 0; line < job.lines; ++line)
        job.loops.merge(state(line, 1), state(line, 0), state(line, 1), n * kScanLanes);
    });
    if (job.out) pass(true);
    for (i64 line = 0; line < job.lines; ++line)
      std::memcpy(state(line, 0), state(line, n * kScanLanes), size);
  }
  in_standard_mode([&] {
    Scratch& s = workers[0];
    const Entries rest = job.places(tiles * places, job.length - tiles * places);
    for (i64 line = 0; line < job.lines; job.end(state(line, 0), {line, 1}), ++line) {
      if (rest.count == 0) continue;
      char* const room = job.room_for(rest, {line, 1}, s);
      job.loops.scan_entries({job.read(rest, {line, 1}, s), room, nullptr, 1, rest.count, 1,
                              job.scan.reverse, state(line, 0), nullptr,
                              job.scan.position + tiles * places, false, job.options});
      if (room) job.store(rest, {line, 1}, room, s);
    }
  });
}

}  // namespace fx
