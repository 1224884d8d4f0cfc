// The ops that take a second number with each value: its weight, or the mean to measure it from.
// V is a Complex, with the value as its real part and the other number as its imaginary part.
#pragma once
#include "ops.h"

namespace fx {
inline namespace FX_ISA {

template <class V> struct PairOp : OpDefaults {
  static constexpr bool paired = true, counts = true, rolls = false;
  using R = Real<V>;
  R n;
  template <class M> static FX_INLINE R counted(M keep) { return where(keep, one<R>(), R{}); }
  // The result of a spread with these degrees of freedom. As in NumPy, none makes it infinite.
  static FX_INLINE R spread(R squares, R freedom, const FinishOptions& how) {
    const R variance = squares / where(freedom < 0.0, R{}, freedom);
    return how.take_sqrt ? Lanes<R>::square_root(variance) : variance;
  }
  // For a spread of deviations that were multiplied by `scale`.
  static FX_INLINE R unscaled(R spread, R scale, const FinishOptions& how) {
    return how.take_sqrt ? spread / scale : spread / scale / scale;
  }
};

template <class V> struct WeightedMean : PairOp<V> {
  static constexpr bool weighted = true;
  using R = Real<V>;
  R total, weight;
  static FX_INLINE WeightedMean identity() { return {{{}, R{}}, R{}, R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    merge({{{}, this->counted(keep)}, where(keep, x.re * x.im, R{}), where(keep, x.im, R{})});
  }
  FX_INLINE void merge(const WeightedMean& other) {
    this->n += other.n, total += other.total, weight += other.weight;
  }
  FX_INLINE R finish(const FinishOptions&) const {
    return where(weight == 0.0, splat<R>(not_a_number()), total / weight);
  }
};

// Deviations beyond these have their squares summed in another unit, so as to stay in range.
constexpr double kTinyDeviation = 0x1p-400, kHugeDeviation = 0x1p400;
constexpr double kGrow = 0x1p600, kShrink = 0x1p-600;

// The weighted sums of the deviations from a centre, and of their squares. Each merge moves the
// centre to the mean by the weights' magnitudes, which unlike the true mean lies among the values
// even where weights cancel.
//
// To keep the state small, `n` does not count. It is 0 for no values, and otherwise what the
// deviations are multiplied by: 1, kGrow or kShrink.
template <class V> struct WeightedVar : PairOp<V> {
  static constexpr bool weighted = true, spreads = true;
  using R = Real<V>;
  R weight, magnitudes, centre, first, second;
  static FX_INLINE WeightedVar identity() { return {{{}, R{}}, R{}, R{}, R{}, R{}, R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    x = where(keep, x, V{});
    const R nought = x.re - x.re;  // NaN for an infinity
    merge({{{}, this->counted(keep)}, x.im, magnitude(x.im), x.re, nought, nought});
  }
  FX_INLINE void merge(WeightedVar other) {
    centre = where(magnitudes == 0.0, other.centre, centre);
    other.centre = where(other.magnitudes == 0.0, centre, other.centre);
    const R gap = other.centre - centre;
    const auto rare =
        either(either(is_scaled(), other.is_scaled()),
               either(magnitude(gap) > kHugeDeviation, is_below(gap, kTinyDeviation)));
    if (in_any_lane(rare)) return void(*this = merge_scaled(copy(), other.copy()));
    join(other, [](R x, R y) { return x - y; }, [](R x, R by) { return x + by; });
    this->n = where(this->n == 0.0, other.n, this->n);
  }
  FX_INLINE R finish(const FinishOptions& how) const {
    const R squares = oriented(second - first * (first / weight));
    const auto rounded_below_zero = both(squares < 0.0, magnitude(weight) == magnitudes);
    const R scaled = this->spread(where(rounded_below_zero, R{}, squares), freedom(how), how);
    return where(weight == 0.0, splat<R>(not_a_number()), this->unscaled(scaled, this->n, how));
  }
  FX_INLINE R freedom(const FinishOptions& how) const { return oriented(weight - how.ddof); }
  // Where the weights add up to less than 0, both sides of the quotient change their sign.
  FX_INLINE R oriented(R x) const { return where(weight < 0.0, R(0.0 - x), x); }

  FX_INLINE auto is_scaled() const { return both(this->n != 0.0, this->n != 1.0); }
  FX_INLINE WeightedVar copy() const {
    return {{{}, this->n}, weight, magnitudes, centre, first, second};
  }
  // `apart(x, y)` is x - y as a deviation, and `moved(x, by)` the reverse.
  template <class Apart, class Moved>
  FX_INLINE void join(WeightedVar other, Apart apart, Moved moved) {
    // From the heavier side, so that a far and light one costs no accuracy.
    const auto lighter = magnitudes < other.magnitudes;
    const R from = where(lighter, other.centre, centre), to = where(lighter, centre, other.centre);
    const R all = magnitudes + other.magnitudes;
    const R share = where(lighter, magnitudes, other.magnitudes) / where(all == 0.0, one<R>(), all);
    const R mean = moved(from, apart(to, from) * share);
    shift(apart(mean, centre)), other.shift(apart(mean, other.centre));
    weight += other.weight, magnitudes = all, centre = mean;
    first += other.first, second += other.second;
  }
  FX_INLINE void shift(R by) {
    const R moved = first - by * weight;
    second -= by * (first + moved);
    first = moved;
  }
  FX_INLINE void rescale(R scale) {
    const R ratio = where(either(this->n == 0.0, second == 0.0), one<R>(), scale / this->n);
    first *= ratio, second = second * ratio * ratio;
  }
  // Where the scale is 1, it gives the bits of the plain merge.
  static FX_NOINLINE WeightedVar merge_scaled(WeightedVar a, WeightedVar b) {
    const R gap = magnitude(b.centre - a.centre);
    const auto huge = either(gap > kHugeDeviation, either(a.n == kShrink, b.n == kShrink));
    const auto tiny =
        both(both(gap < kTinyDeviation, either(gap > 0.0, either(a.n == kGrow, b.n == kGrow))),
             both(either(a.n == kGrow, a.second == 0.0), either(b.n == kGrow, b.second == 0.0)));
    // Centres shrink before they are subtracted and grow after it, so that neither overflows.
    const R shrink = where(huge, splat<R>(kShrink), one<R>());
    const R grow = where(both(tiny, !huge), splat<R>(kGrow), one<R>());
    a.rescale(shrink * grow), b.rescale(shrink * grow);
    a.join(
        b, [=](R x, R y) { return (x * shrink - y * shrink) * grow; },
        [=](R x, R by) { return (x * shrink + by / grow) / shrink; });
    a.n = where(a.n + b.n == 0.0, R{}, shrink * grow);
    return a;
  }
};

// A variance about a given mean. Tiny, ordinary and huge deviations each have a sum of their own.
template <class V> struct VarAbout : PairOp<V> {
  static constexpr bool spreads = true;
  using R = Real<V>;
  R tiny, ordinary, huge;
  static FX_INLINE VarAbout identity() { return {{{}, R{}}, R{}, R{}, R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    x = where(keep, x, V{});
    const R deviation = x.re - x.im;
    const auto low = magnitude(deviation) < kTinyDeviation;
    const auto high = magnitude(deviation) > kHugeDeviation;
    const V far = where(high, x, V{}) * splat<R>(kShrink);
    const R small = where(low, deviation, R{}) * kGrow, large = far.re - far.im;
    const R plain = where(either(low, high), R{}, deviation);
    merge({{{}, this->counted(keep)}, small * small, plain * plain, large * large});
  }
  FX_INLINE void merge(const VarAbout& other) {
    this->n += other.n, tiny += other.tiny, ordinary += other.ordinary, huge += other.huge;
  }
  FX_INLINE R finish(const FinishOptions& how) const {
    const auto high = huge != 0.0, low = ordinary == 0.0;
    const R lower = where(high, ordinary, where(low, R{}, tiny)) * kShrink * kShrink;
    const R squares = where(high, huge, where(low, tiny, ordinary)) + lower;
    const R scale = where(high, splat<R>(kShrink), where(low, splat<R>(kGrow), one<R>()));
    return this->unscaled(this->spread(squares, freedom(how), how), scale, how);
  }
  FX_INLINE R freedom(const FinishOptions& how) const { return this->n - how.ddof; }
};

}  // namespace FX_ISA
}  // namespace fx
