// Long integers that many threads add to at once. They lose nothing, and additions commute, so the
// order of the threads cannot show.
//
// An integer is a row of signed 32-bit digits, where digit k counts 2^(32 k); k may be negative.
// Atomics in shared memory are native only in 32 bits, so each addition hands its own carry on. As
// the digits are signed, a sum that changes its sign does not ripple through all of them.
#pragma once
#include "../../_kernels/ops/fixed_point.h"
#include "../threads.cuh"

namespace fx {

// Adds x to a digit, and returns the carry. `old` gets what the digit held.
FX_INLINE u32 add_to_digit(u32* digit, u32 x, u32& old) {
  old = atomicAdd(digit, x);
  return i32(old + x) < i32(old);
}

// Adds a signed x. The integer must have digits enough for the total, with a bit to spare.
FX_INLINE void add_and_carry(u32* digit, int pitch, i32 x) {
  FX_ROLLED for (u32 old; x; digit += pitch) x = (x >> 31) + i32(add_to_digit(digit, u32(x), old));
}

// A number of up to 128 bits, times 2^exponent.
struct Term {
  u64 low, high;  // in two's complement, with `negative` as the sign
  bool negative;
  int exponent;

  // Adds its N digits, from `first` on, which is that of its exponent. Returns what that one held.
  // With `Spare`, the last digit has room for the sign and a carry.
  template <int N, bool Spare> FX_INLINE u32 add_to(u32* first, int pitch) const {
    const u32 parts[] = {0, u32(low), u32(low >> 32), u32(high), u32(high >> 32), -u32(negative)};
    u32 carry = 0, x, old[N];
    FX_UNROLL for (int k = 0; k < N; ++k) {
      x = __funnelshift_l(parts[k], parts[k + 1], exponent) + carry;
      carry = add_to_digit(first + k * pitch, x, old[k]) | u32(x < carry && !(Spare && k == N - 1));
    }
    add_and_carry(first + N * pitch, pitch, i32(carry) + (Spare ? i32(x) >> 31 : -i32(negative)));
    return old[0];
  }
};

// What is known about the terms that numbers of type T make. An integer's exponent is 0.
template <class T> struct Terms {
  static constexpr bool floats = is_float<T>, wide = sizeof(T) == 8;
  static constexpr int bits = !floats ? 8 * sizeof(T) : wide ? 53 : 24;
  static constexpr int least_exponent = !floats ? 0 : wide ? -1074 : -149;
  static constexpr int most_exponent = !floats ? 0 : wide ? 971 : 104;
  // The digits that a term and its square reach into.
  static constexpr int digits = (bits + 31 * floats + 31) / 32;
  static constexpr int square_digits = (2 * bits + 30 * floats + 31) / 32;

  // Of a float whose leading 32 bits, without the sign, are these.
  static FX_INLINE int exponent(u32 leading) {
    const int field = leading >> (wide ? 20 : 23);
    return (field > 1 ? field : 1) - 1 + least_exponent;
  }
  static FX_INLINE u32 leading_bits(T x) {
    return u32(bit_cast<Unsigned<T>>(x) >> (8 * sizeof(T) - 32)) & 0x7fffffff;
  }
  static FX_INLINE Unsigned<T> size(T x) {
    using U = Unsigned<T>;
    if constexpr (!floats) {
      return is_negative(x) ? -U(x) : U(x);
    } else {
      constexpr U kLeading = U(1) << (bits - 1);
      return (bit_cast<U>(x) & (kLeading - 1)) |
             (leading_bits(x) >> (wide ? 20 : 23) ? kLeading : 0);
    }
  }
  static FX_INLINE bool is_negative(T x) {
    if constexpr (same<T, u64>) return false;
    else return x < 0;
  }

  // A number that is not finite gets an exponent beyond `most_exponent`.
  static FX_INLINE Term of(T x) {
    using Signed = typename Choose<wide, i64, i32>::type;
    const i64 whole = Signed(is_negative(x) ? -size(x) : size(x));
    const bool negative = floats ? whole < 0 : is_negative(x);
    if constexpr (!floats) return {u64(whole), -u64(negative), negative, 0};
    else return {u64(whole), u64(whole >> 63), negative, exponent(leading_bits(x))};
  }
  static FX_INLINE Term square_of(T x) {
    const u64 root = size(x);
    return {root * root, wide ? __umul64hi(root, root) : 0, false, 2 * of(x).exponent};
  }
};

// An integer that no thread changes any more.
struct Integer {
  const u32* words;
  int digit_0, pitch, first, end;  // it has the digits from `first` up to `end`

  FX_INLINE i32 at(int k) const { return words[digit_0 + k * pitch]; }
  FX_INLINE i32 digit(int k) const { return k >= first && k < end ? at(k) : 0; }
  // The same number, without zeros at its ends.
  FX_INLINE Integer trimmed() const {
    Integer own = *this;
    while (own.first < own.end && !at(own.first)) ++own.first;
    while (own.first < own.end && !at(own.end - 1)) --own.end;
    return own;
  }
};

// As much of an integer as its rounding depends on. The digits come one by one, the lowest first.
struct Head {
  i32 leading[3] = {}, rest = 0;   // `rest` is the next digit that is not 0
  int top = 0;                     // the place of the first of `leading`
  i32 recent[2] = {}, before = 0;  // the last two digits, and the last earlier one that is not 0

  static FX_INLINE Head of(const Integer& x) {
    Head head;
    FX_ROLLED for (int k = x.first; k < x.end; ++k) head.take(k, x.at(k));
    return head;
  }
  FX_INLINE void take(int place, i32 digit) {
    if (digit) {
      leading[0] = digit, leading[1] = recent[0], leading[2] = recent[1];
      rest = before, top = place;
    }
    if (recent[1]) before = recent[1];
    recent[1] = recent[0], recent[0] = digit;
  }

  FX_INLINE bool is_zero() const { return !leading[0]; }
  // The number rounds as value() * 2^exponent() does.
  FX_INLINE DoubleDouble<double> value() const {
    const auto first = exact_sum(leading[0] * 0x1p64, leading[1] * 0x1p32);
    const double sticky = rest > 0 ? 0.25 : rest < 0 ? -0.25 : 0;  // only breaks ties
    return exact_sum(first.high, first.low + (leading[2] + sticky));
  }
  FX_INLINE int exponent() const { return 32 * (top - 2); }
  FX_INLINE double rounded() const { return scaled_and_rounded(value(), exponent(), false); }
};

// n * squares - the squares of the sums, with nothing lost. It cannot be negative.
template <int N>
FX_INLINE Head scaled_deviations(u32 n, const Integer (&sums)[N], Integer squares) {
  Head head;
  squares = squares.trimmed();
  Integer own[N];
  int first = squares.first, end = squares.end + 2;
  FX_UNROLL for (int part = 0; part < N; ++part) {
    own[part] = sums[part].trimmed();
    if (own[part].first < own[part].end && 2 * own[part].first < first) first = 2 * own[part].first;
  }
  i64 carry = 0;
  FX_ROLLED for (int k = first; k < end; ++k) {
    i64 low = carry, high = 0;
    const auto add = [&](i64 product) { low += u32(product), high += product >> 32; };
    add(i64(n) * squares.digit(k));
    FX_UNROLL for (const Integer& x : own) {
      const int stop = int(least(x.end, k - x.first + 1));
      FX_ROLLED for (int j = int(most(x.first, k - x.end + 1)); j < stop; ++j) {
        add(-i64(x.at(j)) * x.at(k - j));
      }
    }
    head.take(k, i32(low));
    carry = high + ((low - i32(low)) >> 32);
  }
  return head;
}

}  // namespace fx
