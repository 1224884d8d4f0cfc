// A sum of doubles as one long integer, which loses nothing: the slow pass of an exact sum.
#pragma once
#include "estimate.h"

namespace fx {
inline namespace FX_ISA {

// A digit is an i64 that counts in units of 2^52, which leaves room to put off the carries.
constexpr int kDigitBits = 52;
constexpr int kLowestExponent = -1074;  // of the least subnormal

// A finite double is mantissa * 2^(position + kLowestExponent). V is a double, or a vector of them.
template <class V> struct Unpacked {
  Bits<V> mantissa;  // in two's complement
  Bits<V> position;
};
template <class V> FX_INLINE Unpacked<V> unpacked(V x) {
  using W = Bits<V>;
  const W bits = bit_cast<W>(magnitude(x)), sign = -(bit_cast<W>(x) >> 63), field = bits >> 52;
  const W position = where(field == 0, W{}, field - 1);
  return {((bits - (position << 52)) ^ sign) - sign, position};
}

// mantissa * 2^shift as two digits, for a shift below kDigitBits. The low one is never negative.
struct DigitPair {
  i64 low, high;
};
FX_INLINE DigitPair digit_pair(u64 mantissa, int shift) {
  return {i64(mantissa << shift & ((1ull << kDigitBits) - 1)),
          i64(mantissa) >> (kDigitBits - shift)};
}

FX_INLINE int exponent_of(double x) { return int(bit_cast<u64>(x) >> 52 & 0x7ff) - 1023; }

// x * 2^exponent, rounded once, as `rounded` does. x.high is a normal number.
FX_INLINE double scaled_and_rounded(DoubleDouble<double> x, int exponent, bool narrow) {
  const u64 sign = bit_cast<u64>(x.high) >> 63 << 63;
  const int top = exponent_of(x.high) + exponent;
  if (top > 1023) return bit_cast<double>(sign | 0x7ffull << 52);
  if (top >= -1022)
    return bit_cast<double>(bit_cast<u64>(rounded(x, narrow)) + (u64(exponent) << 52));
  // A subnormal has fewer bits. Two more at the end say on which side of x.high the number lies.
  const u64 side = x.low == 0 ? 0 : (x.low < 0) == (x.high < 0) ? 1 : ~0ull;
  const u64 bits = 4 * unpacked(magnitude(x.high)).mantissa + side;
  const int shift = top < -1080 ? 60 : -1020 - top;
  return bit_cast<double>(sign | (bits + (1ull << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift);
}

// A signed integer of N digits, the lowest first.
template <int N> struct Digits {
  i64 at[N];

  // Adds x * 2^(shift - kLowestExponent), which must be a whole number.
  FX_INLINE void add(double x, int shift = 0) {
    const Unpacked<double> parts = unpacked(x);
    const u32 position = u32(parts.position) + shift, k = position / kDigitBits;
    const DigitPair pair = digit_pair(parts.mantissa, position - k * kDigitBits);
    at[k] += pair.low, at[k + 1] += pair.high;
  }
  // The same number, with each digit within about 2^51 of zero. So a negative number needs no
  // chain of borrows, and the highest digit that is not zero outweighs all those below it.
  FX_INLINE Digits balanced() const {
    const auto carry = [](i64 digit) { return (digit + (1ll << (kDigitBits - 1))) >> kDigitBits; };
    const auto kept = [=](i64 digit) { return digit - carry(digit) * (1ll << kDigitBits); };
    Digits result;
    result.at[0] = kept(at[0]);
    for (int k = 1; k < N; ++k) result.at[k] = kept(at[k]) + carry(at[k - 1]);
    return result;
  }
};

// Enough for 2^63 of the largest double.
constexpr int kSumDigits = 42;

// The leading bits of a balanced sum: it is about value * 2^exponent, and rounds as that does.
struct Leading {
  Estimate<double> value;
  int exponent;

  FX_INLINE explicit Leading(const Digits<kSumDigits>& digits) {
    u64 used = 0;
    for (int k = 0; k < kSumDigits; ++k) used |= u64(digits.at[k] != 0) << k;
    const auto highest_of = [](u64 set) { return exponent_of(double(i64(set | 1))); };
    const auto digit = [&](int k) { return k < 0 ? 0.0 : double(digits.at[k]); };
    const int top = highest_of(used);
    // Of the digits below the first three, only the sign can decide a rounding.
    const u64 others = used & ((1ull << top) - 1) >> 2;
    const double rest = !others ? 0 : digits.at[highest_of(others)] < 0 ? -0.5 : 0.5;
    const auto first = exact_sum(digit(top) * 0x1p104, digit(top - 1) * 0x1p52);
    const auto second = exact_sum(first.low, digit(top - 2) + rest);
    value = {first.high, rounded(second, true), 0};
    if (others || second.low != 0) value.slack = 1 + magnitude(value.low) * 0x1p-52;
    exponent = (top - 2) * kDigitBits + kLowestExponent;
  }
};

// The sign of a - (x.high + x.low) * 2^exponent * b, for balanced sums and an x within 2^60 of 1
// that makes the two terms about equal.
template <int N>
FX_NOINLINE int sign_of_difference(const Digits<N>& a, DoubleDouble<double> x, int exponent,
                                   const Digits<N>& b) {
  constexpr int kBelow = N + 5;  // digits for the fraction that the product may have
  Digits<kBelow + N + 2> all{};
  for (int k = 0; k < N; ++k) all.at[kBelow + k] = a.at[k];
  for (int k = 0; k < N; ++k) {
    if (!b.at[k]) continue;
    const double digit = double(b.at[k]);
    const DoubleDouble<double> product = exact_product(x.high, digit);
    const double terms[] = {product.high, product.low, x.low * digit};  // x.low is a power of two
    for (const double term : terms) {
      if (term != 0) all.add(-term, exponent + (kBelow + k) * kDigitBits + kLowestExponent);
    }
  }
  all = all.balanced();
  int k = kBelow + N + 1;
  while (k > 0 && !all.at[k]) --k;
  return (all.at[k] > 0) - (all.at[k] < 0);
}

// It has the interface of an Estimate, for a single state.
template <class R> struct FixedPoint {
  static constexpr bool is_lossless = true;
  // Each addition brings a digit at most 2^52 further, so twice this many fit in an i64.
  static constexpr i64 kMostPending = 1000;
  Digits<kSumDigits> digits;
  i64 pending;     // additions since the last carry; 0 only if there has been none but of -0
  double special;  // the sum of the values that are not finite

  static FX_INLINE FixedPoint zero() { return {}; }
  FX_INLINE void add(double x) {
    if (__builtin_expect(!is_finite(x), false)) return void(special += x);
    digits.add(x);
    count(bit_cast<u64>(x) != 1ull << 63);
  }
  FX_INLINE void merge(const FixedPoint& other) {
    for (int k = 0; k < kSumDigits; ++k) digits.at[k] += other.digits.at[k];
    special += other.special;
    count(other.pending);
  }
  FX_INLINE void count(i64 additions) {
    if (__builtin_expect((pending += additions) >= kMostPending, false)) carry();
  }
  FX_NOINLINE void carry() { digits = digits.balanced(), pending = 1; }

  FX_INLINE bool has_lost() const { return false; }
  FX_NOINLINE bool is_zero() const {
    return special == 0 && Leading(digits.balanced()).value.high == 0;
  }
  FX_INLINE double signed_zero(const FinishOptions& how) const { return pending ? 0 : how.zero; }

  FX_NOINLINE double result(const FinishOptions& how) const {
    if (special != 0) return with_one_nan(special);
    const Leading sum(digits.balanced());
    if (sum.value.high == 0) return signed_zero(how);
    return scaled_and_rounded(exact_sum(sum.value.high, sum.value.low), sum.exponent, how.narrow);
  }

  FX_INLINE double result_over(double count, const FinishOptions& how) const {
    FixedPoint weight = zero();
    weight.add(count);
    return result_over(weight, how);
  }
  FX_NOINLINE double result_over(const FixedPoint& weight, const FinishOptions& how) const {
    const Digits<kSumDigits> a = digits.balanced(), b = weight.digits.balanced();
    const Leading top(a), bottom(b);
    const double divisor = weight.special + bottom.value.high;
    if (special != 0 || top.value.high == 0 || !is_finite(divisor) || divisor == 0)
      return with_one_nan((special != 0 ? special : signed_zero(how)) / divisor);
    const auto quotient = top.value.tidied().template over<true>(bottom.value.tidied());
    const int exponent = top.exponent - bottom.exponent;
    DoubleDouble<double> x = exact_sum(quotient.high, quotient.low);
    if (!quotient.is_certain(true)) {
      // It is all but on a double, or midway between two. The digits say on which side.
      const double half = (neighbour(x) - x.high) * 0.5;
      x.low = magnitude(x.low) < magnitude(half) * 0.5 ? 0 : half;
      const int side = sign_of_difference(a, x, exponent, b) * (divisor < 0 ? -1 : 1);
      x = exact_sum(x.high, x.low + side * magnitude(x.high) * 0x1p-80);
    }
    return scaled_and_rounded(x, exponent, how.narrow);
  }
};

}  // namespace FX_ISA
}  // namespace fx
