// Sums over the links between the rows of two tables, as an op and its Ends for the kernels here.
// The values are the other rows, and the weights their terms.
#pragma once
#include "../../_kernels/ops/links.h"
#include "tiles.cuh"

namespace fx {

template <Link What> struct LinkSum : OpDefaults {
  static constexpr bool paired = What != Link::shares;
  double sum, own, nan_as;

  static FX_INLINE LinkSum identity() { return {}; }
  FX_INLINE void update(Complex<double> x, double, Always) {
    sum = add_link<What>(sum, own, link_value<What>(x.re, nan_as), x.im);
  }
  FX_INLINE void update(double x, double, Always) { update({x, 1}, 0, Always{}); }
  FX_INLINE void merge(const LinkSum& other) { sum += other.sum; }
};

// The own rows are at the offsets of the operand `index`, and for shares their terms at those of
// `mask`.
template <Link What, class T> struct Linking {
  static constexpr bool starts_empty = false;
  Axes slots;
  Target out, own, terms;
  double nan_as;

  template <class Op> FX_INLINE Op start(i64 slot, const Offsets& lane_at) const {
    if (slot < 0) return {};
    const double x = own.load<T, double>(slots.locate(slot, lane_at)[Operand::index]);
    return {{}, 0, link_value<What>(x, nan_as), nan_as};
  }
  template <class, class Op>
  FX_INLINE void store(i64 slot, const Offsets& lane_at, const Partial<Op>& state) const {
    const Offsets at = slots.locate(slot, lane_at);
    double sum = state.op.sum;
    if constexpr (What == Link::shares)
      sum = share_of(terms.load<T, double>(at[Operand::mask]), sum);
    out.store<T>(at[Operand::out], sum);
  }
};

}  // namespace fx
