// Sums of narrow integers in lanes only twice as wide, at the speed of memory.
#pragma once
#include "../ops/ops.h"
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

// The sum of a run of fewer than 2^31 elements.
template <class T> struct IntegerSum {
  using Sums = PairSums<T>;
  static constexpr i64 step = Sums::elements, capacity = Sums::capacity * step;
  Sums sums;
  Vector<u64> totals{};

  FX_INLINE void start() { *this = {}; }
  FX_INLINE void take(const char* from) { sums.add(from); }
  // Must be called after every `capacity` elements.
  FX_INLINE void spill() {
    totals += add_pairs(sums.even()) + add_pairs(sums.odd);
    sums = {};
  }
  // Takes in the elements from i on.
  FX_INLINE Sum<i64> finish(const char* data, i64 i, i64 n) {
    constexpr i64 line = 64 / sizeof(T);
    do {
      const i64 end = least(n, (i / capacity + 1) * capacity);
      for (; i + line <= end; i += line) {
        prefetch<64>(data + i * sizeof(T) + kStreamAhead);
        FX_UNROLL for (i64 j = 0; j < line; j += step)
          take(data + (i + j) * sizeof(T));
      }
      for (; i + step <= end; i += step) take(data + i * sizeof(T));
      spill();
    } while (i + step <= n);
    i64 total = -i64(Sums::bias) * i;
    FX_UNROLL for (int lane = 0; lane < kLanes<u64>; ++lane)
      total += totals[lane];
    for (; i < n; ++i) total += load<i64, 1, T>(data + i * sizeof(T));
    return {{}, total};
  }
};

}  // namespace FX_ISA
}  // namespace fx
