// A sum in two doubles that knows how much it has lost: the fast pass of an exact sum.
#pragma once
#include "numbers.h"

namespace fx {
inline namespace FX_ISA {

// The number high + low, where `high` is the double nearest to it.
template <class R> struct DoubleDouble {
  R high, low;
};

// By how much `sum`, which is a + b rounded, is too large. It is +0 if nothing was rounded.
template <class R> FX_INLINE R excess_of(R sum, R a, R b) {
  const R part = sum - a;
  return ((sum - part) - a) + (part - b);
}

template <class R> FX_INLINE DoubleDouble<R> exact_sum(R a, R b) {
  return {a + b, -excess_of(a + b, a, b)};
}

// Without a fused multiply-add, which not every processor has. No part may leave the normal range.
FX_INLINE DoubleDouble<double> exact_product(double a, double b) {
  const double big_a = a * 0x1.0000002p27, a1 = big_a - (big_a - a), a2 = a - a1;
  const double big_b = b * 0x1.0000002p27, b1 = big_b - (big_b - b), b2 = b - b1;
  return {a * b, (((a1 * b1 - a * b) + a1 * b2) + a2 * b1) + a2 * b2};
}

template <class R> FX_INLINE auto is_finite(R x) { return magnitude(x) < highest<R>(); }

// The neighbour of x.high on the side of x.low.
FX_INLINE double neighbour(DoubleDouble<double> x) {
  const u64 bits = bit_cast<u64>(x.high), inwards = (bits ^ bit_cast<u64>(x.low)) >> 63;
  return bit_cast<double>(bits + 1 - 2 * inwards);
}

// For a `narrow` result, it rounds to the double whose last bit is odd. That makes the rounding to
// the result's own type the only one that counts.
FX_INLINE double rounded(DoubleDouble<double> x, bool narrow) {
  const bool moves = narrow & (x.low != 0) & (bit_cast<u64>(x.high) % 2 == 0);
  return moves ? neighbour(x) : x.high;
}

// Every NaN that an exact sum gives has the same bits, but for the one that stands for a doubt.
constexpr u64 kExactNan = 0x7ff8ull << 48, kDoubt = kExactNan + 1;
FX_INLINE double with_one_nan(double x) { return x == x ? x : bit_cast<double>(kExactNan); }
template <class V> FX_INLINE bool is_doubt(V x) {
  if constexpr (is_complex<V>) return is_doubt(x.re) | is_doubt(x.im);
  else return bit_cast<u64>(x) == kDoubt;
}

// The true sum is within about `slack` of high + low, and equal to that if the slack is 0. After an
// overflow the slack is not finite. Otherwise `high` is not finite just if a value was not.
template <class R> struct Estimate {
  static constexpr bool is_lossless = false;
  R high, low, slack;

  static FX_INLINE Estimate zero() { return {splat<R>(-0.0), splat<R>(-0.0), R{}}; }
  FX_INLINE void add(R x) {
    const R sum = high + x, excess = excess_of(sum, high, x), rest = low - excess;
    const R lost = excess_of(rest, low, -excess);
    low = rest;
    if (in_any_lane(lost != 0.0)) {
      const auto ordinary = both(is_finite(high), is_finite(x));
      slack += where(ordinary, magnitude(lost), R{});
      low = where(ordinary, rest, R{});
    }
    high = sum;
  }
  FX_INLINE void merge(const Estimate& other) {
    add(other.high);
    const R rest = low + other.low;
    slack += other.slack + magnitude(excess_of(rest, low, other.low));
    low = rest;
  }

  // The rest is for a single state.
  FX_INLINE bool has_lost() const { return slack != 0; }
  FX_INLINE bool is_zero() const { return (high + low == 0) & (slack == 0); }

  // Whether all sums within the slack have the same result.
  FX_INLINE bool is_certain(bool narrow) const {
    const DoubleDouble<double> x = exact_sum(high, low);
    // More than the true sum can differ from x, whatever has been rounded on the way to this.
    const double margin = 2 * slack + magnitude(x.low) * 0x1p-50;
    const bool clear = (x.high + (x.low + margin) == x.high) &
                       (x.high + (x.low - margin) == x.high) &
                       (!narrow | (magnitude(x.low) > margin));
    return is_finite(x.low) & ((slack == 0) | clear);
  }

  FX_INLINE double result(const FinishOptions& how) const {
    const double sum = rounded(exact_sum(high, low), how.narrow) + how.zero;
    const bool known = is_finite(high) ? is_certain(how.narrow) : is_finite(slack);
    return !known ? bit_cast<double>(kDoubt) : is_finite(high) ? sum : with_one_nan(high);
  }

  // The result of dividing by a count, or by a sum of weights.
  FX_INLINE double result_over(double count, const FinishOptions& how) const {
    return divided<false>({count, 0, 0}, how);
  }
  FX_INLINE double result_over(const Estimate& weight, const FinishOptions& how) const {
    return divided<true>(weight.tidied(), how);
  }

  // With `high` as the nearest double, and nothing so small beside it that a product could vanish.
  FX_INLINE Estimate tidied() const {
    const DoubleDouble<double> x = exact_sum(high, low);
    const double least = magnitude(x.high) * 0x1p-120;
    const bool tiny = is_below(x.low, least);
    return {x.high, tiny ? 0 : x.low, tiny | (slack != 0) ? slack + least : 0};
  }
  // For tidied estimates within 2^400 and 2^200 of 1, where the divisor's slack is small.
  template <bool Weighted> FX_INLINE Estimate over(const Estimate& divisor) const {
    const double b = divisor.high;
    const auto remainder = [b](double a, double quotient) {
      const DoubleDouble<double> product = exact_product(quotient, b);
      return (a - product.high) - product.low;
    };
    const double first = high / b;
    DoubleDouble<double> rest = exact_sum(remainder(high, first), low);
    double left_out = slack + magnitude(rest.low);
    if constexpr (Weighted) {
      const DoubleDouble<double> product = exact_product(first, divisor.low);
      rest = exact_sum(rest.high, -product.high);
      left_out += magnitude(product.low) + magnitude(rest.low) + magnitude(first) * divisor.slack;
    }
    const double second = rest.high / b;
    left_out += magnitude(remainder(rest.high, second));
    if constexpr (Weighted) left_out += magnitude(second * divisor.low);
    return {first, second, 2 * left_out / magnitude(b)};
  }

  template <bool Weighted>
  FX_INLINE double divided(const Estimate& divisor, const FinishOptions& how) const {
    const Estimate a = tidied(), quotient = a.template over<Weighted>(divisor);
    const double top = magnitude(a.high), bottom = magnitude(divisor.high);
    const bool in_range = (top > 0x1p-400) & (top < 0x1p400) & (bottom > 0x1p-200) &
                          (bottom < 0x1p200) & quotient.is_certain(how.narrow);
    // Nothing is rounded in these cases, so only the divisor's sign has to be right.
    const bool special = !is_finite(high) | is_zero() | (bottom == 0);
    const bool known = (special ? is_finite(slack) : in_range) &
                       ((divisor.slack == 0) | (divisor.slack < bottom * 0.25)) &
                       (is_finite(bottom) | !is_finite(high));
    const double plain = with_one_nan((high + low + how.zero) / divisor.high);
    const double found = rounded(exact_sum(quotient.high, quotient.low), how.narrow);
    return !known ? bit_cast<double>(kDoubt) : special ? plain : found;
  }
};

}  // namespace FX_ISA
}  // namespace fx
