// The loops that the exact sums have of their own, for states that keep an Estimate.
#pragma once
#include "../ops/exact.h"
#include "reduce_runs.h"
#include "states.h"

namespace fx {
inline namespace FX_ISA {

template <template <class> class Op, class A, class T> struct Estimates {
  using State = Op<A>;
  using Loops = States<State, A>;
  using Result = typename Loops::Result;
  using InLanes = LaneStates<Op, A, T>;
  static constexpr int N = kLanes<double>;

  // Replaces the reducer's general loops with these.
  static void enter(Reducer& r) {
    r.finish = finish, r.has_lost = has_lost;
    if constexpr (same<A, double> && !State::skips_nan) r.reduce_runs = runs, r.update = update;
  }

  static bool finish(const char* states, i64 n, const FinishOptions& options, char* results,
                     u8* empty) {
    const FinishOptions how = options;
    bool doubts = false, any = false;
    i64 i = 0;
    for (; i + N <= n; i += N) {
      const auto found = pack<double, N, Op<Pack<A, N>>>(states + i * sizeof(State)).finish(how);
      unpack<double, N>(results + i * sizeof(Result), found);
      doubts |= in_any_lane(is_doubt(found));
    }
    for (; i < n; ++i) {
      const Result found = Loops::cast(states)[i].finish(how);
      write(results + i * sizeof(Result), found), doubts |= is_doubt(found);
    }
    if (doubts) throw NeedsSlowPass{};
    for (i = 0; State::counts && i < n; ++i)
      any |= empty[i] = Loops::is_short(Loops::cast(states)[i], how);
    return any;
  }

  static bool has_lost(const char* states, i64 n) {
    u64 any = 0;
    for (i64 i = 0; i < n; ++i) any |= Loops::cast(states)[i].has_lost();
    return any;
  }

  // Long runs are read as several streams, `apart` bytes from each other, a block at a time.
  static constexpr int kDepth = 64, kBlockBytes = kDepth * kVectorBytes / kStreams;

  static FX_INLINE void take_block(InLanes& lanes, const char* from, i64 apart) {
    for (int at = 0; at < kBlockBytes; at += N * sizeof(T)) {
      FX_UNROLL for (int s = 0; s < kStreams; ++s) {
        prefetch<1>(from + s * apart + at + kStreamAhead);
        lanes.take_vector(s % lanes.U, from + s * apart + at, 0, 0);
      }
    }
  }

  // Takes in a block of float32 by plain sums in doubles. Those cost a third as much, and lose
  // nothing if the values are of similar magnitude. Returns false, having taken nothing in, if the
  // values of any lane are too far apart.
  static FX_INLINE bool took_floats(InLanes& lanes, const char* from, i64 apart) {
    // In the exponent's field: a double has 53 bits, a float takes 24, and adding kDepth takes 6.
    constexpr u32 kWidestRange = (53 - 24 - 6) << 23;
    Vector<double> sums[2] = {splat<Vector<double>>(-0.0), splat<Vector<double>>(-0.0)};
    Vector<u32> greatest{}, below_least = ~greatest;  // zeros wrap around, and so do not count
    for (int at = 0; at < kBlockBytes; at += kVectorBytes) {
      FX_UNROLL for (int s = 0; s < kStreams; ++s) {
        const char* const row = from + s * apart + at;
        prefetch<1>(row + kStreamAhead);
        const Vector<u32> size = read<Vector<u32>>(row) & 0x7fffffff;
        greatest = size > greatest ? size : greatest;
        below_least = size - 1 < below_least ? size - 1 : below_least;
        sums[0] += load<double, N, float>(row);
        sums[1] += load<double, N, float>(row + kVectorBytes / 2);
      }
    }
    if (or_lanes(greatest - below_least > kWidestRange)) return false;
    FX_UNROLL for (int u = 0; u < 2; ++u) {
      lanes.states[u].parts[0].add(sums[u]);
      if constexpr (State::counts) lanes.states[u].n += kDepth;
    }
    return true;
  }

  // The same for float64. Each value is added to a sum that starts far above it, and what that
  // rounds off to a second one, 46 bits further down. Neither then loses anything of what it takes.
  // The values must be below `limit`, a power of two, which is adjusted if they do not suit it.
  static FX_INLINE bool took_doubles(InLanes& lanes, const char* from, i64 apart, double& limit) {
    using V = Vector<double>;
    for (;;) {
      const V starts[] = {splat<V>(limit * 0x1.8p6), splat<V>(limit * 0x1.8p-40)};
      V sums[2][2] = {{starts[0], starts[0]}, {starts[1], starts[1]}}, greatest{};
      Bits<V> lost{};
      for (int at = 0; at < kBlockBytes; at += kVectorBytes) {
        FX_UNROLL for (int s = 0; s < kStreams; ++s) {
          const V x = read<V>(from + s * apart + at), size = magnitude(x);
          greatest = size > greatest ? size : greatest;
          lost |= Bits<V>(add_leaving(sums[1][s % 2], add_leaving(sums[0][s % 2], x)));
        }
      }
      if (!in_any_lane(greatest >= limit) && !or_lanes(lost << 1)) {
        // These sums have no -0, which matters only if all values are that.
        if (!in_any_lane(greatest > 0.0) && read<u64>(from) >> 63) return false;
        FX_UNROLL for (int k = 0; k < 2; ++k)
          lanes.states[k].parts[0].add((sums[k][0] - starts[k]) + (sums[k][1] - starts[k]));
        if constexpr (State::counts) lanes.states[0].n += kDepth;
        return true;
      }
      double top = 0;
      for (int i = 0; i < N; ++i) top = greatest[i] > top ? greatest[i] : top;
      const double suitable = bit_cast<double>(bit_cast<u64>(top) & 0x7ffull << 52) * 8;
      if (suitable == limit || suitable < 0x1p-900 || suitable > 0x1p900) return limit = 0, false;
      limit = suitable;
    }
  }

  static FX_NOINLINE State long_run(const char* data, i64 n) {
    const i64 apart = n * sizeof(T) / kStreams / kBlockBytes * kBlockBytes;
    InLanes lanes;
    lanes.start();
    [[maybe_unused]] double limit = 8;  // 0 once a block has suited none
    for (i64 at = 0; at < apart; at += kBlockBytes) {
      if constexpr (same<T, float>) {
        if (took_floats(lanes, data + at, apart)) continue;
      } else {
        if (limit > 0 && took_doubles(lanes, data + at, apart, limit)) continue;
      }
      take_block(lanes, data + at, apart);
    }
    return lanes.finish(data, kStreams * apart / sizeof(T), n);
  }

  static void runs(const Runs& in, char* states) {
    if (in.mask_gap || in.bounds[in.count] - in.bounds[0] < in.count * kDepth * kLanes<T>)
      return reduce_runs<Op, A, T>(in, states);
    for (i64 k = 0; k < in.count; ++k) {
      const char* const data = in.data + in.bounds[k] * sizeof(T);
      const i64 n = in.bounds[k + 1] - in.bounds[k];
      Loops::cast(states)[k] =
          n < kShortRun ? reduce_short<Op, A, T>(data, n, 0, 0) : long_run(data, n);
    }
  }

  // Four updates of different slots are made as one of a vector.
  template <class Slot> static FX_INLINE i64 update_by_fours(const Updates in, State* states) {
    using Two = Pack<double, 2>;
    using Four = Pack<double, 4>;
    const auto slot_at = [&](i64 i) { return u64(i64(read<Slot>(in.slots + i * sizeof(Slot)))); };
    i64 i = 0;
    for (; i + 4 <= in.count; i += 4) {
      const char* const values = in.values + i * sizeof(T);
      prefetch<1>(in.slots + i * sizeof(Slot) + kStreamAhead), prefetch<1>(values + kStreamAhead);
      u64 k[4];
      FX_UNROLL for (int u = 0; u < 4; ++u) {
        if (k[u] = pinned(slot_at(i + u)); __builtin_expect(k[u] >= u64(in.extent), false))
          return i;
      }
      if (i + kSlotsAhead + 4 <= in.prefetched) {
        FX_UNROLL for (int u = 0; u < 4; ++u) {
          const u64 later =
              reinterpret_cast<u64>(states) + slot_at(i + kSlotsAhead + u) * sizeof(State);
          prefetch_line(reinterpret_cast<const char*>(later));
          if (!State::counts) prefetch_line(reinterpret_cast<const char*>(later + sizeof(double)));
        }
      }
      if (__builtin_expect(k[0] == k[1] || k[0] == k[2] || k[0] == k[3] || k[1] == k[2] ||
                               k[1] == k[3] || k[2] == k[3],
                           false)) {
        FX_UNROLL for (int u = 0; u < 4; ++u)
          states[k[u]].update(load<A, 1, T>(values + u * sizeof(T)), 0, Always{});
        continue;
      }
      const auto pairs = [&](int u, int v) {  // of `high` and `low`
        const Two a = read<Two>(states + k[u]), b = read<Two>(states + k[v]);
        return Four{a[0], a[1], b[0], b[1]};
      };
      const Four even = pairs(0, 2);
      const Four odd = pairs(1, 3);
      Estimate<Four> sums{shuffled<0, 4, 2, 6>(even, odd), shuffled<1, 5, 3, 7>(even, odd), Four{}};
      const bool lost = sums.add(load<double, 4, T>(values));
      const Four new_even = shuffled<0, 4, 2, 6>(sums.high, sums.low);
      const Four new_odd = shuffled<1, 5, 3, 7>(sums.high, sums.low);
      write(states + k[0], Two{new_even[0], new_even[1]});
      write(states + k[1], Two{new_odd[0], new_odd[1]});
      write(states + k[2], Two{new_even[2], new_even[3]});
      write(states + k[3], Two{new_odd[2], new_odd[3]});
      FX_UNROLL for (int u = 0; u < 4; ++u) {
        if (lost) states[k[u]].parts[0].slack += sums.slack[u];
        if constexpr (State::counts) states[k[u]].n += 1;
      }
    }
    return i;
  }

  static i64 update(const Updates& in, char* states) {
    constexpr i64 kFewSlots = 32;  // of which four would often not differ
    if (kVectorBytes < 32 || in.width > 1 || in.marks || in.extent < kFewSlots)
      return Loops::template update<T>(in, states);
    const i64 done = in.long_slots ? update_by_fours<i64>(in, Loops::cast(states))
                                   : update_by_fours<i32>(in, Loops::cast(states));
    Updates rest = in;
    rest.slots += done * (in.long_slots ? 8 : 4), rest.values += done * sizeof(T);
    rest.count -= done, rest.prefetched = 0;
    return done + Loops::template update<T>(rest, states);
  }
};

}  // namespace FX_ISA
}  // namespace fx
