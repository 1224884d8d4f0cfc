// A sum of doubles as one long integer, which loses nothing: the slow pass of an exact sum.
#pragma once
#include "estimate.h"

namespace fx {
inline namespace FX_ISA {

// The base is 2^52, but each digit is held in an i64, which leaves room to put off the carries.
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

// A finite double as two digits, in two's complement: `low` at `place`, and `high` at the next.
template <class V> struct DigitPair {
  Bits<V> place, low, high;
};
// The digits of x * 2^(shift - kLowestExponent), which must be a whole number below 2^6000.
template <class V> FX_INLINE DigitPair<V> digit_pair(V x, int shift = 0) {
  using W = Bits<V>;
  const Unpacked<V> parts = unpacked(x);
  const W position = parts.position + u64(shift), place = position * 5042 >> 18;  // divided by 52
  const W within = position - place * kDigitBits, bias = splat<W>(1ull << 53);
  return {place, parts.mantissa << within & ((1ull << kDigitBits) - 1),
          ((parts.mantissa + bias) >> (kDigitBits - within)) - (splat<W>(2) << within)};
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

  FX_INLINE void add(const DigitPair<double>& x) {
    at[x.place] += i64(x.low), at[x.place + 1] += i64(x.high);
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
  // The place of the highest digit that is not zero, among those before `end`; or -1.
  FX_INLINE i64 highest_below(i64 end) const {
    i64 highest = -1;
    for (i64 k = 0; k < N; ++k) {
      const i64 own = k | -i64(at[k] == 0) | ~((k - end) >> 63);
      highest = own > highest ? own : highest;
    }
    return highest;
  }
};

// Enough digits to add the largest double 2^63 times.
constexpr int kSumDigits = 42;

// The leading bits of a balanced sum: it is about value * 2^exponent, and rounds as that does.
struct Leading {
  Estimate<double> value;
  int exponent;

  static FX_INLINE Leading of(const Digits<kSumDigits>& digits) {
    const auto digit = [&](i64 k) { return double(digits.at[k < 0 ? 0 : k] & ~(k >> 63)); };
    const i64 top = digits.highest_below(kSumDigits);
    // Of the digits below the first three, only the sign can decide a rounding.
    const double next = digit(digits.highest_below(top - 2));
    const double rest = 0.5 * ((next > 0) - (next < 0));
    const auto first = exact_sum(digit(top) * 0x1p104, digit(top - 1) * 0x1p52);
    const auto second = exact_sum(first.low, digit(top - 2) + rest);
    const double low = rounded(second, true);
    const double slack = rest != 0 || second.low != 0 ? 1 + magnitude(low) * 0x1p-52 : 0;
    const auto all = exact_sum(first.high, low);
    return {{all.high, all.low, slack}, int(top - 2) * kDigitBits + kLowestExponent};
  }
};

// The sign of a - (x.high + x.low) * 2^exponent * b, for balanced sums and an x within 2^200 of 1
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
    const int shift = exponent + (kBelow + k) * kDigitBits + kLowestExponent;
    const DoubleDouble<double> product = exact_product(x.high, digit);
    const double terms[] = {product.high, product.low, x.low * digit};  // x.low is a power of two
    for (const double term : terms) {
      if (term != 0) all.add(digit_pair(-term, shift));
    }
  }
  all = all.balanced();
  const i64 top = all.highest_below(kBelow + N + 2);
  return top < 0 ? 0 : all.at[top] < 0 ? -1 : 1;
}

// It has the interface of an Estimate, for a single state.
template <class R> struct FixedPoint {
  static constexpr bool is_lossless = true;
  // Each addition changes a digit by at most 2^52, so an i64 has room for twice this many, which a
  // merge of two states needs.
  static constexpr i64 kMostPending = 1000;
  Digits<kSumDigits> digits;
  i64 pending;     // additions since the last carry; 0 only while all values have been -0
  double special;  // the sum of the values that are not finite

  static FX_INLINE FixedPoint zero() { return {}; }
  FX_INLINE void add(double x) {
    if (__builtin_expect(!is_finite(x), false)) return void(special += x);
    digits.add(digit_pair(x));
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
    return special == 0 && Leading::of(digits.balanced()).value.high == 0;
  }
  FX_INLINE double signed_zero(const FinishOptions& how) const { return pending ? 0 : how.zero; }

  FX_NOINLINE double result(const FinishOptions& how) const {
    if (special != 0) return with_one_nan(special);
    const Leading sum = Leading::of(digits.balanced());
    if (sum.value.high == 0) return signed_zero(how);
    return scaled_and_rounded({sum.value.high, sum.value.low}, sum.exponent, how.narrow);
  }

  FX_NOINLINE double result_over(double count, const FinishOptions& how) const {
    return divided<false>({{count, 0, 0}, 0}, 0, how, [count] {
      Digits<kSumDigits> own{};
      own.add(digit_pair(count));
      return own;
    });
  }
  FX_NOINLINE double result_over(const FixedPoint& weight, const FinishOptions& how) const {
    const Digits<kSumDigits> own = weight.digits.balanced();
    return divided<true>(Leading::of(own), weight.special, how, [&own] { return own; });
  }
  // The divisor's digits are needed only near a tie.
  template <bool Weighted, class DigitsOf>
  FX_INLINE double divided(const Leading& bottom, double special_bottom, const FinishOptions& how,
                           DigitsOf divisor_digits) const {
    const Digits<kSumDigits> own = digits.balanced();
    const Leading top = Leading::of(own);
    const double divisor = special_bottom + bottom.value.high;
    if (special != 0 || top.value.high == 0 || !is_finite(divisor) || divisor == 0)
      return with_one_nan((special != 0 ? special : signed_zero(how)) / divisor);
    const auto quotient = top.value.template over<Weighted>(bottom.value);
    const int exponent = top.exponent - bottom.exponent;
    DoubleDouble<double> x = exact_sum(quotient.high, quotient.low);
    if (quotient.has_lost() &&
        (!quotient.is_certain(false) || magnitude(x.low) <= quotient.margin(x))) {
      // The quotient is too near a double, or a tie between two, for the estimate to decide.
      // Multiplying that point back, exactly, tells on which side of it the quotient lies.
      const double half = (neighbour(x) - x.high) * 0.5;
      x.low = magnitude(x.low) < magnitude(half) * 0.5 ? 0 : half;
      const int side =
          sign_of_difference(own, x, exponent, divisor_digits()) * (divisor < 0 ? -1 : 1);
      x = exact_sum(x.high, x.low + side * magnitude(x.high) * 0x1p-80);
    }
    return scaled_and_rounded(x, exponent, how.narrow);
  }
};

}  // namespace FX_ISA
}  // namespace fx
