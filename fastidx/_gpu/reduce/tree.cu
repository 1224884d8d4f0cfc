// Reductions over axes, and of the regular segments that rolling windows are made of.
//
// The values are a matrix of entries by lanes. A thread group reduces one segment of the entries
// for a few neighbouring lanes. So that a long segment does not fall to one group, the entries are
// also cut into tiles of fixed places, and those into larger tiles, a launch for each level; a
// segment is then its own two ends and the tiles that lie within it. The shape of this tree follows
// from the arrays' shapes, never from their addresses, the device or the order of its threads.
#include "packs.cuh"

namespace fx {

constexpr int kLevels = 12;
constexpr int kRun = 64;  // values that are added in a row, to bound the rounding error

// A pair of segments starts every `period` entries from `origin` on. They have `first` and `second`
// entries, or there is only the first.
struct Periods {
  i64 count, entries;
  i64 origin, period, first, second;

  FX_INLINE void bounds(i64 k, i64& begin, i64& end) const {
    const bool odd = second && k % 2;
    begin = origin + (second ? k / 2 : k) * period + (odd ? first : 0);
    end = least(begin + (odd ? second : first), entries);
    begin = most(begin, 0);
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

// `lanes` counts whole packs. To is the type of `out`.
template <class R, class F, class To, int N, bool Across>
FX_KERNEL reduce(FX_FIXED Axes lanes, FX_FIXED Axes entries, FX_FIXED Packs packs, i64 slot_stride,
                 FX_FIXED Periods segments, FX_FIXED Tree tree, FX_FIXED ThreadGroups groups,
                 FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using State = Partial<Op>;
  using A = typename R::A;
  constexpr int kWidth = Across ? N : 1, kDepth = N / kWidth, U = F::in_flight;
  using Loaded = Batch<F, N, U>;
  // Bytes side by side are added up in 32 bits, so that a thread has registers for 16 lanes.
  constexpr bool kOfBytes = Across && !F::sparse && Loaded::template adds_bytes<A, Op>;
  const int width = 1 << groups.along_lanes, depth = 1 << groups.along_entries;
  const int threads = width * depth, row = threadIdx.x / width % depth;

  i64 outer = thread_number() >> (groups.along_lanes + groups.along_entries);
  Offsets inner{};
  groups.inner.consume(outer, inner);
  const i64 task = groups.tasks_inside ? inner[Operand::cell] : outer;
  const i64 lane_set = groups.tasks_inside ? outer : inner[Operand::cell];
  const i64 own = lane_set * width + threadIdx.x % width;

  const bool active = own < lanes.size && task < (tree.tiles ? tree.tiles : segments.count);
  i64 begin = 0, end = 0;
  if (active && tree.tiles) {
    const i64 shift = tree.levels[tree.ready].shift;
    begin = task << shift, end = least((task + 1) << shift, segments.entries);
  } else if (active) {
    segments.bounds(task, begin, end);
  }
  // Calls `take(from, to)` for the two ends of a range that the tiles of this level do not cover,
  // and leaves what lies between.
  const auto peel = [&](int level, i64& first, i64& last, auto take) {
    i64 low = last, high = last;
    if (level < tree.ready) {
      const i64 spare = (i64(1) << tree.levels[level].shift) - 1;
      low = (first + spare) & ~spare, high = last == segments.entries ? last : last & ~spare;
      if (low >= high) low = high = last;
    }
    FX_ROLLED for (int side = 0; side < 2; ++side) take(side ? high : first, side ? last : low);
    first = low, last = high;
  };

  Offsets lane_at = lanes.locate(active ? own : 0);
  const int repeated = packs.fit<N, Across>(lane_at);
  Cascade<State, Op::associative> sums[kWidth];
  const auto running = [&](int i) -> State& { return sums[i].run; };
  i32 byte_sums[kWidth] = {};
  u32 batches = 0, packs_taken = 0;
  peel(0, begin, end, [&](i64 from, i64 to) {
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
          numbers[u] = entry[u] = count[u] ? k : first;
          at[u] = lane_at;
        }
        entries.locate(numbers, at);
        const Loaded batch(source, at, count, packs.step);
        FX_UNROLL for (int u = 0; u < U; ++u) {
          if constexpr (!kOfBytes) {
            batch.template give_pack<A, Across>(running, u, entry[u]);
          } else if (count[u]) {
            const auto words = bit_cast<Words<4>>(batch.values[u].bits);
            FX_UNROLL for (int i = 0; i < N; ++i) {
              byte_sums[i] =
                  add_bytes<typename Loaded::Byte>(words.at[i / 4], 1 << i % 4 * 8, byte_sums[i]);
            }
            ++packs_taken;
          }
        }
      }
      constexpr u32 kBatches = kRun / (kBatch * kDepth);
      if (!kOfBytes && ++batches % kBatches == 0) {
        FX_UNROLL for (auto& sum : sums)
          sum.end_run(batches / kBatches);
      }
    }
  });

  FX_UNROLL for (int i = 0; i < kWidth; ++i) {
    State state = sums[i].all();
    if constexpr (kOfBytes) state = {Op::of_total(A(byte_sums[i]), packs_taken), packs_taken > 0};
    i64 first = begin, last = end;
    FX_ROLLED for (int level = 0; first < last; ++level) {
      const i64 shift = tree.levels[level].shift;
      const State* const partials = reinterpret_cast<const State*>(tree.levels[level].partials);
      peel(level + 1, first, last, [&](i64 from, i64 to) {
        const i64 stop = (to + (i64(1) << shift) - 1) >> shift;
        for (i64 tile = (from >> shift) + row; from < to && tile < stop; tile += depth) {
          state.merge(partials[(tile * kWidth + i) * lanes.size + own]);
        }
      });
    }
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
    if (!active || row != 0) continue;
    if (tree.tiles) {
      State* const partials = reinterpret_cast<State*>(tree.levels[tree.ready].partials);
      partials[(task * kWidth + i) * lanes.size + own] = state;
      continue;
    }
    if (i < repeated) continue;
    Offsets at[1] = {lane_at};
    at[0].add(packs.step, i);
    if constexpr (Across && same<To, States>) {
      if (at[0][Operand::cell] < packs.longer) {
        at[0].add(entries.outermost, segments.entries);
        Batch<F, 1, 1>(source, at, {1}).template give<A>(state.op, 0, 0, segments.entries);
      }
    }
    sink.store<To, A>(at[0][Operand::out] + task * slot_stride, state);
  }
}

}  // namespace fx
