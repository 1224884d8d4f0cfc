// Dates and durations are int64, with the lowest as NaT. Being lowest, NaT is already the result of
// any minimum that holds it, and SkipNan skips it. The ops here make it spread through sums, means
// and maxima too, as NaN does.
#pragma once
#include "ops.h"

namespace fx {
inline namespace FX_ISA {

template <class V, class Op> struct NatWins : Op {
  static constexpr bool adds = false, adds_narrow = false, idempotent = false;
  V least;
  static FX_INLINE NatWins identity() { return {Op::identity(), highest<V>()}; }
  template <class M> FX_INLINE void update(V x, V at, M keep) {
    Op::update(x, at, keep);
    least = where(both(keep, x < least), x, least);
  }
  FX_INLINE void merge(const NatWins& other) {
    Op::merge(other);
    least = where(other.least < least, other.least, least);
  }
  FX_INLINE V finish(const FinishOptions& how) const {
    return where(is_number(least), Op::finish(how), least);
  }
};
template <class V> using TimeSum = NatWins<V, Sum<V>>;
template <class V> using TimeMean = NatWins<V, RoundedMean<V>>;
template <class V> using TimeMax = NatWins<V, Max<V>>;

// Subtracting 1 keeps the order of all times, and wraps NaT around to the highest.
template <class V> struct TimeArgMax : ArgMax<V> {
  static constexpr int seeks = 0;  // the microkernels must not search the values as they are
  static FX_INLINE TimeArgMax identity() { return {ArgMax<V>::identity()}; }
  template <class M> FX_INLINE void update(V x, V at, M keep) {
    ArgMax<V>::update(bit_cast<V>(bit_cast<Bits<V>>(x) - 1), at, keep);
  }
};

// The latest time that is outside a window of this length, which ends at `last`. Among huge times,
// rounding would cut a good part off the window, or all of it; the next lower double is then right.
template <class V> FX_INLINE V window_edge(V last, double length) {
  const V edge = last - length;
  const auto bits = bit_cast<Bits<V>>(edge);
  const V lower = bit_cast<V>(where(edge > 0.0, Bits<V>(bits - 1), Bits<V>(bits + 1)));
  return where(last - edge < length * (1 - 0x1p-20), lower, edge);
}

}  // namespace FX_ISA
}  // namespace fx
