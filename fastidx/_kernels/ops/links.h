// What is summed over the links between the rows of two tables, column by column.
#pragma once
#include "numbers.h"

namespace fx {

// As `Link` in _model/calls.py, which says what each one sums.
enum class Link { shares, ties, deviations };

inline namespace FX_ISA {

// A value as a link takes it. Ties compare NaN as `nan_as`.
template <Link What, class V> FX_INLINE V link_value(V x, double nan_as) {
  return What == Link::deviations ? x : where(x == x, x, splat<V>(nan_as));
}

// The sum with one more link. For shares, the term is 1.
template <Link What, class V> FX_INLINE V add_link(V sum, V own, V other, V term) {
  if constexpr (What == Link::deviations) return sum + (own - other) * term;
  else return where(own == other, sum + term, sum);
}

// Most rows have no ties, and need no division.
template <class V> FX_INLINE V share_of(V term, V ties) {
  return where(ties > 0.0, in_any_lane(ties > 1.0) ? term / ties : term, V{});
}

}  // namespace FX_ISA
}  // namespace fx
