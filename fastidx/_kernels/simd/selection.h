// Quickselect and quicksort of keys. Each step parts them from one buffer into another.
// The keys may be a whole slice, so these loops look for Ctrl-C themselves.
#pragma once
#include "../core/threads.h"
#include "../order/microkernels.h"
#include "parting.h"

namespace fx {
inline namespace FX_ISA {

template <class K> struct Selection {
  static constexpr i64 kShort = sizeof(K) == 8 ? 16 : 32;  // up to here, sort_short is faster
  static constexpr i64 kSampled = 384, kSample = 15;       // from here on, a better pivot pays

#ifdef __AVX2__
  static constexpr int N = 32 / sizeof(K);
  using V = Pack<K, N>;

  // Moves the lanes where a comparison holds to the front, and counts them.
  template <class M> static FX_INLINE V parted(V x, M holds, i64& count) {
    const u32 bits = lane_bits(holds);
    count = __builtin_popcount(bits);
    return parted_by(x, bits);
  }
#else
  static constexpr int N = 1;
  using V = K;
  static FX_INLINE V parted(V x, bool holds, i64& count) { return count = holds, x; }
#endif

  // Each vector is written to both ends of the gap, which stays a whole number of vectors long.
  template <bool OrEqual, bool Long>
  static FX_INLINE i64 part(K* to, const K* keys, i64 n, K pivot) {
    K *low = to, *high = to + n;
    const i64 rest = n % N;
    for (i64 i = 0; i < rest; ++i) {
      const K x = keys[i];
      const bool is_low = OrEqual ? x <= pivot : x < pivot;
      *low = high[-1] = x;
      low += is_low, high -= !is_low;
    }
    const V pivots = splat<V>(pivot);
    const auto take = [&](i64 begin, i64 end) __attribute__((always_inline)) {
      for (i64 i = rest + begin, count; i < rest + end; i += N) {
        const V x = read<V>(keys + i), y = parted(x, OrEqual ? x <= pivots : x < pivots, count);
        write(low, y), write(high - N, y);
        low += count, high -= N - count;
      }
    };
    if constexpr (Long) {
      for (i64 at = 0; at < n - rest; at += kWorkPerPiece)
        take(at, least(n - rest, at + kWorkPerPiece)), checkpoint(kWorkPerPiece);
    } else {
      take(0, n - rest);
    }
    return low - to;
  }

  // Each key goes to the place that the count of the keys before it gives. `to` may be `keys`.
  static FX_NOINLINE void sort_short(K* to, const K* keys, i64 n) {
    constexpr int L = least(kLanes<K>, 32 / sizeof(K));
    using Keys = Pack<K, L>;
    using Counts = decltype(Keys{} < Keys{});
    K own[kShort] = {};
    Scalar<Counts> places[kShort];
    __builtin_memcpy(own, keys, n * sizeof(K));
    for (i64 first = 0; first < n; first += L) {
      const Keys x = read<Keys>(own + first);
      Counts before = splat<Counts>(first);
      for (i64 j = 0; j < first; ++j) before += x < splat<Keys>(own[j]);
      for (i64 j = first; j < n; ++j) {
        const Keys y = splat<Keys>(own[j]);
        before -= (y < x) | ((y == x) & (iota<Counts>() > splat<Counts>(j - first)));
      }
      write(places + first, before);
    }
    for (i64 i = 0; i < n; ++i) to[places[i]] = own[i];
  }

  // A key near this rank, but towards the middle. The sample is spread by a hash, so that no order
  // of the keys is a bad one.
  static FX_INLINE K pivot_for(const K* keys, i64 n, i64 rank) {
    u64 hash = u64(n);
    const auto draw = [&] {
      hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15 + 1;
      return keys[static_cast<unsigned __int128>(hash) * u64(n) >> 64];
    };
    if (n < kSampled) {
      const K a = draw(), b = draw(), c = draw(), low = a < b ? a : b, high = a < b ? b : a;
      const K upper = high < c ? high : c;
      return low < upper ? upper : low;
    }
    K sample[kSample];
    for (K& key : sample) key = draw();
    sort_short(sample, sample, kSample);
    return sample[2 + i64(double(rank) / double(n) * (kSample - 4))];
  }

  template <bool Long>
  static FX_NOINLINE i64 split_as(K* to, const K* keys, i64 n, i64 rank, bool& equal) {
    const K pivot = pivot_for(keys, n, rank);
    const i64 low = part<false, Long>(to, keys, n, pivot);
    equal = low == 0;
    return equal ? part<true, Long>(to, keys, n, pivot) : low;
  }

  static FX_INLINE i64 split_at(K* to, const K* keys, i64 n, i64 rank, bool& equal) {
    return n > kWorkPerPiece ? split_as<true>(to, keys, n, rank, equal)
                             : split_as<false>(to, keys, n, rank, equal);
  }

  static i64 split(char* to, const char* keys, i64 n, bool& equal) {
    return split_at(as_keys(to), as_keys(keys), n, n / 2, equal);
  }

  // The ranks count from `base`.
  static void select_from(u64* found, const i64* ranks, i64 count, i64 base, const K* keys, i64 n,
                          K* to, K* other) {
    while (n > kShort) {
      bool equal;
      const i64 low = split_at(to, keys, n, (ranks[0] + ranks[count - 1]) / 2 - base, equal);
      i64 lows = 0;
      while (lows < count && ranks[lows] - base < low) ++lows;
      for (i64 k = 0; equal && k < lows; ++k) found[k] = bit_cast<Unsigned<K>>(to[0]);
      keys = to, std::swap(to, other);
      if (lows == count && equal) return;
      if (lows == count) {
        n = low;
        continue;
      }
      if (lows && !equal) select_from(found, ranks, lows, base, keys, low, to, other);
      found += lows, ranks += lows, count -= lows;
      base += low, keys += low, to += low, other += low, n -= low;
    }
    K sorted[kShort];
    sort_short(sorted, keys, n);
    for (i64 k = 0; k < count; ++k) found[k] = bit_cast<Unsigned<K>>(sorted[ranks[k] - base]);
  }

  static void select(u64* found, const i64* ranks, i64 count, const char* keys, i64 n, char* first,
                     char* second) {
    select_from(found, ranks, count, 0, as_keys(keys), n, as_keys(first), as_keys(second));
  }

  static void sort_into(K* result, const K* keys, i64 n, K* to, K* other) {
    while (n > kShort) {
      bool equal;
      const i64 low = split_at(to, keys, n, n / 2, equal);
      keys = to, std::swap(to, other);
      const auto move = [=](i64 begin, i64 end) {
        __builtin_memmove(result + begin, keys + begin, (end - begin) * sizeof(K));
      };
      if (equal) in_pieces(low, move);
      else sort_into(result, keys, low, to, other);
      result += low, keys += low, to += low, other += low, n -= low;
    }
    sort_short(result, keys, n);
  }

  static void sort(char* to, const char* keys, i64 n, char* first, char* second) {
    sort_into(as_keys(to), as_keys(keys), n, as_keys(first), as_keys(second));
  }

  template <class W>
  static FX_INLINE void bracket_as(Bracketed& found, K* kept, const K* keys, i64 n, K low, K high) {
    using Counts = std::conditional_t<same<W, K>, i64, decltype(W{} < W{})>;
    constexpr i64 step = sizeof(W) / sizeof(K), truth = same<W, K> ? 1 : -1;
    Counts below{}, above_low{}, above_high{};
    i64 between = found.between;
    for (i64 i = 0, count; i < n; i += step) {
      const W x = read<W>(keys + i);
      const auto is_above = x > splat<W>(low);
      below += x < splat<W>(low);
      above_low += is_above, above_high += x > splat<W>(high);
      if constexpr (same<W, K>) kept[between] = x, count = is_above & (x < high);
      else write(kept + between, parted(x, is_above & (x < splat<W>(high)), count));
      between += count;
    }
    const auto total = [](Counts counts) {
      i64 sum = 0;
      if constexpr (same<W, K>) sum = counts;
      else
        for (int i = 0; i < N; ++i) sum += counts[i];
      return sum * truth;
    };
    found.below += total(below), found.between = between;
    found.up_to_low += n - total(above_low), found.up_to_high += n - total(above_high);
  }

  static void bracket(Bracketed& found, char* kept, const char* keys, i64 n, u64 low, u64 high) {
    const i64 whole = n - n % N;
    const K ends[] = {read<K>(&low), read<K>(&high)};
    bracket_as<V>(found, as_keys(kept), as_keys(keys), whole, ends[0], ends[1]);
    bracket_as<K>(found, as_keys(kept), as_keys(keys) + whole, n - whole, ends[0], ends[1]);
  }

  static FX_INLINE K* as_keys(const char* bytes) {
    return reinterpret_cast<K*>(const_cast<char*>(bytes));
  }
};

}  // namespace FX_ISA
}  // namespace fx
