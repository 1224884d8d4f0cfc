// Ordering a few keys in a thread's registers, by Batcher's odd-even merge sort. The compiler drops
// every comparison that a result does not depend on.
#pragma once
#include "spec.cuh"

namespace fx {

template <int N, class K> struct Network {
  K keys[N];

  template <int I, int J> FX_INLINE void exchange() {
    if constexpr (J < N) {
      const K a = keys[I], b = keys[J];
      keys[I] = a < b ? a : b, keys[J] = a < b ? b : a;
    }
  }
  template <int I, int End, int Gap> FX_INLINE void exchange_each() {
    if constexpr (I + Gap < End) exchange<I, I + Gap>(), exchange_each<I + 2 * Gap, End, Gap>();
  }
  // Merges the two halves of the keys `Gap` apart, among the `Size` from `Low` on.
  template <int Low, int Size, int Gap> FX_INLINE void merge() {
    if constexpr (2 * Gap < Size) {
      merge<Low, Size, 2 * Gap>(), merge<Low + Gap, Size, 2 * Gap>();
      exchange_each<Low + Gap, least_of<Low + Size - Low % Gap, N>, Gap>();
    } else {
      exchange<Low, Low + Gap>();
    }
  }
  template <int Low = 0, int Size = 64> FX_INLINE void sort() {
    if constexpr (Size > 1 && Low < N) {
      sort<Low, Size / 2>(), sort<Low + Size / 2, Size / 2>();
      if constexpr (Low + Size / 2 < N) merge<Low, Size, 1>();
    }
  }
  // Registers have no addresses, so each bit of the rank chooses between two halves.
  template <int Low = 0, int Size = 64> FX_INLINE K at(u32 rank) const {
    if constexpr (Size == 1) {
      return keys[Low];
    } else if constexpr (Low + Size / 2 >= N) {
      return at<Low, Size / 2>(rank);
    } else {
      const K a = at<Low, Size / 2>(rank), b = at<Low + Size / 2, Size / 2>(rank);
      return a ^ ((a ^ b) & (K(0) - (rank / (Size / 2) & 1)));  // `?` would index local memory
    }
  }

  // For keys among which there is no gap, and which are enough for a result.
  template <class A, class To> FX_INLINE void store_median(const OrderSpec& how, i64 offset) {
    sort();
    how.store_between<A, To>(offset, Neighbours<K>{keys[(N - 1) / 2], keys[N / 2]},
                             N % 2 ? 0 : 0.5);
  }

  template <class A, class To> FX_INLINE void store(const OrderSpec& how, i64 offset, int inside) {
    // Or else the compiler would sort before it chooses between this and `store_median`.
    FX_UNROLL for (K& key : keys)
      hide_from_compiler(key);
    sort();
    int present = inside;
    if (how.keying.has_gaps) {
      present = 0;
      FX_UNROLL for (const K key : keys)
        present += key != kGap<K>;
    }
    FX_ROLLED for (int k = 0; k < how.quantiles; ++k) {
      how.store<A, To>(offset, k, present, inside, [&](Rank rank) {
        return Neighbours<K>{at(u32(rank.low)), rank.share > 0 ? at(u32(rank.low) + 1) : K(0)};
      });
    }
  }
};

}  // namespace fx
