// Order statistics of ranges that may overlap.
#include <optional>

#include "../core/arrange.h"
#include "../core/chunks.h"
#include "../core/threads.h"
#include "counter.h"
#include "ranked.h"

namespace fx {
namespace {

class ChunkWorker {
 public:
  explicit ChunkWorker(const Results& results)
      : results_(results),
        window_(results),
        modes_(results.how.statistic == Statistic::mode),
        picked_(results, max(kPicks / results.how.quantiles, 1)) {}

  void run(const Ranges& ranges, const Chunk& chunk, i64 entry, i64 slot, Columns column,
           Scratch& s) {
    const i64 n = chunk.high - chunk.low;
    if (n >= room_) room_ = n + 1, keys_ = Buffer<char>(room_ * 8), flags_ = Buffer<u8>(room_);
    const bool any =
        results_.keys.read(chunk.entries(ranges, entry), column, keys_.get(), flags_.get(), s);
    const u8* const flags = any ? flags_.get() : nullptr;
    if (results_.how.statistic == Statistic::rank) {
      counter_.load(results_.keys.loops, keys_.get(), flags, n);
      return slide(ranges, chunk, slot, column, counter_, s,
                   [&](i64 k) { counter_.pick(ranges.own(k) - chunk.low, picked_); });
    }
    if (results_.wants_runs()) {
      modes_.load(results_.keys.loops, keys_.get(), flags, n);
      return slide(ranges, chunk, slot, column, modes_, s, [&](i64) { modes_.pick(picked_); });
    }
    window_.load(keys_.get(), flags, n);
    RankedWindow::Mover<false> window(window_);
    slide(ranges, chunk, slot, column, window, s, [&](i64) { window.pick(picked_); });
  }

 private:
  template <class Window, class Pick>
  FX_INLINE void slide(const Ranges& ranges, const Chunk& chunk, i64 slot, Columns column,
                       Window& window, Scratch& s, Pick pick) {
    i64 low = 0, high = 0;
    for (i64 first = chunk.first, end = first + chunk.count; first < end;
         first += picked_.capacity()) {
      const i64 count = min(picked_.capacity(), end - first);
      for (i64 k = first; k < first + count; ++k) {
        for (const i64 stop = ranges.stop(k) - chunk.low; high < stop; checkpoint_at(high))
          window.add(high++);
        for (const i64 start = ranges.starts[k] - chunk.low; low < start; checkpoint_at(low))
          window.remove(low++);
        pick(k);
      }
      picked_.write(slots_of(ranges, slot, first, count), column, s);
    }
  }

  const Results& results_;
  RankedWindow window_;
  RankCounter counter_;
  ModeCounter modes_;
  Picked picked_;
  i64 room_ = 0;
  Buffer<char> keys_;
  Buffer<u8> flags_;
};

// Returns false if the ranges overlap too little to repay ranking their values.
__attribute__((noinline)) bool order_chunks(const Array& out, const Shape& shape, int axis,
                                            const Ranges& ranges, const Input& in,
                                            const OrderSpec& how) {
  const std::vector<Chunk> chunks = chunks_of(ranges, tuning.order_tile / 2);
  double taken = 0, covered = 0;
  i64 longest = 0;
  for (const Chunk& chunk : chunks)
    taken += double(chunk.total), covered += double(chunk.high - chunk.low),
        longest = max(longest, chunk.longest);
  if (taken <= kRankedOverlap * covered && how.statistic != Statistic::rank) return false;

  Matrix matrix(shape);
  const i64 batches = arrange_along(matrix, axis, {in, shape.ndim}, kTile),
            width = matrix.columns.size(shape);
  const Keys keys(in, matrix, how, false);
  Results results(out, matrix, keys, how);
  results.tabulate(min(longest, out.size()));
  const i64 count = chunks.size(), all = batches * count * width;
  const ScratchPool pool(workers_for(mul_sat(i64(covered), batches * width * 64)));
  std::vector<std::optional<ChunkWorker>> workers(pool.size());
  parallel_shares(pool, all, [&](i64 begin, i64 end, int k) {
    if (!workers[k]) workers[k].emplace(results);
    for (i64 at = begin; at < end; ++at) {
      const i64 batch = at / width / count;
      workers[k]->run(ranges, chunks[at / width % count], batch * shape.shape[axis],
                      batch * out.shape[axis + 1], {at % width, 1}, pool[k]);
    }
  });
  return true;
}

}  // namespace

void order_ranges(const Array& out, const Shape& shape, int axis, const Ranges& ranges,
                  const Input& in, const OrderSpec& how) {
  if (out.size() == 0 || order_chunks(out, shape, axis, ranges, in, how)) return;
  order_slices(out, u64(1) << axis, shape, u64(1) << axis, &ranges, in, how);
}

}  // namespace fx
