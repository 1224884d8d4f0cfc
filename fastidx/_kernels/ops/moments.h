// The higher moments of one variable, and the moments of two. Like Var, they sum the deviations
// from a centre near the mean, so that a huge mean costs no accuracy.
#pragma once
#include "ops.h"

namespace fx {
inline namespace FX_ISA {

// What a state below finishes as; as `Moment` in _model/ops.py.
enum class Moment { count, cov, corr, slope, skew, kurtosis };

// So many values are taken in about the first of them, before the centre moves to their mean.
constexpr int kUncentredValues = 256;

// What one variable is measured from, and in. R is doubles. With `Whole`, the values and the centre
// are the bits of int64, which a double would round.
//
// Values are multiplied by `unit`, a power of two. It is 1 unless the greatest of them is tiny or
// huge, and keeps the fourth power of any deviation that matters in range.
template <class R, bool Whole> struct Centre {
  static constexpr double kHuge = 0x1p150;
  R at, unit;
  static FX_INLINE Centre identity() { return {R{}, one<R>()}; }

  static FX_INLINE auto is_extreme(R x) {
    return either(magnitude(x) > kHuge, is_below(x, 1 / kHuge));
  }
  static FX_INLINE Centre of(R x) {
    if constexpr (Whole) {
      return {x, one<R>()};
    } else {
      const R size = where(magnitude(x) > 0x1p1022, splat<R>(0x1p1022), magnitude(x));
      const R inverse = bit_cast<R>((2046 - (bit_cast<Bits<R>>(size) >> 52)) << 52);
      const R unit = where(is_extreme(x), inverse, one<R>());
      return {x * unit, unit};
    }
  }
  // The first moment of a single value: 0, or NaN for an infinity.
  FX_INLINE R nought() const { return Whole ? R{} : at - at; }

  // These two add to a mask.
  template <class M> FX_INLINE M or_scaled(M mask) const {
    if constexpr (Whole) return mask;
    else return either(mask, M(unit != 1.0));
  }
  template <class M> FX_INLINE M or_unusual(M mask, R x) const {
    if constexpr (Whole) return mask;
    else return either(or_scaled(mask), M(is_extreme(x)));
  }
  template <class M> static FX_INLINE auto and_present(M keep, R x) {
    if constexpr (Whole) return keep;
    else return both(keep, is_number(x));
  }

  // For an x in the same unit.
  FX_INLINE R deviation(R x) const {
    if constexpr (Whole) return difference(as_unsigned(x), as_unsigned(at));
    else return x - at;
  }
  // Both move to about `by` from this centre. Returns how far each has gone.
  FX_INLINE Complex<R> meet(const Centre& other, R by) {
    R target = at + by;
    if constexpr (Whole) target = bit_cast<R>(displaced(bit_cast<Bits<R>>(at), by));
    const Complex<R> moves{deviation(target), other.deviation(target)};
    return at = target, moves;
  }
  // Gives both the unit of the greater values, and returns the factor for the deviations of each.
  // A side of nothing but zeros, as its squares show, fits any unit.
  FX_INLINE Complex<R> share_unit(R squares, Centre& other, R other_squares) {
    if constexpr (Whole) return {one<R>(), one<R>()};
    unit = where(both(at == 0.0, squares == 0.0), other.unit, unit);
    other.unit = where(both(other.at == 0.0, other_squares == 0.0), unit, other.unit);
    const R common = where(unit < other.unit, unit, other.unit);
    const Complex<R> factors{common / unit, common / other.unit};
    at *= factors.re, other.at *= factors.im, unit = other.unit = common;
    return factors;
  }
  static FX_INLINE Bits<R> as_unsigned(R x) { return bit_cast<Bits<R>>(x) ^ 1ull << 63; }
};

// What the two states share. `Own` has the moments and their centres, all of them fields of type R.
template <class Own, class R> struct CentredOp : OpDefaults {
  static constexpr bool counts = true, spreads = true;
  R n;

  // An update that merges, and so is right for any value, and moves the centre to the mean. The
  // first value may be an outlier, so one is due whenever the count has doubled.
  FX_INLINE auto is_due() const {
    return both(bit_cast<Bits<R>>(n) << 12 == 0, n > kUncentredValues - 1.0);
  }
  template <class M, class V> static FX_NOINLINE Own merged_where(M rare, Own plain, Own old, V x) {
    constexpr int count = sizeof(Own) / sizeof(R);
    struct Fields {
      R at[count];
    };
    old.merge(Own::of_value(x));
    Fields all = bit_cast<Fields>(plain);
    const Fields merged = bit_cast<Fields>(old);
    for (int k = 0; k < count; ++k) all.at[k] = where(rare, merged.at[k], all.at[k]);
    return bit_cast<Own>(all);
  }
  FX_INLINE R freedom(const FinishOptions& how) const { return n - how.ddof; }
  static FX_INLINE R none() { return splat<R>(not_a_number()); }
};

// For the skew and the kurtosis: the sums of the deviations' first four powers.
template <class V> struct Powers : CentredOp<Powers<V>, Floating<V>> {
  using R = Floating<V>;
  using Origin = Centre<R, !is_float<V>>;
  Origin centre;
  R sums[4];
  static FX_INLINE Powers identity() {
    return {{{}, R{}}, Origin::identity(), {R{}, R{}, R{}, R{}}};
  }
  // uint64 is moved into the range of int64, which changes no deviation.
  static FX_INLINE R as_value(V x) {
    if constexpr (same<Scalar<V>, u64>) return bit_cast<R>(x ^ 1ull << 63);
    else return bit_cast<R>(x);
  }
  static FX_INLINE Powers of_value(R x) {
    const Origin own = Origin::of(x);
    return {{{}, one<R>()}, own, {own.nought(), R{}, R{}, R{}}};
  }
  FX_INLINE Powers copy() const {
    return {{{}, this->n}, {centre.at, centre.unit}, {sums[0], sums[1], sums[2], sums[3]}};
  }

  template <class M> FX_INLINE void update(V value, V, M keep) {
    const R x = as_value(value);
    const auto rare = both(keep, centre.or_unusual(this->is_due(), x));
    Powers next = *this;
    next.centre.at = where(both(keep, this->n == 0.0), x, centre.at);
    const R d = where(keep, next.centre.deviation(x), R{}), square = d * d;
    next.sums[0] += d, next.sums[1] += square;
    next.sums[2] += square * d, next.sums[3] += square * square;
    next.n += where(keep, one<R>(), R{});
    if (in_any_lane(rare)) *this = this->merged_where(rare, next.copy(), copy(), x);
    else *this = next;
  }
  FX_INLINE void merge(Powers other) {
    if (in_any_lane(centre.or_scaled(other.centre.or_scaled(this->n < 0.0)))) {
      const Complex<R> factors = centre.share_unit(sums[1], other.centre, other.sums[1]);
      scale(factors.re), other.scale(factors.im);
    }
    centre.at = where(this->n == 0.0, other.centre.at, centre.at);
    other.centre.at = where(other.n == 0.0, centre.at, other.centre.at);
    const R count = this->n + other.n;
    const R first = sums[0] + other.sums[0] + centre.deviation(other.centre.at) * other.n;
    const Complex<R> moves =
        centre.meet(other.centre, first / where(count == 0.0, one<R>(), count));
    shift(moves.re), other.shift(moves.im);
    this->n = count;
    sums[0] += other.sums[0], sums[1] += other.sums[1];
    sums[2] += other.sums[2], sums[3] += other.sums[3];
  }
  // With a ddof, they are pandas' estimates from a sample.
  FX_INLINE R finish(const FinishOptions& how) const {
    Powers own = *this;
    const R n = this->n;
    own.shift(sums[0] / n);
    const R squares = own.sums[1];
    const bool is_skew = Moment(how.moment) == Moment::skew;
    const R plain = is_skew ? own.sums[2] / squares * Lanes<R>::square_root(n / squares)
                            : n * own.sums[3] / (squares * squares) - 3.0;
    if (how.ddof == 0) return plain;
    const R estimate = is_skew ? plain * Lanes<R>::square_root(n * (n - 1.0)) / (n - 2.0)
                               : ((n + 1.0) * plain + 6.0) * (n - 1.0) / ((n - 2.0) * (n - 3.0));
    return where(n < (is_skew ? 3.0 : 4.0), this->none(), estimate);
  }

  // Makes them the sums about a centre that is `by` further on, by Horner's scheme.
  FX_INLINE void shift(R by) {
    R &s1 = sums[0], &s2 = sums[1], &s3 = sums[2], &s4 = sums[3];
    s4 -= by * s3, s3 -= by * s2, s2 -= by * s1, s1 -= by * this->n;
    s4 -= by * s3, s3 -= by * s2, s2 -= by * s1;
    s4 -= by * s3, s3 -= by * s2;
    s4 -= by * s3;
  }
  FX_INLINE void scale(R factor) {
    const R square = factor * factor;
    sums[0] *= factor, sums[1] *= square, sums[2] *= square * factor, sums[3] *= square * square;
  }
};

// For the covariance, the correlation and the slope of x on y, which are the two parts of a V.
// Each of those may be the bits of an int64, so the nan form is a parameter here.
template <class V, bool WholeX, bool WholeY, bool SkipsNan>
struct Comoments : CentredOp<Comoments<V, WholeX, WholeY, SkipsNan>, Real<V>> {
  static constexpr bool paired = true, skips_nan = SkipsNan, relates = true;
  static constexpr bool whole_x = WholeX, whole_y = WholeY;
  using R = Real<V>;
  using X = Centre<R, WholeX>;
  using Y = Centre<R, WholeY>;
  X of_x;
  Y of_y;
  R x, y, xx, xy, yy;
  static FX_INLINE Comoments identity() {
    return {{{}, R{}}, X::identity(), Y::identity(), R{}, R{}, R{}, R{}, R{}};
  }
  static FX_INLINE Comoments of_value(V pair) {
    const X first = X::of(pair.re);
    const Y second = Y::of(pair.im);
    return {{{}, one<R>()}, first, second, first.nought(), second.nought(), R{}, R{}, R{}};
  }
  FX_INLINE Comoments copy() const {
    return {{{}, this->n}, {of_x.at, of_x.unit}, {of_y.at, of_y.unit}, x, y, xx, xy, yy};
  }

  template <class M> static FX_INLINE auto present(V pair, M keep) {
    if constexpr (SkipsNan) return X::and_present(Y::and_present(keep, pair.im), pair.re);
    else return keep;
  }
  template <class M> FX_INLINE void update(V pair, R, M keep) {
    const auto rare = both(present(pair, keep),
                           of_x.or_unusual(of_y.or_unusual(this->is_due(), pair.im), pair.re));
    if constexpr (same<R, double>) {  // a table's state is then updated where it lies
      if (!in_any_lane(rare | (this->n == 0.0))) return add_deviations(pair, present(pair, keep));
    }
    Comoments next = *this;
    next.update_unchecked(pair, keep);
    if (in_any_lane(rare)) *this = this->merged_where(rare, next.copy(), copy(), pair);
    else *this = next;
  }
  // For up to kUncentredValues that are not extreme, the unchecked forms give the same bits.
  template <class M> FX_INLINE void update_unchecked(V pair, M wanted) {
    const auto keep = present(pair, wanted);
    const auto is_first = both(keep, this->n == 0.0);
    of_x.at = where(is_first, pair.re, of_x.at), of_y.at = where(is_first, pair.im, of_y.at);
    add_deviations(pair, keep);
  }
  template <class M> FX_INLINE void add_deviations(V pair, M keep) {
    const R dx = where(keep, of_x.deviation(pair.re), R{});
    const R dy = where(keep, of_y.deviation(pair.im), R{});
    x += dx, y += dy, xx += dx * dx, xy += dx * dy, yy += dy * dy;
    this->n += where(keep, one<R>(), R{});
  }
  FX_INLINE void merge(Comoments other) {
    share_units<true>(other);
    const R count = this->n + other.n, share = 1.0 / where(count == 0.0, one<R>(), count);
    const Complex<R> in_x =
        of_x.meet(other.of_x, (x + other.x + of_x.deviation(other.of_x.at) * other.n) * share);
    const Complex<R> in_y =
        of_y.meet(other.of_y, (y + other.y + of_y.deviation(other.of_y.at) * other.n) * share);
    shift(in_x.re, in_y.re), other.shift(in_x.im, in_y.im);
    add(other);
  }
  // A merge that keeps this centre, and so needs no division. It is for up to kUncentredValues.
  template <bool Checked = true> FX_INLINE void join(Comoments other) {
    share_units<Checked>(other);
    other.shift(other.of_x.deviation(of_x.at), other.of_y.deviation(of_y.at));
    add(other);
  }
  FX_INLINE R finish_unchecked(const FinishOptions& how) const { return finish<false>(how); }
  template <bool Checked = true> FX_INLINE R finish(const FinishOptions& how) const {
    const Moment wanted = Moment(how.moment);
    const R n = this->n, product = n * xy - x * y, squares = n * yy - y * y;
    if (wanted == Moment::count) return n;
    if (wanted == Moment::corr) {
      const R r = product / Lanes<R>::square_root((n * xx - x * x) * squares);
      return where(r > 1.0, one<R>(), where(r < -1.0, R(-one<R>()), r));
    }
    const R freedom = this->freedom(how);
    R result =
        product / (wanted == Moment::slope ? squares : n * where(freedom < 0.0, R{}, freedom));
    if (Checked && in_any_lane(or_scaled(n < 0.0))) {
      // The two factors are applied in turn only if their product is out of range.
      const R a = 1.0 / of_x.unit, b = wanted == Moment::slope ? of_y.unit : 1.0 / of_y.unit;
      result = where(either(a * b == 0.0, a * b == highest<R>()), result * a * b, result * (a * b));
    }
    return SkipsNan ? where(freedom > 0.0, result, this->none()) : result;
  }

  // Gives both the same units, and an empty one the centres of the other.
  template <bool Checked> FX_INLINE void share_units(Comoments& other) {
    if (Checked && in_any_lane(or_scaled(other.or_scaled(this->n < 0.0)))) {
      const Complex<R> for_x = of_x.share_unit(xx, other.of_x, other.xx);
      const Complex<R> for_y = of_y.share_unit(yy, other.of_y, other.yy);
      scale(for_x.re, for_y.re), other.scale(for_x.im, for_y.im);
    }
    const auto is_empty = this->n == 0.0, other_is_empty = other.n == 0.0;
    of_x.at = where(is_empty, other.of_x.at, of_x.at);
    of_y.at = where(is_empty, other.of_y.at, of_y.at);
    other.of_x.at = where(other_is_empty, of_x.at, other.of_x.at);
    other.of_y.at = where(other_is_empty, of_y.at, other.of_y.at);
  }
  FX_INLINE void add(const Comoments& other) {
    this->n += other.n, x += other.x, y += other.y, xx += other.xx, xy += other.xy, yy += other.yy;
  }
  template <class M> FX_INLINE M or_scaled(M mask) const {
    return of_x.or_scaled(of_y.or_scaled(mask));
  }
  FX_INLINE void shift(R by_x, R by_y) {
    const R moved_x = x - by_x * this->n, moved_y = y - by_y * this->n;
    xx -= by_x * (x + moved_x), yy -= by_y * (y + moved_y), xy -= by_x * y + by_y * moved_x;
    x = moved_x, y = moved_y;
  }
  FX_INLINE void scale(R for_x, R for_y) {
    x *= for_x, y *= for_y, xx *= for_x * for_x, xy *= for_x * for_y, yy *= for_y * for_y;
  }
};

// The number has a bit for each of the two that is of int64: 1 for x, and 2 for y.
template <int Whole> struct Related {
  template <class V> using Plain = Comoments<V, bool(Whole & 1), bool(Whole & 2), false>;
  template <class V> using Nan = Comoments<V, bool(Whole & 1), bool(Whole & 2), true>;
};

}  // namespace FX_ISA
}  // namespace fx
