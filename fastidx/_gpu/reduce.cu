// The one kernel behind reductions over axes, segments, plans and sorted scatters.
//
// The values are a matrix of entries by lanes. A thread group reduces one segment of the entries
// for a few neighbouring lanes. So that a long segment does not fall to one group, the entries are
// also cut into tiles of fixed places, and those into larger tiles, a launch for each level; a
// segment is then its own two ends and the tiles that lie within it. The shape of this tree follows
// from the arrays' shapes and the offsets, never from the device or the order of its threads.
#include "sink.cuh"

namespace fx {

constexpr int kLevels = 12;
constexpr int kRun = 64;  // values that are added in a row, to bound the rounding error

struct Segments {
  i64 count, entries;
  const i64* offsets;
  const i64* unique;  // the slot of each, negative to skip it; null if they are the slots in order
  const char* order;  // the entries to take, u32 or, with `long_order`, i64; null for all in order
  i64 long_order;
  // Without offsets, a pair of segments starts every `period` entries from `origin` on; they have
  // `first` and `second` entries, or there is only the first.
  i64 origin, period, first, second;

  FX_INLINE void bounds(i64 k, i64& begin, i64& end) const {
    if (offsets) {
      begin = offsets[k], end = offsets[k + 1];
    } else {
      const bool odd = second && k % 2;
      begin = origin + (second ? k / 2 : k) * period + (odd ? first : 0);
      end = least(begin + (odd ? second : first), entries);
      begin = most(begin, 0);
    }
  }
  // Whether these entries are all in one segment that has a slot.
  FX_INLINE bool joins(i64 begin, i64 end) const {
    if (!offsets) return true;
    const i64 k = count_up_to(offsets, count + 1, begin) - 1;
    return k >= 0 && k < count && offsets[k + 1] >= end && (!unique || unique[k] >= 0);
  }
  FX_INLINE i64 entry(i64 k) const {
    if (!order) return k;
    return long_order ? reinterpret_cast<const i64*>(order)[k]
                      : reinterpret_cast<const u32*>(order)[k];
  }
};

struct Level {
  char* partials;  // a row of lanes for each tile
  i64 shift;       // a tile has 2^shift entries, but for the last
};

struct Tree {
  i64 ready;  // the levels that earlier launches have filled
  i64 tiles;  // how many this launch fills in the next level; 0 if it finishes the segments
  Level levels[kLevels];
};

// A thread group is 2^along_entries threads for each of 2^along_lanes lanes, the lanes innermost.
struct ThreadGroups {
  i64 along_lanes, along_entries;
  i64 tasks_inside;  // neighbouring groups have neighbouring segments, rather than lanes
  Axis inner;        // as long as the number of those segments, or sets of lanes
};

// A sum of many values, as a sum of sums of runs.
template <class State, bool Associative> struct Cascade {
  State run = State::identity(), runs = State::identity(), total = State::identity();

  FX_INLINE void end_run(u32 number) {
    if constexpr (!Associative) {
      runs.merge(run), run = State::identity();
      if (number % kRun == 0) total.merge(runs), runs = State::identity();
    }
  }
  FX_INLINE State all() {
    if constexpr (!Associative) run.merge(runs), run.merge(total);
    return run;
  }
};

// Each load takes N neighbouring values: those of N lanes if `Across`, or else N entries of one.
// `step` leads from one to the next, and `lanes` counts whole loads. To is the type of `out`.
//
// With `ByWarp` a thread group is a warp, the lanes are one axis that lies `Across`, and there is
// no mask. The work is segments, whose error bound needs no cascade.
template <class R, class F, class To, int N, bool Across, bool ByWarp>
FX_KERNEL reduce(FX_FIXED Axes lanes, FX_FIXED Axes entries, FX_FIXED Axes slots,
                 FX_FIXED Offsets step, FX_FIXED Segments segments, FX_FIXED Tree tree,
                 FX_FIXED ThreadGroups groups, FX_FIXED Source source, FX_FIXED Sink sink) {
  using State = Partial<typename R::Op>;
  using A = typename R::A;
  constexpr int kWidth = Across ? N : 1, kDepth = N / kWidth, U = F::in_flight;
  const int width = 1 << groups.along_lanes, depth = 1 << groups.along_entries;
  const int threads = ByWarp ? kWarp : width * depth, row = threadIdx.x / width % depth;

  i64 outer = thread_number() >> (groups.along_lanes + groups.along_entries);
  Offsets inner{};
  groups.inner.consume(outer, inner);
  const i64 task = groups.tasks_inside ? inner[Operand::cell] : outer;
  const i64 lane_set = groups.tasks_inside ? outer : inner[Operand::cell];
  const i64 own = lane_set * width + threadIdx.x % width;

  // The threads of a warp that lie beyond the lanes help to find its rows.
  bool active = (ByWarp ? lane_set * width : own) < lanes.size &&
                task < (tree.tiles ? tree.tiles : segments.count);
  i64 begin = 0, end = 0, slot = task;
  if (active && tree.tiles) {
    const i64 shift = tree.levels[tree.ready].shift;
    begin = task << shift, end = least((task + 1) << shift, segments.entries);
    active = segments.joins(begin, end);
  } else if (active) {
    if (segments.unique) slot = segments.unique[task];
    segments.bounds(task, begin, end);
    active = slot >= 0;
  }
  const Offsets lane_at = lanes.locate(own < lanes.size ? own : 0);
  Cascade<State, R::Op::associative || ByWarp> sums[kWidth];
  const auto running = [&](int i) -> State& { return sums[i].run; };
  u32 batches = 0;

  const auto take_values = [&](i64 from, i64 to) {
    for (i64 first = from + row * kDepth; first < to; first += kBatch * depth * kDepth) {
      FX_ROLLED for (int done = 0; done < kBatch; done += U) {
        // An empty pack repeats the place of the first. Without that pack in its batch it would be
        // loaded whole, even where the first is a partial one at the end of its array.
        if (done && first + done * depth * kDepth >= to) break;
        Offsets at[U];
        i64 entry[U], numbers[U];
        int count[U];
        FX_UNROLL for (int u = 0; u < U; ++u) {
          const i64 k = first + (done + u) * depth * kDepth;
          count[u] = k >= to ? 0 : Across ? N : int(least(N, to - k));
          numbers[u] = entry[u] = segments.entry(count[u] ? k : first);
          at[u] = lane_at;
        }
        entries.locate(numbers, at);
        const Batch<F, N, U> batch(source, at, count, step);
        FX_UNROLL for (int u = 0; u < U; ++u)
          batch.template give_pack<A, Across>(running, u, entry[u]);
      }
      constexpr u32 kBatches = kRun / (kBatch * kDepth);
      if (++batches % kBatches == 0) {
        FX_UNROLL for (auto& sum : sums)
          sum.end_run(batches / kBatches);
      }
    }
  };
  // Each thread finds one of 32 rows, so the loads that lead to them are waited for only once.
  const auto take_rows = [&](i64 from, i64 to) {
    constexpr int kRows = U > 1 ? 2 : 1;  // in flight; more would cost a block its registers
    for (i64 first = from; first < to; first += kWarp) {
      const int count = int(least(to - first, kWarp));
      const i64 entry = segments.entry(first + (lane() < count ? lane() : 0));
      const Offsets at = entries.locate(entry);
      u32 kept = lane() < count;
      // As offsets, since a pointer that has been shuffled is no longer known to be global.
      const Data &x = source.values, &w = source.weights;
      const i64 values =
          x.find<F::sparse>(at[Operand::values], at[Operand::value_rows], kept) - x.data;
      const i64 weights =
          F::weighted
              ? w.find<F::sparse>(at[Operand::weights], at[Operand::weight_rows], kept) - w.data
              : 0;
      kept = __ballot_sync(kWholeWarp, kept);
      FX_ROLLED for (int done = 0; done < count; done += kRows * depth) {
        const char *of_values[kRows], *of_weights[kRows];
        bool present[kRows];
        i64 position[kRows];
        FX_UNROLL for (int u = 0; u < kRows; ++u) {
          const int k = done + u * depth + row, finder = k < count ? k : 0;
          present[u] = k < count && kept >> finder & 1;
          of_values[u] = x.data + shuffle(values, finder) + lane_at[Operand::values];
          of_weights[u] =
              w.data + (F::weighted ? shuffle(weights, finder) + lane_at[Operand::weights] : 0);
          position[u] = R::Op::positional ? shuffle(entry, finder) : 0;
        }
        const Batch<F, N, kRows> batch(source, of_values, of_weights, present, step);
        FX_UNROLL for (int u = 0; u < kRows; ++u) {
          if (present[u]) batch.template give_pack<A, Across>(running, u, position[u]);
        }
      }
    }
  };
  const auto take_tiles = [&](const Level& level, i64 from, i64 to) {
    const State* const partials = reinterpret_cast<const State*>(level.partials);
    const i64 last = (to + (i64(1) << level.shift) - 1) >> level.shift;
    for (i64 tile = (from >> level.shift) + row; from < to && tile < last; tile += depth) {
      FX_UNROLL for (int i = 0; i < kWidth; ++i) {
        sums[i].run.merge(partials[(tile * lanes.size + own) * kWidth + i]);
      }
    }
  };

  // Level -1 is the values. At each level, take the two ends of the range that the tiles of the
  // next level do not cover, and go on with what lies between.
  for (int level = -1; active && begin < end; ++level) {
    i64 low = end, high = end;
    if (level + 1 < tree.ready) {
      const i64 spare = (i64(1) << tree.levels[level + 1].shift) - 1;
      low = (begin + spare) & ~spare, high = end == segments.entries ? end : end & ~spare;
      if (low >= high) low = high = end;
    }
    FX_ROLLED for (int side = 0; side < 2; ++side) {
      const i64 from = side ? high : begin, to = side ? end : low;
      if (level >= 0) take_tiles(tree.levels[level], from, own < lanes.size ? to : from);
      else if constexpr (ByWarp) take_rows(from, to);
      else take_values(from, to);
    }
    begin = low, end = high;
  }

  const Offsets out_at = slots.locate(active && !tree.tiles ? slot : 0, lane_at);
  FX_UNROLL for (int i = 0; i < kWidth; ++i) {
    State state = sums[i].all();
    for (int gap = width; gap < threads && gap < kWarp; gap *= 2) {
      state.merge(shuffle(state, lane() ^ gap));
    }
    if (threads > kWarp) {
      if (lane() < width) shared<State>()[threadIdx.x] = state;
      __syncthreads();
      for (int k = kWarp; row == 0 && k < threads; k += kWarp) {
        state.merge(shared<State>()[threadIdx.x + k]);
      }
      __syncthreads();
    }
    if (!active || row != 0 || own >= lanes.size) continue;
    if (tree.tiles) {
      State* const partials = reinterpret_cast<State*>(tree.levels[tree.ready].partials);
      partials[(task * lanes.size + own) * kWidth + i] = state;
    } else {
      sink.store<To, A>(out_at[Operand::out] + i * step[Operand::out], state);
    }
  }
}

}  // namespace fx
