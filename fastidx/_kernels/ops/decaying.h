// The ops of scans alone, in which values count for less as they age. The order of the values
// matters: `merge` takes in later ones. In place of a position, `update` gets the factor by which
// all earlier weights are multiplied at each step.
#pragma once
#include "ops.h"

namespace fx {
inline namespace FX_ISA {

// Weights end at 0 before they would become subnormal, which is slow.
template <class V> FX_INLINE V aged(V weight, V factor) {
  return where(weight < 0x1p-960, V{}, weight) * factor;
}

// x * weight, but NaN and infinities never fade, so that it cannot matter where a weight ended.
template <class V> FX_INLINE V weighed(V x, V weight) {
  return where(magnitude(x) < highest<V>(), x * weight, x);
}

// The sum of the values, each times the factor to the power of its age.
template <class V> struct DecayedSum : OpDefaults {
  static constexpr bool decays = true, rolls = false;
  V total, age;  // the latter is what an earlier value's weight would be by now
  static FX_INLINE DecayedSum identity() { return {{}, V{}, one<V>()}; }
  template <class M> FX_INLINE void update(V x, V factor, M keep) {
    total = weighed(total, factor) + where(keep, x, V{}), age = aged(age, factor);
  }
  FX_INLINE void merge(const DecayedSum& later) {
    total = weighed(total, later.age) + later.total, age = aged(age, later.age);
  }
  FX_INLINE V finish(const FinishOptions&) const { return total; }
};

// The mean with those weights. It is kept as a mean, so that it neither overflows, nor is lost in
// a long gap, nor strays from a constant.
template <class V> struct Ewm : OpDefaults {
  static constexpr bool decays = true, rolls = false;
  V mean, weight, age;
  static FX_INLINE Ewm identity() { return {{}, V{}, V{}, one<V>()}; }
  template <class M> FX_INLINE void update(V x, V factor, M keep) {
    const V old = aged(weight, factor), share = 1.0 / (old + 1.0);
    mean = where(keep, blended(x, old * share, share), mean);
    weight = where(keep, old + 1.0, old), age = aged(age, factor);
  }
  FX_INLINE void merge(const Ewm& later) {
    const V old = aged(weight, later.age), all = old + later.weight;
    mean = where(later.weight > 0.0, blended(later.mean, old / all, later.weight / all), mean);
    weight = all, age = aged(age, later.age);
  }
  FX_INLINE V finish(const FinishOptions&) const { return mean; }

  FX_INLINE V blended(V x, V own, V share) const {
    return where(x == mean, x, weighed(mean, own) + weighed(x, share));
  }
};

// A weight that has ended at 0 cannot tell whether there were any values, but their count can.
template <class V> struct NanEwm : SkipNan<V, Ewm<V>> {
  static FX_INLINE NanEwm identity() { return {SkipNan<V, Ewm<V>>::identity()}; }
  FX_INLINE void merge(const NanEwm& later) {
    SkipNan<V, Ewm<V>>::merge(later);
    const auto faded = both(later.n > 0.0, later.weight == 0.0);
    this->mean = where(faded, weighed(this->mean, V{}) + later.mean, this->mean);
  }
};

// Any of those, for values that come at uneven times. Each is paired with the log of the factor by
// which the earlier ones age before it.
template <template <class> class Op> struct Timed {
  template <class V> struct Form : Op<Real<V>> {
    static constexpr bool paired = true;
    static FX_INLINE Form identity() { return {Op<Real<V>>::identity()}; }
    template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
      Op<Real<V>>::update(x.re, exp_negative(x.im), keep);
    }
  };
};

// The last value that is not NaN, unless more than `ddof` places have followed it.
template <class V> struct Recent : OpDefaults {
  static constexpr bool decays = true, rolls = false;
  using Age = Floating<Real<V>>;
  V value;
  Age age;
  static FX_INLINE V gap() {
    if constexpr (is_float<V>) return splat<V>(not_a_number());
    else return lowest<V>();
  }
  static FX_INLINE Recent identity() { return {{}, gap(), Age{}}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    const auto is_new = both(keep, is_number(x));
    value = where(is_new, x, value), age = where(is_new, Age{}, age + 1.0);
  }
  FX_INLINE void merge(const Recent& later) {
    const auto is_new = is_number(later.value);
    value = where(is_new, later.value, value), age = where(is_new, later.age, age + later.age);
  }
  FX_INLINE V finish(const FinishOptions& how) const { return where(age > how.ddof, gap(), value); }
};

}  // namespace FX_ISA
}  // namespace fx

// In the format of the lists in lists.h.
#define FX_DECAYING_OPS(X)                             \
  X("decayedsum", DecayedSum, doubles)                 \
  X("ewm", Ewm, doubles)                               \
  X("nanewm", NanEwm, doubles)                         \
  X("timeddecayedsum", Timed<DecayedSum>::Form, pairs) \
  X("timedewm", Timed<Ewm>::Form, pairs)               \
  X("nantimedewm", Timed<NanEwm>::Form, pairs)         \
  X("nanrecent", Recent, wide_or_times)
