// Where a quantile lies among sorted values, by each of NumPy's methods, and what it is there.
#pragma once
#include "numbers.h"

namespace fx {

// As `Interpolation` in _model/order.py.
enum class Interpolation {
  inverted_cdf,
  averaged_inverted_cdf,
  closest_observation,
  interpolated_inverted_cdf,
  hazen,
  weibull,
  linear,
  median_unbiased,
  normal_unbiased,
  lower,
  higher,
  midpoint,
  nearest,
};

// What is wanted of the sorted values. The gradient of a quantile needs its three parts.
enum class Statistic { quantile, low, high, share, rank, mode, nunique };

// How equal values are ranked; as `Ties` in _model/order.py.
enum class Ties { average, min, max, dense, ordinal };

// A quantile is `share` of the way from the sorted value number `low` to the next.
struct Rank {
  i64 low;
  double share;
  FX_INLINE i64 high() const { return low + (share > 0); }
};

inline namespace FX_ISA {

// Where the quantile q lies among `count` values, at least one. The arithmetic is NumPy's, so that
// both jump at the same q.
FX_INLINE Rank rank_of(i64 count, double q, Interpolation method) {
  using M = Interpolation;
  const double n = double(count);
  const auto plotted = [=](double alpha, double beta) {
    return n * q + (alpha + q * (1 - alpha - beta)) - 1;
  };
  double place = (n - 1) * q;
  if (method <= M::averaged_inverted_cdf) place = n * q - 1;
  else if (method == M::closest_observation) place = n * q - 1 - 0.5;
  else if (method == M::interpolated_inverted_cdf) place = plotted(0, 1);
  else if (method == M::hazen) place = plotted(0.5, 0.5);
  else if (method == M::weibull) place = plotted(0, 0);
  else if (method == M::median_unbiased) place = plotted(1 / 3.0, 1 / 3.0);
  else if (method == M::normal_unbiased) place = plotted(3 / 8.0, 3 / 8.0);
  if (place < 0) return {0, 0};
  if (place >= n - 1) return {count - 1, 0};
  const i64 low = i64(place);
  const double share = place - double(low);
  switch (method) {
    case M::inverted_cdf:
    case M::higher: return {low + (share > 0), 0};
    case M::averaged_inverted_cdf: return share > 0 ? Rank{low + 1, 0} : Rank{low, 0.5};
    case M::closest_observation: return {low + (share > 0 || low % 2 == 0), 0};
    case M::lower: return {low, 0};
    case M::midpoint: return {low, share > 0 ? 0.5 : 0};
    case M::nearest: return {low + (share > 0.5 || (share == 0.5 && low % 2 == 1)), 0};
    default: return {low, share};
  }
}

// The point `share` of the way from low to high, for low <= high, which are equal if the share is
// 0. A midpoint is rounded once, nothing overflows, and an infinite neighbour wins.
template <class V> FX_INLINE V interpolate(V low, V high, V share) {
  const V gap = high - low, rest = 1.0 - share;
  const V near = where(share == 0.5, (low + high) * 0.5,
                       where(share < 0.5, low + gap * share, high - gap * rest));
  const V found = where(magnitude(near) < highest<V>(), near, low * rest + high * share);
  return where(low == high, low, found);
}

// The same for 64-bit integers, which a double cannot hold.
struct Between {
  u64 whole, fraction;  // the latter in units of 2^-64

  static FX_INLINE Between of(u64 low, u64 high, double share) {
    const u64 gap = high - low, part = u64(share * 0x1p64), half = 0xffffffff;
    const u64 first = (gap >> 32) * (part & half) + ((gap & half) * (part & half) >> 32);
    const u64 second = (gap & half) * (part >> 32) + (first & half);
    return {low + (gap >> 32) * (part >> 32) + (first >> 32) + (second >> 32), gap * part};
  }
  FX_INLINE u64 to_even() const { return whole + (fraction > (1ull << 63) - whole % 2); }
  FX_INLINE double to_double(bool is_signed) const {
    if (is_signed && i64(whole) < 0 && fraction)  // so that a result near 0 does not cancel
      return double(i64(whole + 1)) - double(0 - fraction) * 0x1p-64;
    return (is_signed ? double(i64(whole)) : double(whole)) + double(fraction) * 0x1p-64;
  }
};

// A sum of positive weights, in two doubles. Rounded, that of half of some equal weights is then
// exactly half of that of all.
struct RunningWeight {
  double high, low;

  // What the weights must be multiplied by, so that their sum is finite.
  static FX_INLINE double scale_for(double heaviest) { return heaviest > 0x1p900 ? 0x1p-100 : 1; }
  FX_INLINE void add(RunningWeight other) {
    const double sum = high + other.high, taken = sum - high;
    low += other.low + ((high - (sum - taken)) + (other.high - taken)), high = sum;
  }
  FX_INLINE double total() const { return high + low; }
};

// Where a quantile lies among sorted values whose weights are positive. `up_to(k)` is the weight of
// the values 0 .. k. The method is one of the first two.
template <class UpTo>
FX_INLINE Rank weighted_rank(i64 count, UpTo up_to, double q, Interpolation method) {
  const double total = up_to(count - 1);
  i64 low = 0;
  for (i64 high = count - 1; low < high;) {
    const i64 middle = low + (high - low) / 2;
    if (up_to(middle) / total < q) low = middle + 1;
    else high = middle;
  }
  const bool is_between = method == Interpolation::averaged_inverted_cdf && q > 0 && q < 1 &&
                          low + 1 < count && up_to(low) / total == q;
  return {low, is_between ? 0.5 : 0};
}

}  // namespace FX_ISA
}  // namespace fx
