// Sums of narrow integers in lanes only twice as wide, at the speed of memory.
#pragma once
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

template <class T>
constexpr bool is_narrow_integer = same<T, Bool> || (std::is_integral_v<T> && sizeof(T) < 8);

// A lane holds two elements, which are summed apart. Signed ones are first made unsigned by a bias.
template <class T> struct PairSums {
  using Lane = typename UnsignedOf<2 * sizeof(T)>::type;
  static constexpr int bits = 8 * sizeof(T), elements = kVectorBytes / sizeof(T);
  static constexpr u64 bias = std::is_signed_v<T> ? 1ull << (bits - 1) : 0;
  static constexpr i64 capacity = 256;  // 16-bit lanes hold 257 bytes before they can overflow

  // `both` adds whole lanes and may wrap: the odd elements are taken out of it at the end.
  Vector<Lane> both{}, odd{};

  FX_INLINE void add(const char* from) {
    Vector<Lane> x;
    if constexpr (same<T, Bool>) x = bit_cast<Vector<Lane>>(load<u8, elements, Bool>(from));
    else x = read<Vector<Lane>>(from) ^ Lane(bias | bias << bits);
    both += x;
    odd += x >> bits;
  }
  FX_INLINE Vector<Lane> even() const { return both - (odd << bits); }
};

// The lanes of `x`, added in pairs until they have 64 bits.
template <class V> FX_INLINE Vector<u64> add_pairs(V x) {
  using S = Scalar<V>;
  if constexpr (sizeof(S) == 8) {
    return x;
  } else {
    using Wide = typename UnsignedOf<2 * sizeof(S)>::type;
    const auto pairs = bit_cast<Vector<Wide>>(x);
    return add_pairs((pairs & Wide(S(-1))) + (pairs >> 8 * sizeof(S)));
  }
}

// n is below 2^31, so the sum fits.
template <class T> i64 integer_total(const char* data, i64 n) {
  using Sums = PairSums<T>;
  constexpr int step = 64 / kVectorBytes;
  const i64 vectors = n / Sums::elements;
  Vector<u64> totals{};
  for (i64 v = 0; v < vectors;) {
    Sums sums;
    const i64 end = least(vectors, v + Sums::capacity);
    for (; v + step <= end; v += step) {
      prefetch<64>(data + v * kVectorBytes + kStreamAhead);
      FX_UNROLL for (int u = 0; u < step; ++u) sums.add(data + (v + u) * kVectorBytes);
    }
    for (; v < end; ++v) sums.add(data + v * kVectorBytes);
    totals += add_pairs(sums.even()) + add_pairs(sums.odd);
  }
  i64 total = -i64(Sums::bias) * vectors * Sums::elements;
  FX_UNROLL for (int i = 0; i < kLanes<u64>; ++i) total += totals[i];
  for (i64 i = vectors * Sums::elements; i < n; ++i) total += load<i64, 1, T>(data + i * sizeof(T));
  return total;
}

}  // namespace FX_ISA
}  // namespace fx
