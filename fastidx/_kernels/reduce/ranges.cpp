// Reductions over ranges that may overlap.
#include <cstring>

#include "../core/arrange.h"
#include "../core/chunks.h"
#include "../core/labels.h"
#include "../core/stored.h"
#include "../scan/scanners.h"

namespace fx {
namespace {

struct Job {
  const Ranges& ranges;
  const Loops loops;
  const Source source;
  const Operand out;
  FinishOptions how;
  const char* fill;
  i64 entries, slots, lanes;  // the first two per batch
  i64 item() const { return size_of(loops.accumulator); }
};

Source source_for(const Input& in, const Matrix& values, const Reduction& what) {
  const Reducer& wide = wide_reducer(what);
  return Source(in, values, wide.input, what, wide.paired);
}

// One thread's buffers, for the largest of the chunks. Only the pages that it uses take memory.
struct Room {
  Buffer<char> values, suffixes, results;
  Buffer<i64> stops;
  Buffer<u8> lacking;
};

// The chunk's values, as dense rows of `lanes`. Any mask follows them in the `room`.
Block stage(const Job& job, Entries e, Columns c, i64 lanes, char* room, Scratch& s) {
  if (const char* own =
          job.source.direct() && c.count == lanes ? job.source.values().in_place(e, c) : nullptr)
    return {own, 0};
  const i64 item = job.item(), gap = job.source.has_mask() * (e.count + 1) * lanes * item;
  for (i64 at = 0, height = kTile / 4 / lanes; at < e.count; at += height) {
    const i64 n = min(height, e.count - at), row = c.count * item;
    const auto put = [&](char* to, const char* from) {
      if (c.count < lanes) std::memset(to, 0, n * lanes * item);
      microkernels->move.copy(to, lanes * item, from, row, n, row);
    };
    const Block read = job.source.read(e.slice(at, n), c, s);
    put(room + at * lanes * item, read.data);
    if (gap) put(room + gap + at * lanes * item, read.data + read.mask_gap);
    checkpoint(n * c.count);
  }
  return {room, gap};
}

void store(const Job& job, const Chunk& chunk, i64 slot, Columns c, i64 lanes, const Room& room,
           Scratch& s) {
  const Ranges& ranges = job.ranges;
  const i64 size = size_of(job.loops.result), item = job.out.type().size;
  for (i64 at = 0, height = kTile / 4 / lanes; at < chunk.count; at += height) {
    const i64 n = min(height, chunk.count - at), first = chunk.first + at;
    checkpoint(n * c.count);
    char* results = &room.results[at * lanes * size];
    const u8* const lacking = &room.lacking[at * lanes];
    for (i64 i = 0; job.loops.seeks && ranges.origin != Ranges::Origin::axis && i < n; ++i) {
      reinterpret_cast<i64*>(results)[i] -= ranges.origin == Ranges::Origin::start
                                                ? ranges.starts[first + i]
                                                : first + i - ranges.before;
    }
    if (c.count < lanes)
      microkernels->move.copy(s.values, c.count * size, results, lanes * size, n, c.count * size),
          results = s.values;
    const Entries slots = slots_of(ranges, slot, first, n);
    if (!microkernels->index.count_nonzero(lacking, n * lanes)) {
      job.out.write(slots, c, results, job.loops.result, s);
      continue;
    }
    char* const encoded =
        const_cast<char*>(job.out.encode(results, job.loops.result, n * c.count, s.states));
    for (i64 k = 0, count = microkernels->index.nonzero(s.picks, lacking, n * lanes); k < count;
         ++k) {
      const i64 row = lanes == 1 ? s.picks[k] : s.picks[k] / kRollLanes,
                j = s.picks[k] - row * lanes;
      if (j < c.count) std::memcpy(encoded + (row * c.count + j) * item, job.fill, item);
    }
    job.out.write_raw(slots, c, encoded, s);
  }
}

void reduce_chunk(const Job& job, const Chunk& chunk, i64 batch, Columns c, const Room& room,
                  Scratch& s) {
  const Ranges& ranges = job.ranges;
  const i64 lanes = c.count == 1 ? 1 : job.lanes;
  in_pieces(ranges.stops ? 0 : chunk.count, [&](i64 begin, i64 end) {
    microkernels->index.ramp(&room.stops[begin], end - begin, chunk.first + begin + 1, 1);
  });
  const Block values =
      stage(job, chunk.entries(ranges, batch * job.entries), c, lanes, room.values.get(), s);
  (lanes == 1 ? job.loops.reduce_ranges : job.loops.lanes.reduce_ranges)(
      {values, chunk.low, ranges.starts + chunk.first,
       ranges.stops ? ranges.stops + chunk.first : room.stops.get(), chunk.count, chunk.longest,
       room.suffixes.get(), room.results.get(), room.lacking.get(), job.how});
  store(job, chunk, batch * job.slots, c, lanes, room, s);
  checkpoint((chunk.high - chunk.low) * c.count);
}

}  // namespace

void reduce_ranges(const Array& out, const Shape& shape, int axis, const Ranges& ranges,
                   const Input& in, const char* op, const Reduction& what, i64 min_count) {
  if (out.size() == 0) return;
  const Loops loops = loops_for(op, what);
  Matrix values(shape), slots(out);
  // Vectors run across the lines, wherever those lie, if there are enough.
  const bool across = loops.lanes.reduce_ranges && out.size() / out.shape[axis] >= kRollLanes / 2;
  const i64 batches = arrange_along(values, axis, {in, shape.ndim}, across ? 0 : kTile),
            width = values.columns.size(shape);
  slots.entries.push(values.entries), slots.columns.push(values.columns);
  const auto job = std::unique_ptr<Job>(new Job{ranges,
                                                loops,
                                                source_for(in, values, what),
                                                {out, slots},
                                                what.how,
                                                what.fill.data,
                                                shape.shape[axis],
                                                out.shape[axis],
                                                across && width > 1 ? kRollLanes : 1});
  job->how.min_count = double(min_count);
  const i64 lanes = job->lanes, strips = divide_up(width, lanes);
  const std::vector<Chunk> chunks =
      chunks_of(ranges, max(tuning.order_tile / (ranges.order ? 16 : 4), 1));
  i64 span = 0, most = 0, suffixes = 0, covered = 0;
  for (const Chunk& chunk : chunks) {
    span = max(span, chunk.high - chunk.low), most = max(most, chunk.count);
    suffixes =
        max(suffixes, min(chunk.longest, ranges.starts[chunk.first + chunk.count - 1] - chunk.low));
    covered = min(covered + chunk.high - chunk.low + chunk.count, i64(1) << 61);
  }
  const ScratchPool pool(workers_for(mul_sat(covered, batches * width * 32)));
  std::vector<Room> rooms;
  while (int(rooms.size()) < pool.size()) {
    rooms.push_back({Buffer<char>(mul_sat(span + 1, lanes * job->item() * (1 + in.mask.given))),
                     Buffer<char>((suffixes + 1) * lanes * loops.state_size),
                     Buffer<char>(most * lanes * size_of(loops.result)), Buffer<i64>(most),
                     Buffer<u8>(most * lanes + 64)});
  }
  const i64 count = chunks.size();
  parallel_shares(pool, batches * count * strips, [&](i64 begin, i64 end, int worker) {
    for (i64 at = begin; at < end; ++at) {
      const i64 first = at % strips * lanes;
      reduce_chunk(*job, chunks[at / strips % count], at / strips / count,
                   {first, min(lanes, width - first)}, rooms[worker], pool[worker]);
    }
  });
}

}  // namespace fx
