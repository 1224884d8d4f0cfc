// The inner loops that find the bins of values.
#pragma once
#include "../microkernels.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// Even bins: a value is at or above the nearest edge if its place is, unless the two are so near
// that rounding could decide. Only then is the edge itself read.
template <class T, int N>
FX_INLINE auto bin_evenly(i64* to, const char* from, const BinSearch& bins, T low, T high) {
  using V = Pack<T, N>;
  using D = Pack<double, N>;
  using I = Pack<i64, N>;
  constexpr double round_to_integer = 0x1.8p52;
  const V given = read<V>(from);
  const auto inside = both(given >= low, given <= high);
  const V x = where(inside, given, splat<V>(low));
  const D place = difference(x, splat<V>(low)) * bins.scale, rounded = place + round_to_integer;
  const D beyond = place - (rounded - round_to_integer);
  const I nearest = bit_cast<I>(rounded) - bit_cast<i64>(round_to_integer);
  auto below = beyond < 0.0;
  if (in_any_lane(both(inside, magnitude(beyond) <= bins.margin))) {
    V edge{};
    if constexpr (N == 1) {
      edge = read<T>(bins.edges + 8 * nearest);
    } else {
      FX_UNROLL for (int i = 0; i < N; ++i)
        edge[i] = read<T>(bins.edges + 8 * nearest[i]);
    }
    below = x < edge;
  }
  const I bin = where(either(below, nearest == bins.count), nearest - 1, nearest);
  const I result = where(inside, bin, splat<I>(kDropped));
  write(to, result);
  return result;
}

// Other bins: a cell gives the first candidate, and each pass halves the rest without a branch.
template <class T>
bool bin_by_search(i64* __restrict to, const char* __restrict from, i64 n, const BinSearch bins) {
  const auto edge = [&](i64 k) { return read<T>(bins.edges + 8 * k); };
  const T low = edge(0), high = edge(bins.count);
  for (i64 i = 0; i < n; ++i) to[i] = bins.cell(read<T>(from + 8 * i));
  for (i64 i = 0; i < n; ++i) prefetch<1>(from + 8 * (n + i)), to[i] = bins.candidates[to[i]];
  for (i64 step = (i64(1) << bins.depth) / 2; step > 0; step /= 2) {
    for (i64 i = 0; i < n; ++i) {
      // Pinned, since a vector's gather is slower than its loads are one by one.
      const i64 bin = pinned(to[i]), probe = least(bin + step, bins.count - 1);
      to[i] = bin + ((probe - bin) & -i64(edge(probe) <= read<T>(from + 8 * i)));
    }
  }
  i64 signs = 0;
  for (i64 i = 0; i < n; ++i) {
    const T x = read<T>(from + 8 * i);
    signs |= to[i] = both(x >= low, x <= high) ? to[i] : kDropped;
  }
  return signs < 0;
}

template <class T> bool bin_as(i64* to, const char* from, i64 n, const BinSearch bins) {
  if (bins.candidates) return bin_by_search<T>(to, from, n, bins);
  constexpr int N = kLanes<T>;
  const T low = read<T>(bins.edges), high = read<T>(bins.edges + 8 * bins.count);
  Vector<i64> signs{};
  i64 i = 0, sign = 0;
  for (; i + N <= n; i += N) {
    prefetch<1>(from + 8 * i + kStreamAhead);
    signs |= bin_evenly<T, N>(to + i, from + 8 * i, bins, low, high);
  }
  for (; i < n; ++i) sign |= bin_evenly<T, 1>(to + i, from + 8 * i, bins, low, high);
  return i64(sign | or_lanes(signs)) < 0;
}

inline bool bin(i64* to, const char* values, i64 n, const BinSearch& bins) {
  if (bins.kind == Kind::float64) return bin_as<double>(to, values, n, bins);
  return bins.kind == Kind::int64 ? bin_as<i64>(to, values, n, bins)
                                  : bin_as<u64>(to, values, n, bins);
}

}  // namespace FX_ISA
}  // namespace fx
