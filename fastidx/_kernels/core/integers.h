// Small helpers for sizes.
#pragma once
#include <algorithm>
#include <cstdlib>

#include "../types.h"

namespace fx {

inline i64 min(i64 a, i64 b) { return std::min(a, b); }
inline i64 max(i64 a, i64 b) { return std::max(a, b); }
inline i64 clamp(i64 x, i64 low, i64 high) { return max(low, min(x, high)); }
inline i64 divide_up(i64 a, i64 b) { return a <= b ? a > 0 : (a - 1) / b + 1; }
inline i64 round_up(i64 a, i64 multiple) { return divide_up(a, multiple) * multiple; }
// The least k with 2^k >= n.
inline int log2_up(i64 n) { return n <= 1 ? 0 : 64 - __builtin_clzll(n - 1); }
inline i64 floor_power_of_two(i64 n) { return n <= 1 ? 1 : i64(1) << (63 - __builtin_clzll(n)); }

// Saturates, so that a cost or a size in bytes of a huge broadcast array cannot wrap.
inline i64 mul_sat(i64 a, i64 b) {
  i64 product;
  return __builtin_mul_overflow(a, b, &product) || product > i64(1) << 61 ? i64(1) << 61 : product;
}

// Where the k-th of `parts` nearly equal parts of n begins.
inline i64 share(i64 n, i64 k, i64 parts) {
  return k == 0 ? 0 : k == parts ? n : n / parts * k + min(k, n % parts);
}

}  // namespace fx
