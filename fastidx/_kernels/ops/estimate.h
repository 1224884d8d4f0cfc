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

// a * b with nothing lost, by splitting each factor in two, since not every processor has a fused
// multiply-add. No partial product may overflow or be subnormal.
template <class R> FX_INLINE DoubleDouble<R> exact_product(R a, R b) {
  const R big_a = a * 0x1.0000002p27, a1 = big_a - (big_a - a), a2 = a - a1;
  const R big_b = b * 0x1.0000002p27, b1 = big_b - (big_b - b), b2 = b - b1;
  return {a * b, (((a1 * b1 - a * b) + a1 * b2) + a2 * b1) + a2 * b2};
}

template <class R> FX_INLINE auto is_finite(R x) { return magnitude(x) < highest<R>(); }

// The neighbour of x.high on the side of x.low.
template <class R> FX_INLINE R neighbour(DoubleDouble<R> x) {
  const Bits<R> bits = bit_cast<Bits<R>>(x.high), inwards = (bits ^ bit_cast<Bits<R>>(x.low)) >> 63;
  return bit_cast<R>(bits + 1 - inwards - inwards);
}

// x as one double: the nearest. For a `narrow` result, an x that lies between two doubles becomes
// the one whose last bit is odd, so that the later rounding to the result's type is still correct.
template <class R> FX_INLINE R rounded(DoubleDouble<R> x, bool narrow) {
  if (!narrow) return x.high;
  const R odd = where((bit_cast<Bits<R>>(x.high) & 1) == 0, neighbour(x), x.high);
  return where(x.low != 0.0, odd, x.high);
}

// Every NaN that an exact sum gives has the same bits, but for the one that stands for a doubt.
constexpr u64 kExactNan = 0x7ff8ull << 48, kDoubt = kExactNan + 1;
template <class R> FX_INLINE R with_bits(u64 bits) { return bit_cast<R>(splat<Bits<R>>(bits)); }
template <class R> FX_INLINE R with_one_nan(R x) {
  return where(x == x, x, with_bits<R>(kExactNan));
}
template <class V> FX_INLINE auto is_doubt(V x) {
  if constexpr (is_complex<V>) return either(is_doubt(x.re), is_doubt(x.im));
  else return bit_cast<Bits<V>>(x) == kDoubt;
}

// The true sum is within about `slack` of high + low, and equal to that if the slack is 0. After an
// overflow the slack is not finite. While it is finite, an infinite or NaN `high` means that one of
// the values was infinite or NaN.
template <class R> struct Estimate {
  static constexpr bool is_lossless = false;
  R high, low, slack;

  static FX_INLINE Estimate zero() { return {splat<R>(-0.0), splat<R>(-0.0), R{}}; }
  // Returns whether the slack may have grown.
  FX_INLINE bool add(R x) {
    const R sum = high + x, excess = excess_of(sum, high, x), rest = low - excess;
    const R lost = excess_of(rest, low, -excess);
    const R before = high;
    high = sum, low = rest;
    if (!in_any_lane(lost != 0.0)) return false;
    const auto ordinary = both(is_finite(before), is_finite(x));
    slack += where(ordinary, magnitude(lost), R{});
    low = where(ordinary, rest, R{});
    return true;
  }
  FX_INLINE void merge(const Estimate& other) {
    add(other.high);
    const R rest = low + other.low;
    slack += other.slack + magnitude(excess_of(rest, low, other.low));
    low = rest;
  }

  FX_INLINE auto has_lost() const { return slack != 0.0; }
  FX_INLINE auto is_zero() const { return magnitude(high + low) + slack == 0.0; }

  // A bound on how far the true sum is from x, with room for the rounding errors of the slack
  // itself and of adding the bound to x.low.
  FX_INLINE R margin(DoubleDouble<R> x) const { return 2.0 * slack + magnitude(x.low) * 0x1p-50; }

  // Whether all sums within the slack have the same result.
  FX_INLINE auto is_certain(bool narrow) const {
    const DoubleDouble<R> x = exact_sum(high, low);
    R reach = where(slack == 0.0, R{}, margin(x));
    if (!narrow) return x.high + (x.low + reach) == x.high + (x.low - reach);
    // The values of a narrow type, and the ties between them, are doubles whose last 28 bits are 0.
    // If x.high is such a double, the side of it on which the sum lies must be certain too.
    reach = where((bit_cast<Bits<R>>(x.high) & 0xfffffff) == 0,
                  where(reach <= magnitude(x.low), reach, highest<R>()), reach);
    return reach <= magnitude(x.high) * 0x1p-55;
  }

  FX_INLINE R result(const FinishOptions& how) const {
    const R doubt = with_bits<R>(kDoubt),
            sum = rounded(exact_sum(high, low), how.narrow) + how.zero;
    const R ordinary = where(is_certain(how.narrow), where(is_finite(sum), sum, doubt), doubt);
    return where(is_finite(slack), where(is_finite(high), ordinary, with_one_nan(high)), doubt);
  }

  // The result of dividing by a count, or by a sum of weights.
  FX_INLINE R result_over(R count, const FinishOptions& how) const {
    return divided<false>({count, R{}, R{}}, one<R>(), how);
  }
  FX_INLINE R result_over(const Estimate& weight, const FinishOptions& how) const {
    const R scale = inverse_of(weight.unit()), doubt = with_bits<R>(kDoubt);
    const Estimate divisor = weight.scaled(scale);
    const auto usable = both(magnitude(divisor.high) >= 1.0, divisor.slack < 0.25);
    return where(is_finite(weight.high), where(usable, divided<true>(divisor, scale, how), doubt),
                 where(is_finite(weight.slack), with_bits<R>(kExactNan), doubt));
  }

  // The sum's magnitude, rounded down to a power of two; 0 if the sum is subnormal.
  FX_INLINE R unit() const { return bit_cast<R>(bit_cast<Bits<R>>(high + low) & 0x7ffull << 52); }
  // 1 / unit for a normal power of two; 0 if that would be subnormal.
  static FX_INLINE R inverse_of(R unit) {
    return bit_cast<R>((0x7feull << 52) - bit_cast<Bits<R>>(unit));
  }
  // The sum times such an inverse. A low part so small that later products of it could underflow is
  // moved into the slack.
  FX_INLINE Estimate scaled(R scale) const {
    const DoubleDouble<R> x = exact_sum(high, low);
    const auto tiny = magnitude(x.low * scale) < 0x1p-300;
    const R left_out = slack + where(tiny, magnitude(x.low), R{});
    return {x.high * scale, where(tiny, R{}, x.low * scale),
            where(left_out == 0.0, R{}, slack * scale + 0x1p-300)};
  }
  // The quotient, by two steps of long division. Both estimates must be between about 1 and 2^200
  // in magnitude, with `high` the nearest double. The divisor's slack is at most a quarter of its
  // value; unless `Weighted`, the divisor is just its `high`.
  template <bool Weighted> FX_INLINE Estimate over(const Estimate& divisor) const {
    const R b = divisor.high, first = high / b;
    DoubleDouble<R> rest = exact_sum(remainder(high, b, first), low);
    R left_out = slack + magnitude(rest.low);
    if constexpr (Weighted) {
      const DoubleDouble<R> product = exact_product(first, divisor.low);
      rest = exact_sum(rest.high, -product.high);
      left_out += magnitude(product.low) + magnitude(rest.low) + magnitude(first) * divisor.slack;
    }
    const R second = rest.high / b;
    left_out += magnitude(remainder(rest.high, b, second));
    if constexpr (Weighted) left_out += magnitude(second * divisor.low);
    return {first, second, 2.0 * left_out / magnitude(b)};
  }
  static FX_INLINE R remainder(R a, R b, R quotient) {
    const DoubleDouble<R> product = exact_product(quotient, b);
    return (a - product.high) - product.low;
  }

  template <bool Weighted>
  FX_INLINE R divided(const Estimate& divisor, R scale, const FinishOptions& how) const {
    const R quotient = scaled(inverse_of(unit())).template over<Weighted>(divisor).result(how);
    const R factor = unit() * scale, mean = quotient * factor, doubt = with_bits<R>(kDoubt);
    const R ordinary = where(both(magnitude(mean) > 0x1p-1000, is_finite(mean)), mean, doubt);
    // Nothing is rounded where the sum is zero or is not finite.
    const R plain = with_one_nan((high + low + how.zero) / divisor.high);
    return where(is_finite(high), where(is_zero(), plain, ordinary),
                 where(is_finite(slack), plain, doubt));
  }
};

}  // namespace FX_ISA
}  // namespace fx
