// Numbers as unsigned keys, which ascend as the numbers do. -0 is below +0.
#pragma once
#include "threads.cuh"

namespace fx {

constexpr u64 kSignBit = 1ull << 63;

// A is a double or a 64-bit integer.
template <class A> FX_INLINE u64 key_of(A x) {
  if constexpr (is_float<A>) {
    const u64 bits = bit_cast<u64>(x);
    return bits & kSignBit ? ~bits : bits | kSignBit;
  } else {
    return same<A, i64> ? u64(x) ^ kSignBit : u64(x);
  }
}
template <class A> FX_INLINE A value_of(u64 key) {
  if constexpr (is_float<A>) return bit_cast<A>(key & kSignBit ? key ^ kSignBit : ~key);
  else return A(same<A, i64> ? key ^ kSignBit : key);
}

}  // namespace fx
