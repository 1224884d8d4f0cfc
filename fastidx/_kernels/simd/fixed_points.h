// The loops over runs and rows for the exact sums that keep a FixedPoint, which has no lanes.
#pragma once
#include "../ops/exact.h"
#include "reduce_runs.h"

namespace fx {
inline namespace FX_ISA {

// As many of n floats or doubles as fit in a vector, and zeros after them.
template <class T> FX_INLINE Vector<double> load_up_to(const char* from, i64 n) {
  if (n >= kLanes<double>) return load<double, kLanes<double>, T>(from);
  return part_as<double>(bit_cast<Vector<T>>(read_rest(from, n * sizeof(T), n * sizeof(T))), 0);
}

// The digits of a block of floats or doubles, found a vector at a time.
struct DigitBlock {
  static constexpr int N = kLanes<double>, kMost = 512;
  static_assert(kMost <= FixedPoint<double>::kMostPending);
  u64 place[kMost], low[kMost], high[kMost];

  // Returns false if a value needs more than its digits: one that is not finite, or -0.
  template <class T> FX_INLINE bool fill(const char* data, i64 n) {
    using V = Vector<double>;
    Bits<V> odd{};
    for (i64 i = 0; i < n; i += N) {
      const V x = load_up_to<T>(data + i * sizeof(T), n - i);
      const DigitPair<V> pair = digit_pair(x);
      write(place + i, pair.place), write(low + i, pair.low), write(high + i, pair.high);
      odd = where(bit_cast<Bits<V>>(x) == 1ull << 63, ~Bits<V>{}, odd | bit_cast<Bits<V>>(x - x));
    }
    return !or_lanes(odd);
  }
};

// The range of a float is small enough for a few doubles to hold any sum. Each level has a bias
// that makes it round to multiples of its own unit, and hands what is left on to the next.
struct FloatLevels {
  using V = Vector<double>;
  static constexpr int kBiased = 6;
  static constexpr double kTopBias = 0x1.8p140, kStep = 0x1p-41;
  static constexpr i64 kMost = 2048;  // values that the 41 bits of a level leave room for
  static constexpr i64 kFewest =
      32;  // values that repay setting the levels up and adding them to a state
  V levels[kBiased + 1];

  template <class Visit> static FX_INLINE void each_bias(Visit visit) {
    double bias = kTopBias;
    FX_UNROLL for (int k = 0; k < kBiased; ++k, bias *= kStep)
      visit(k, bias);
  }
  FX_INLINE FloatLevels() {
    each_bias([&](int k, double bias) { levels[k] = splat<V>(bias); });
    levels[kBiased] = splat<V>(-0.0);
  }
  FX_INLINE void add(V x) {
    FX_UNROLL for (int k = 0; k < kBiased; ++k) {
      const V sum = levels[k] + x;
      x -= sum - levels[k], levels[k] = sum;
    }
    levels[kBiased] += x;
  }
  // Adds the levels to a state, as n more values. `part` turns the vector of a level into the
  // state's share of it: one lane, or the sum of all.
  template <class State, class Part> FX_INLINE void give(State& state, i64 n, Part part) const {
    auto& total = state.parts[0];
    if constexpr (State::counts) state.n += n;
    if (!is_finite(part(levels[0]))) return total.add(part(levels[0]));
    each_bias([&](int k, double bias) {
      if (const double sum = part(levels[k] - bias); sum != 0) total.add(sum);
    });
    total.add(part(levels[kBiased]));
  }
};

template <class State, class A, class T> struct FixedPoints {
  static constexpr bool by_blocks = same<A, double>;
  static constexpr int N = kLanes<double>;

  static void enter(Reducer& r) { r.reduce_runs = runs, r.reduce_rows = rows; }

  // Takes in the values first, first + step, ... of a block, n in all.
  static FX_INLINE void take(State& state, const DigitBlock& block, i64 first, i64 step, i64 n) {
    auto& total = state.parts[0];
    for (i64 i = first; i < first + n * step; i += step)
      total.digits.add({block.place[i], block.low[i], block.high[i]});
    total.count(n);
    if constexpr (State::counts) state.n += n;
  }

  // Takes in n float32 values, where n is a whole number of vectors.
  static FX_INLINE void take_floats(State& state, const char* data, i64 n) {
    FloatLevels sums;
    for (i64 i = 0; i < n; i += N) {
      prefetch<1>(data + i * sizeof(T) + kStreamAhead);
      sums.add(load<double, N, float>(data + i * sizeof(T)));
    }
    sums.give(state, n, [](Vector<double> x) {
      return merge_lanes<Sum<double>, double, N>(Sum<Vector<double>>{{}, x}).total;
    });
  }

  // Takes in the start of a long run of float32 values, and returns where the rest begins.
  static FX_INLINE i64 take_by_levels(State& state, const char* data, i64 i, i64 stop) {
    for (i64 n; stop - i >= FloatLevels::kFewest; i += n) {
      n = least(FloatLevels::kMost, (stop - i) / N * N);
      take_floats(state, data + i * sizeof(T), n);
    }
    return i;
  }

  static FX_INLINE void take_singly(State& state, const Runs& in, i64 i, i64 stop) {
    for (; i < stop; ++i) take_in<A, 1, T>(state, in.data + i * sizeof(T), 0, in.mask_gap);
  }

  // The digits of the values begin .. end - 1, which may belong to several runs.
  struct SharedBlock {
    DigitBlock digits;
    i64 begin = 0, end = 0;
    bool filled = false;
  };

  static FX_INLINE void take_by_blocks(State& state, SharedBlock& block, const Runs& in, i64 i,
                                       i64 stop) {
    for (i64 next; i < stop; i = next) {
      if (i >= block.end) {
        block.begin = i, block.end = least(i + DigitBlock::kMost, in.bounds[in.count]);
        if constexpr (by_blocks)
          block.filled =
              !in.mask_gap && block.digits.template fill<T>(in.data + i * sizeof(T), block.end - i);
      }
      next = least(block.end, stop);
      if (block.filled) take(state, block.digits, i - block.begin, 1, next - i);
      else take_singly(state, in, i, next);
    }
  }

  static void runs(const Runs& runs, char* states) {
    const Runs in = runs;
    SharedBlock block;
    for (i64 k = 0; k < in.count; ++k) {
      State& state = reinterpret_cast<State*>(states)[k] = State::identity();
      const i64 start = in.bounds[k], stop = in.bounds[k + 1];
      const i64 rest = same<T, float> ? take_by_levels(state, in.data, start, stop) : start;
      // What the levels leave of a vector does not repay a new block.
      if (rest > start && rest >= block.end && stop - rest < N) take_singly(state, in, rest, stop);
      else take_by_blocks(state, block, in, rest, stop);
    }
  }

  static FX_INLINE void take_float_rows(State* states, const RowRuns& in, i64 first, i64 n) {
    for (i64 j = 0; j < in.width; j += N) {
      FloatLevels sums;
      for (i64 row = first; row < first + n; ++row) {
        prefetch_line(in.rows[row + in.ahead] + j * sizeof(T));
        sums.add(load_up_to<float>(in.rows[row] + j * sizeof(T), in.width - j));
      }
      for (i64 lane = 0; lane < least(N, in.width - j); ++lane)
        sums.give(states[j + lane], n, [=](Vector<double> x) { return x[lane]; });
    }
  }

  static FX_INLINE void take_rows(State* states, const RowRuns& in, i64 first, i64 n) {
    DigitBlock block;
    T values[DigitBlock::kMost];
    for (i64 row = 0; row < n; ++row) {
      const char* const from = in.rows[first + row];
      for (i64 at = 0; in.ahead && at < i64(in.width * sizeof(T)); at += 64)
        prefetch_line(in.rows[first + row + in.ahead] + at);
      for (i64 j = 0; j < in.width; ++j) values[row * in.width + j] = read<T>(from + j * sizeof(T));
    }
    bool filled = false;
    if constexpr (by_blocks)
      filled = !in.mask_gap && block.fill<T>(reinterpret_cast<char*>(values), n * in.width);
    for (i64 j = 0; j < in.width; ++j) {
      if (filled) take(states[j], block, j, in.width, n);
      for (i64 row = first; !filled && row < first + n; ++row)
        take_in<A, 1, T>(states[j], in.rows[row] + j * sizeof(T), 0, in.mask_gap);
    }
  }

  static void rows(const RowRuns& runs, char* states) {
    const RowRuns in = runs;
    State* own = reinterpret_cast<State*>(states);
    for (i64 k = 0; k < in.count; ++k, own += in.width) {
      for (i64 j = 0; j < in.width; ++j) own[j] = State::identity();
      for (i64 row = in.bounds[k], n; (n = in.bounds[k + 1] - row) > 0; row += n) {
        if (same<T, float> && n >= FloatLevels::kFewest)
          take_float_rows(own, in, row, n = least(n, FloatLevels::kMost));
        else take_rows(own, in, row, n = least(n, DigitBlock::kMost / in.width));
      }
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
