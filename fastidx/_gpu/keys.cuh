// Numbers as unsigned keys, which ascend as the numbers do. -0 is below +0.
#pragma once
#include "elements.cuh"

namespace fx {

template <class K> constexpr K kTopBit = K(1) << (8 * sizeof(K) - 1);

// A has 32 or 64 bits.
template <class A, class K = Unsigned<A>> FX_INLINE K key_of(A x) {
  const K bits = bit_cast<K>(x);
  if constexpr (is_float<A>) return bits ^ ((K(0) - (bits >> (8 * sizeof(K) - 1))) | kTopBit<K>);
  else return same<A, K> ? bits : bits ^ kTopBit<K>;
}
template <class A, class K = Unsigned<A>> FX_INLINE A value_of(K key) {
  if constexpr (is_float<A>) return bit_cast<A>(key & kTopBit<K> ? key ^ kTopBit<K> : ~key);
  else return A(same<A, K> ? key : key ^ kTopBit<K>);
}

// The key of a gap, which is a NaN or a NaT. The greatest integer may have it too.
template <class K> constexpr K kGap = ~K(0);

// The keys of an array's values, which are read as an A: a float, or an unsigned integer. Equal
// values have equal keys, so -0 counts as 0. keys.py fills this.
struct Keying {
  u64 bias;  // is added to an integer
  i64 bits;  // that a value's key has
  i64 has_gaps;

  template <class A, class K = Unsigned<A>> FX_INLINE K key(A x) const {
    if constexpr (is_float<A>) return x == x ? key_of(A(x + A(0))) : kGap<K>;
    else return x + K(bias);
  }
  // A signed integer of 64 bits stays in two's complement.
  template <class A, class K> FX_INLINE auto value(K key) const {
    if constexpr (is_float<A>) return value_of<A>(key);
    else if constexpr (same<A, u32>) return i64(key) - i64(bias);
    else return key - bias;
  }
};

}  // namespace fx
