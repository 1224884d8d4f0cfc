// Rolling windows with vectors along one dense line. A window is a few single values and then whole
// groups of kLineLanes. The groups of neighbouring windows make rows of that many lanes, and those
// are scanned as in roll.h, so no value ever moves to another lane.
#pragma once
#include "extremes.h"
#include "window_results.h"

namespace fx {
inline namespace FX_ISA {

// With NaN to skip, the extremes are faster in lanes.
template <class State>
constexpr bool rolls_along_lines = (extreme_sign<State, double> != 0 && !State::skips_nan) ||
                                   std::is_base_of_v<Sum<double>, State>;

// A least or greatest value by one instruction. It is right where no value is NaN or -0.
template <class V, int Sign> struct HastyExtremum {
  V best;
  static FX_INLINE HastyExtremum identity() { return {Sign < 0 ? highest<V>() : lowest<V>()}; }
  FX_INLINE void update(V x, V, Always) { merge({x}); }
  FX_INLINE void merge(const HastyExtremum& other) { best = extreme_of<Sign>(best, other.best); }
};

// With `Hasty`, it merges bare sums or extremes without a count, and gives up if it meets a value
// for which those would not give the same bits.
template <template <class> class Op, bool Hasty = true> struct LineRoller {
  static constexpr int G = kLineLanes, N = least(kLanes<double>, G), U = G / N;
  static constexpr int kSign = extreme_sign<Op<double>, double>;
  static constexpr bool kWatches = Hasty && !Op<double>::adds;
  using V = Pack<double, N>;
  template <class X>
  using Part = std::conditional_t<!Hasty, Op<X>,
                                  std::conditional_t<kSign == 0, Sum<X>, HastyExtremum<X, kSign>>>;

  template <int M>
  static FX_INLINE void finish(char* to, const Part<Pack<double, M>>& part, i64 size,
                               const FinishOptions& how) {
    auto state = Op<Pack<double, M>>::identity();
    if constexpr (!Hasty) state = part;
    else if constexpr (kSign == 0) state.total = part.total;
    else state.best = state.of_value(part.best).best;
    if constexpr (Hasty && state.counts) state.n = splat<Pack<double, M>>(size);
    write_window<double, M>(to, state, how);
  }

  // The states of G neighbouring windows.
  struct Row {
    Part<V> at[U];

    static FX_INLINE Row identity() {
      Row row;
      FX_UNROLL for (int u = 0; u < U; ++u)
        row.at[u] = Part<V>::identity();
      return row;
    }
    static FX_INLINE Row of_values(const char* from) {
      Row row = identity();
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const V x = read<V>(from + u * sizeof(V));
        if constexpr (Hasty && kSign != 0) row.at[u].best = x;
        else if constexpr (Op<V>::idempotent) row.at[u] = Op<V>::of_value(x);
        else row.at[u].update(x, V{}, Always{});
      }
      return row;
    }
    static FX_INLINE Row of_pair(const char* from) {
      return of_values(from).with(of_values(from + 8));
    }
    static FX_INLINE Row of_group(const char* from) {
      static_assert(G == 4);
      return of_pair(from).with(of_pair(from + 16));
    }
    FX_INLINE Row with(const Row& other) const {
      Row row = *this;
      FX_UNROLL for (int u = 0; u < U; ++u)
        row.at[u].merge(other.at[u]);
      return row;
    }
  };

  // Sets a sign bit if any of G values is one that haste would get wrong.
  static FX_INLINE void watch(Bits<V>& found, const char* from) {
    FX_UNROLL for (int u = 0; u < U * kWatches; ++u) {
      const V x = read<V>(from + u * sizeof(V));
      found |= kSign == 0 ? Bits<V>(x != x) : Bits<V>(x != x) | (Bits<V>(x == 0.0) & Bits<V>(x));
    }
  }

  // Adds their single values to the windows from number i on, and writes them.
  static FX_INLINE void emit(const RollingLine& in, i64 i, Row windows) {
    const char* const from = in.values + 8 * i;
    if (in.size & 2) windows = windows.with(Row::of_pair(from));
    if (in.size & 1) windows = windows.with(Row::of_values(from + 8 * (in.size & 2)));
    FX_UNROLL for (int u = 0; u < U; ++u)
      finish<N>(in.results + 8 * (in.head + i + u * N), windows.at[u], in.size, in.how);
  }

  // The n windows beyond the whole one whose result is at `to`. They all have its value at `from`.
  static FX_NOINLINE void roll_end(char* to, const char* from, i64 step, i64 n, i64 size,
                                   const FinishOptions how) {
    auto part = Part<double>::identity();
    for (i64 held = 0; held < size; ++held, from += step) {
      if (size - held <= n) finish<1>(to - (size - held) * step, part, held, how);
      part.update(read<double>(from), 0, Always{});
    }
  }

  // Returns false if it has given up.
  static FX_INLINE bool roll_whole(const RollingLine& in) {
    const i64 groups = in.size / G, rows = in.count / G;
    const char* const grouped = in.values + 8 * (in.size % G);
    Bits<V> found{};
    for (i64 i = 0; i < in.size; i += G) watch(found, in.values + 8 * i);
    watch(found, in.values + 8 * (in.count + in.size - 1 - G));
    // Each group that completes a window waits in `held` to become a suffix for the next block.
    Row* const held = reinterpret_cast<Row*>(in.held);
    held[0] = Row::identity();
    for (i64 k = 1; k < groups; ++k) held[k] = Row::of_group(grouped + 8 * G * (k - 1));
    const char* const last_group = grouped + 8 * G * (groups - 1);
    for (i64 i = 0; i < rows * G && !in_any_lane(found);) {
      Row part = Row::identity();
      for (i64 k = groups - 1; k >= 0; --k) {
        const Row own = held[k];
        held[k] = part, part = part.with(own);
      }
      part = Row::identity();
      for (Row *at = held, *end = at + least(groups, rows - i / G); at < end; ++at, i += G) {
        const Row own = Row::of_group(last_group + 8 * i);
        watch(found, last_group + 8 * (i + G - 1));
        part = part.with(own);
        emit(in, i, at->with(part));
        *at = own;
      }
    }
    if (in_any_lane(found)) return false;
    if (rows * G < in.count) {
      Row last = Row::identity();
      for (i64 k = 0; k < groups; ++k)
        last = last.with(Row::of_group(grouped + 8 * (in.count - G + G * k)));
      emit(in, in.count - G, last);
    }
    return true;
  }

  static void roll(const RollingLine& line) {
    const RollingLine in = line;  // a local copy, which the stores cannot alias
    if (!roll_whole(in)) {
      if constexpr (kWatches) return LineRoller<Op, false>::roll(line);
    }
    if (in.head) roll_end(in.results + 8 * in.head, in.values, 8, in.head, in.size, in.how);
    if (in.tail) {
      roll_end(in.results + 8 * (in.head + in.count - 1), in.values + 8 * (in.count + in.size - 2),
               -8, in.tail, in.size, in.how);
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
