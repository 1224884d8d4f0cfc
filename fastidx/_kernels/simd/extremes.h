// Finds the values among which a variance must check its range: the tiny ones and the huge ones.
#pragma once
#include "../ops/ops.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// 1 for a state that keeps the greatest of its values of type A, -1 for the least, and otherwise 0.
template <class State, class A>
constexpr int extreme_sign = std::is_base_of_v<Max<A>, State> - std::is_base_of_v<Min<A>, State>;

// The least and the greatest magnitude in each lane of doubles, zeros and NaN aside.
template <class R> struct Magnitudes {
  R low = one<R>(), high = one<R>();
  template <class V> FX_INLINE void take(V x) {
    if constexpr (is_complex<V>) {
      take(x.re), take(x.im);
    } else {
      const R size = magnitude(x), below = bit_cast<R>(bit_cast<Bits<R>>(size) - 1);  // NaN for 0
      low = below < low ? below : low, high = size > high ? size : high;
    }
  }
  FX_INLINE auto extreme(double huge = kHugeValue) const {
    return either(high > huge, low < 1 / huge);
  }
};

// Whether any of n doubles is tiny or huge.
FX_INLINE bool has_extreme_values(const char* data, i64 n, double huge = kHugeValue) {
  constexpr int N = least(kLanes<double>, 4), U = 4;  // wider ones slow the scalar code around them
  using V = Pack<double, N>;
  Magnitudes<V> seen[U];
  Magnitudes<double> rest;
  i64 i = 0;
  for (; i + U * N <= n; i += U * N) {
    FX_UNROLL for (int u = 0; u < U; ++u)
      seen[u].take(read<V>(data + 8 * (i + u * N)));
  }
  for (; i < n; ++i) rest.take(read<double>(data + 8 * i));
  auto found = seen[0].extreme(huge);
  FX_UNROLL for (int u = 1; u < U; ++u)
    found |= seen[u].extreme(huge);
  return in_any_lane(found) || rest.extreme(huge);
}

// Whether any of n doubles is tiny. The usual answer is that all are zero, which is quicker to see.
FX_INLINE bool has_tiny_values(const char* data, i64 n) {
  constexpr int N = kLanes<u64>;
  Vector<u64> bits{};
  const i64 whole = n / (4 * N) * (4 * N);
  for (i64 i = 0; i < whole; i += 4 * N) {
    const auto at = [=](int u) { return read<Vector<u64>>(data + 8 * (i + u * N)); };
    bits |= (at(0) | at(1)) | (at(2) | at(3));
  }
  u64 tiny = 0;
  for (i64 i = or_lanes(bits) ? 0 : whole; i < n; ++i)
    tiny |= is_below(read<double>(data + 8 * i), kTinyValue);
  return tiny;
}

}  // namespace FX_ISA
}  // namespace fx
