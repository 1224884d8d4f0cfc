// Sums and means that are rounded once. Each is defined over a Total: an Estimate, whose result may
// be a doubt, or a FixedPoint, with which the caller then starts again.
#pragma once
#include "fixed_point.h"
#include "ops.h"

namespace fx {
inline namespace FX_ISA {

// The totals lie first in each state, and all else follows them; _engine/states.py relies on that.
template <template <class> class Total> struct Exactly {
  template <class R, int Parts> struct Totals : OpDefaults {
    static constexpr bool rounds_once = true, associative = Total<R>::is_lossless, rolls = false;
    Total<R> parts[Parts];

    static FX_INLINE Totals identity() {
      if constexpr (Parts == 1) return {{}, {Total<R>::zero()}};
      else return {{}, {Total<R>::zero(), Total<R>::zero()}};
    }
    template <class M> FX_INLINE void add(int part, R x, M keep) {
      parts[part].add(where(keep, x, splat<R>(-0.0)));
    }
    FX_INLINE void merge(const Totals& other) {
      parts[0].merge(other.parts[0]);
      if constexpr (Parts == 2) parts[1].merge(other.parts[1]);
    }
    FX_INLINE bool has_lost() const { return parts[0].has_lost() || parts[Parts - 1].has_lost(); }
  };

  template <class V> struct Sum : Totals<Real<V>, 1 + is_complex<V>> {
    static FX_INLINE Sum identity() { return {Sum::Totals::identity()}; }
    template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
      if constexpr (is_complex<V>) this->add(0, x.re, keep), this->add(1, x.im, keep);
      else this->add(0, x, keep);
    }
    FX_INLINE V finish(const FinishOptions& how) const {
      if constexpr (is_complex<V>) return {this->parts[0].result(how), this->parts[1].result(how)};
      else return this->parts[0].result(how);
    }
    FX_INLINE V finish_over(Real<V> n, const FinishOptions& how) const {
      const Real<V> first = this->parts[0].result_over(n, how);
      if constexpr (is_complex<V>) return {first, this->parts[1].result_over(n, how)};
      else return first;
    }
  };

  // The sum of 64-bit integers, which a double cannot always hold. Each comes as a pair of doubles
  // that add up to it.
  template <class V> struct SplitSum : Sum<Real<V>> {
    static constexpr bool paired = true;
    static FX_INLINE SplitSum identity() { return {Sum<Real<V>>::identity()}; }
    template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
      this->add(0, x.re, keep), this->add(0, x.im, keep);
    }
  };

  template <class V, class Op> struct MeanOf : Counted<V, Op> {
    static FX_INLINE MeanOf identity() { return {Counted<V, Op>::identity()}; }
    FX_INLINE auto finish(const FinishOptions& how) const {
      return this->finish_over(this->n, how);
    }
  };
  template <class V> using Mean = MeanOf<V, Sum<V>>;
  template <class V> using SplitMean = MeanOf<V, SplitSum<V>>;

  // Takes each value with its weight, as the ops of pairs.h do.
  template <class V> struct WeightedMean : Counted<V, Sum<V>> {
    static constexpr bool paired = true, weighted = true;
    static FX_INLINE WeightedMean identity() { return {Counted<V, Sum<V>>::identity()}; }
    template <class M> FX_INLINE void update(V x, Real<V> at, M keep) {
      Counted<V, Sum<V>>::update({x.re * x.im, x.im}, at, keep);
    }
    FX_INLINE auto is_weightless() const { return this->parts[1].is_zero(); }
    FX_INLINE Real<V> finish(const FinishOptions& how) const {
      const Real<V> mean = this->parts[0].result_over(this->parts[1], how);
      return where(is_weightless(), with_bits<Real<V>>(kExactNan), mean);
    }
  };
};

// A 64-bit integer as what SplitSum takes.
template <class T> FX_INLINE Complex<double> split_integer(T x) {
  return {double(x >> 32) * 0x1p32, double(u32(x))};
}

}  // namespace FX_ISA
}  // namespace fx
