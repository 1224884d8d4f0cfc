// Order statistics of 2-D windows of bytes, from a cumulative histogram of each column.
#pragma once
#include "../order/microkernels.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// `Count` holds the height of a window, and `Total` the number of its values.
template <class Count, class Total> struct Histograms {
  // Zeros and then ones. The cumulative histogram of any single key is a slice of this.
  struct Step {
    Count at[2 * kByteKeys];
    constexpr Step() : at() {
      for (int i = kByteKeys; i < 2 * kByteKeys; ++i) at[i] = 1;
    }
    const Count* of(char key) const { return at + kByteKeys / 2 - i8(key); }
  };

  static constexpr HistogramLoops table() { return {kByteKeys * sizeof(Count), advance, find}; }

  static void advance(char* histograms, const char* entering, const char* leaving, i64 n) {
    using V = Vector<Count>;
    Count* columns = reinterpret_cast<Count*>(histograms);
    static constexpr Step step;
    for (i64 j = 0; j < n; ++j, columns += kByteKeys) {
      const Count* const more = step.of(entering[j]);
      const Count* const less = leaving ? step.of(leaving[j]) : step.at;
      FX_UNROLL for (int at = 0; at < kByteKeys; at += kLanes<Count>)
        write(columns + at, read<V>(columns + at) + read<V>(more + at) - read<V>(less + at));
    }
  }

  // A window's histogram is kept only for a band of keys, which is moved when the rank leaves it.
  static void find(char* to, const char* columns, i64 size, i64 n, i64 rank) {
    using V = Vector<Total>;
    constexpr int kBand = 32, N = kLanes<Total>, U = kBand / N, kLast = kByteKeys - kBand;
    V counts[U] = {};
    i64 low = kLast / 2;
    const auto column = [&](i64 j, int u) {
      return load<Total, N, Count>(columns + (j * kByteKeys + low + u * N) * sizeof(Count));
    };
    const auto recount = [&](i64 first) __attribute__((always_inline)) {
      FX_UNROLL for (int u = 0; u < U; ++u)
        counts[u] = column(first, u);
      for (i64 j = first + 1; j < first + size; ++j) {
        FX_UNROLL for (int u = 0; u < U; ++u)
          counts[u] += column(j, u);
      }
    };
    recount(0);
    for (i64 j = 0;; ++j) {
      for (i64 jump = kBand / 2;; jump = kBand - 1) {
        int below = 0;
        FX_UNROLL for (int u = 0; u < U; ++u)
          below += first_lane(counts[u] > Total(rank));
        to[j] = char(low + below - kByteKeys / 2);
        if (__builtin_expect(below < kBand && (below > 0 || low == 0), true)) break;
        low = below ? least(low + jump, kLast) : low - least(low, jump);
        recount(j);
      }
      if (j + 1 == n) return;
      FX_UNROLL for (int u = 0; u < U; ++u)
        counts[u] += column(j + size, u) - column(j, u);
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
