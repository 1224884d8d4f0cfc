// What every kernel of the order statistics shares: reading keys, and storing quantiles.
#pragma once
#include "../../_kernels/ops/quantiles.h"
#include "../keys.cuh"
#include "../sink.cuh"

namespace fx {

// Reads U keys at once. A place that is absent gets the key of a gap: one that `is_there` denies,
// that a mask leaves out, or that a view drops. Returns how many are not absent.
template <class A, class F, int U, class Locate, class IsThere>
FX_INLINE int read_keys(Unsigned<A>* keys, const Source& source, const Keying& keying,
                        Locate locate, IsThere is_there) {
  int inside = 0;
  if constexpr (F::sparse) {
    FX_UNROLL for (int u = 0; u < U; ++u) {
      keys[u] = kGap<Unsigned<A>>;
      if (!is_there(u)) continue;
      const Offsets at[1] = {locate(u)};
      const Batch<F, 1, 1> batch(source, at, {1});
      if (batch.has(0)) keys[u] = keying.key(batch.template value<A>(0)), ++inside;
    }
  } else {
    Batch<F, 1, U> batch(source);
    FX_UNROLL for (int u = 0; u < U; ++u) {
      batch.values[u] = {};
      if (is_there(u)) batch.load(u, source.values.data + locate(u)[Operand::values], 0);
    }
    FX_UNROLL for (int u = 0; u < U; ++u) {
      keys[u] = is_there(u) ? keying.key(batch.template value<A>(u)) : kGap<Unsigned<A>>;
      inside += is_there(u);
    }
  }
  return inside;
}

// The keys of the two values that a quantile lies between.
template <class K> struct Neighbours {
  K low, high;
};

struct OrderSpec {
  Keying keying;
  Target out;
  double first_q;
  const double* q;  // null if there is only one
  i64 quantiles, q_stride;
  i64 statistic, method, skips_nan, min_count;
  Optional fill, nan;

  FX_INLINE double quantile(i64 k) const { return q ? q[k] : first_q; }
  // Where quantile k lies among so many values.
  FX_INLINE Rank rank(i64 present, i64 k) const {
    return part_of(rank_of(most(present, 1), quantile(k), Interpolation(method)));
  }
  FX_INLINE Rank part_of(Rank found) const {
    if (Statistic(statistic) == Statistic::low) return {found.low, 0};
    return Statistic(statistic) == Statistic::high ? Rank{found.high(), 0} : found;
  }

  // Of the places that are `inside` a slice, so many are `present`, and the others are gaps. If
  // those have no result, this stores what stands for it, and returns true.
  template <class To> FX_INLINE bool store_blank(i64 offset, i64 present, i64 inside) const {
    const bool is_spoiled = !skips_nan && present < inside;
    if (!is_spoiled && present >= min_count) return false;
    const Optional& blank = is_spoiled ? nan : fill;
    out.store_bytes<To>(offset, blank.low, blank.high);
    return true;
  }

  // The average rank of a value that has so many `below` it, and so many `equal` with itself.
  template <class To>
  FX_INLINE void store_rank(i64 offset, bool has_own, i64 below, i64 equal, i64 present,
                            i64 inside) const {
    if (store_blank<To>(offset, present, inside)) return;
    if (has_own) out.store<To>(offset, double(below) + double(equal + 1) / 2);
    else out.store_bytes<To>(offset, nan.low, nan.high);
  }

  template <class A, class To, class K>
  FX_INLINE void store_between(i64 offset, Neighbours<K> keys, double share) const {
    const auto low = keying.value<A>(keys.low);
    const bool is_whole = (same<To, Dynamic> ? Kind(out.type.kind) : kind_of<To>) <= Kind::uint64;
    if constexpr (same<A, u64>) {
      const Between x = Between::of(low, share > 0 ? keying.value<A>(keys.high) : low, share);
      if (is_whole) out.store<To>(offset, i64(x.to_even()));
      else out.store<To>(offset, x.to_double(keying.bias != 0));
    } else if (share > 0) {
      const double x = interpolate(double(low), double(keying.value<A>(keys.high)), share);
      if (is_whole) out.store<To>(offset, i64(x + 0x1.8p52 - 0x1.8p52));  // half to even
      else out.store<To>(offset, x);
    } else {
      out.store<To>(offset, low);
    }
  }

  // Stores quantile k of a slice. `find(rank)` gives its Neighbours; the higher one is only used
  // if the rank has a share.
  template <class A, class To, class Find>
  FX_INLINE void store(i64 offset, i64 k, i64 present, i64 inside, Find find) const {
    offset += k * q_stride;
    if (store_blank<To>(offset, present, inside)) return;
    const Rank own = rank(present, k);
    if (Statistic(statistic) == Statistic::share) out.store<To>(offset, own.share);
    else store_between<A, To>(offset, find(own), own.share);
  }
};

}  // namespace fx
