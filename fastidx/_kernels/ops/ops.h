// Every op, defined once. An op is its own state, over V: a scalar, a vector of lanes, or a
// Complex of either. All its fields are made of scalars of the size of V's, so that kernels can
// move between one vector state and an array of scalar ones without knowing the op.
//
//   identity()            the state of no values
//   update(x, at, keep)   take in x, found at position `at`, in the lanes where `keep` holds
//   merge(other)          take in another state; positions need not be in order
//   finish(how)           the result
#pragma once
#include "numbers.h"

namespace fx {
inline namespace FX_ISA {

// The defaults of what an op may say about itself.
struct OpDefaults {
  static constexpr bool associative = false;  // any order of values gives the same bits
  static constexpr bool counts = false;       // has a field `n`, the number of values taken in
  static constexpr bool positional = false;   // has a field `position`, -1 while empty
  static constexpr bool skips_nan = false;
  static constexpr bool integral = false;     // the result is an int64, whatever V is
  static constexpr bool adds = false;         // has of_total(sum, n), so any way to sum will do
  static constexpr bool adds_narrow = false;  // the same, but only for integers below 64 bits
  static constexpr bool idempotent = false;   // taking in a value again changes nothing
  static constexpr bool centred = false;      // is a Var, with its further ways to take in values
  static constexpr bool settles = false;      // has settled(): no further value can change it
  static constexpr bool exponential = false;  // has raise() and absorb()
  static constexpr bool rolls = true;         // rolling windows take it
  static constexpr bool paired = false;       // takes a complex number as two separate reals
  static constexpr bool weighted = false;  // has a field `weight`; if that is 0, there is no result
  static constexpr bool spreads = false;   // has freedom(how), by which it divides
  static constexpr bool relates = false;   // is a Comoments, whose pairs are a value and `other`
  static constexpr bool decays = false;    // takes the factor by which it ages in place of `at`
  static constexpr bool rounds_once = false;  // is one of exact.h
  static constexpr int seeks = 0;  // the result is where the least (-1) or greatest (1) is
};

template <class V> struct Sum : OpDefaults {
  static constexpr bool associative = !is_float<V>, adds = true;
  V total;
  static FX_INLINE Sum identity() { return {{}, splat<V>(-0.0)}; }
  static FX_INLINE Sum of_total(V total, i64) { return {{}, total}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    total = total + where(keep, x, splat<V>(-0.0));
  }
  FX_INLINE void merge(const Sum& other) { total = total + other.total; }
  FX_INLINE V finish(const FinishOptions& how) const {
    if constexpr (is_float<V>) return total + splat<V>(how.zero);
    else return total;
  }
};

// Any op, with the number of its values beside it.
template <class V, class Op> struct Counted : Op {
  static constexpr bool counts = true, idempotent = false;
  Real<V> n;
  static FX_INLINE Counted identity() { return {Op::identity(), Real<V>{}}; }
  template <class M> FX_INLINE void update(V x, Real<V> at, M keep) {
    Op::update(x, at, keep);
    n += where(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Counted& other) {
    Op::merge(other);
    n += other.n;
  }
};

template <class V> struct Mean : Counted<V, Sum<V>> {
  static FX_INLINE Mean identity() { return {Counted<V, Sum<V>>::identity()}; }
  static FX_INLINE Mean of_total(V total, i64 n) { return {{{{}, total}, splat<Real<V>>(n)}}; }
  FX_INLINE V finish(const FinishOptions& how) const { return Sum<V>::finish(how) / this->n; }
};

// The mean of integers as an integer, rounded half to even. The total has two words.
template <class V> struct RoundedMean : OpDefaults {
  static constexpr bool associative = true, counts = true, adds_narrow = true;
  using Word = Bits<V>;
  using D = Floating<V>;
  Word low, high;
  D n;
  static FX_INLINE RoundedMean identity() { return {{}, Word{}, Word{}, D{}}; }
  static FX_INLINE RoundedMean of_total(V total, i64 n) { return of(total, splat<D>(n)); }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge(of(where(keep, x, V{}), where(keep, one<D>(), D{})));
  }
  FX_INLINE void merge(const RoundedMean& other) {
    low += other.low;
    high += other.high + where(low < other.low, one<Word>(), Word{});
    n += other.n;
  }
  // Doubles give a quotient that is near enough for its remainder to fit in the low word. Rounding
  // the remainder's share, from an even quotient, then breaks a tie the right way.
  FX_INLINE V finish(const FinishOptions&) const {
    const D count = where(n == 0.0, one<D>(), n);
    const D total = as_signed(high) * 0x1p64 + difference(low, Word{});
    Word mean = displaced(Word{}, total / count);
    for (int step = 0; step < 2; ++step) {
      mean &= ~one<Word>();
      mean = displaced(mean, as_signed(low - mean * displaced(Word{}, count)) / count);
    }
    return bit_cast<V>(mean);
  }

  static FX_INLINE RoundedMean of(V total, D n) {
    const Word sign = same<Scalar<V>, i64> ? -(bit_cast<Word>(total) >> 63) : Word{};
    return {{}, bit_cast<Word>(total), sign, n};
  }
  static FX_INLINE D as_signed(Word x) {
    const Word top = splat<Word>(1ull << 63);
    return difference(x ^ top, top);
  }
};

template <class V> struct IntegerProd : OpDefaults {
  static constexpr bool associative = true;
  V product;
  static FX_INLINE IntegerProd identity() { return {{}, one<V>()}; }
  template <class M> FX_INLINE void update(V x, V, M keep) { product *= where(keep, x, one<V>()); }
  FX_INLINE void merge(const IntegerProd& other) { product *= other.product; }
  FX_INLINE V finish(const FinishOptions&) const { return product; }
};

// product * 2^(600 * steps). Without the steps one lane could overflow while another reached
// zero, and the two would merge into NaN.
template <class V> struct FloatProd : OpDefaults {
  V product, steps;
  static FX_INLINE FloatProd identity() { return {{}, one<V>(), V{}}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, where(keep, x, one<V>()), V{}});
  }
  // A plain product is right while it stays within 2^300 of 1, as a balanced one does.
  FX_INLINE void merge(const FloatProd& other) {
    const V plain = product * other.product;
    const auto rare =
        either(magnitude(plain) > 0x1p300, both(magnitude(plain) < 0x1p-300, product != 0.0));
    steps += other.steps;
    if (!in_any_lane(rare)) return void(product = plain);
    FloatProd scaled = *this;
    scaled.product = scaled.balanced(product * scaled.balanced(other.product));
    product = where(rare, scaled.product, plain), steps = where(rare, scaled.steps, steps);
  }
  FX_INLINE V finish(const FinishOptions&) const {
    V result = product;
    for (int i = 0; i < 3; ++i) result = result * step(steps > double(i), steps < double(-i));
    return result;
  }
  template <class M> static FX_INLINE V step(M up, M down) {
    return where(up, splat<V>(0x1p600), where(down, splat<V>(0x1p-600), one<V>()));
  }
  FX_INLINE V balanced(V x) {
    const auto large = magnitude(x) > 0x1p300, small = magnitude(x) < 0x1p-300;
    steps += where(large, one<V>(), where(small, -one<V>(), V{}));
    return x * step(small, large);
  }
};

// Each part has steps of its own: no one scale leaves room to multiply both of 1e300 + 1e-300j.
// While the steps are equal and no part is far from 1, a plain product is right.
template <class V> struct ComplexProd : OpDefaults {
  using R = Real<V>;
  using Part = FloatProd<R>;
  V product, steps;
  static FX_INLINE ComplexProd identity() { return {{}, one<V>(), V{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    merge({{}, where(keep, x, one<V>()), splat<V>(-0.0)});
  }
  FX_INLINE void merge(const ComplexProd& other) {
    ComplexProd next{{}, product * other.product, steps + other.steps};
    const auto doubtful = either(either(is_uneven(), other.is_uneven()), !next.is_ordinary());
    if (in_any_lane(doubtful)) {
      const auto rare = both(doubtful, either(needs_steps(), other.needs_steps()));
      if (in_any_lane(rare)) {
        const ComplexProd right = multiply_parts(product, steps, other.product, other.steps);
        next = {{}, where(rare, right.product, next.product), where(rare, right.steps, next.steps)};
      }
    }
    *this = next;
  }
  FX_INLINE V finish(const FinishOptions& how) const {
    if (!in_any_lane(!is_zero(steps))) return product;
    return {where(steps.re == 0.0, product.re, part(product.re, steps.re).finish(how)),
            where(steps.im == 0.0, product.im, part(product.im, steps.im).finish(how))};
  }

  FX_INLINE auto is_uneven() const { return steps.re != steps.im; }
  // Whether no term of a plain product can have overflowed, or mattered if it underflowed.
  FX_INLINE auto is_ordinary() const {
    const R re = magnitude(product.re), im = magnitude(product.im);
    return both(re + im < highest<R>(), where(re < im, re, im) > 0x1p-900);
  }
  FX_INLINE auto needs_steps() const {
    return either(either(magnitude(product) > 0x1p500, is_below(product, 0x1p-500)), is_uneven());
  }
  // x as a Part whose product is within a factor of 2^300 of 1.
  static FX_INLINE Part part(R x, R steps) {
    Part p{{}, x, steps};
    p.product = p.balanced(p.balanced(x));
    return p;
  }
  static FX_INLINE Part times(Part a, const Part& b) { return a.merge(b), a; }
  static FX_INLINE Part plus(Part a, Part b) {
    share_steps_with_zero(a, b);
    const R top = where(a.steps > b.steps, a.steps, b.steps);
    // Two steps down, a term is lost in rounding, so it need not underflow.
    const auto aligned = [=](const Part& p) {
      return p.product * where(p.steps == top, one<R>(),
                               where(p.steps == top - 1.0, splat<R>(0x1p-600), splat<R>(0x1p-700)));
    };
    return part(aligned(a) + aligned(b), top);
  }
  static FX_INLINE void share_steps_with_zero(Part& a, Part& b) {
    a.steps = where(is_zero(a.product), b.steps, a.steps);
    b.steps = where(is_zero(b.product), a.steps, b.steps);
  }
  // Gives `a` the steps of `b`, if it is only just across the edge between the two.
  static FX_INLINE void step_down_to(Part& a, const Part& b) {
    const auto near = both(a.steps == b.steps + 1.0, magnitude(a.product) < 0x1p-100);
    a.product *= where(near, splat<R>(0x1p600), one<R>());
    a.steps = where(near, b.steps, a.steps);
  }
  static FX_NOINLINE ComplexProd multiply_parts(V x, V x_steps, V y, V y_steps) {
    const Part a = part(x.re, x_steps.re), b = part(x.im, x_steps.im);
    const Part c = part(y.re, y_steps.re), d = part(y.im, y_steps.im);
    Part re = plus(times(a, c), times({{}, -b.product, b.steps}, d));
    Part im = plus(times(a, d), times(b, c));
    share_steps_with_zero(re, im);
    step_down_to(re, im), step_down_to(im, re);
    // Steps mean nothing beside a NaN, and unequal ones would keep every later product slow.
    const V result{re.product, im.product};
    return {{}, result, where(is_number(result), V{re.steps, im.steps}, V{})};
  }
};

template <class V>
using Prod =
    typename Choose<is_complex<V>, ComplexProd<V>,
                    typename Choose<is_float<V>, FloatProd<V>, IntegerProd<V>>::type>::type;

// The sums of deviations and of their squares.
template <class V> struct Moments : OpDefaults {
  static constexpr bool counts = true;
  V first;
  Real<V> second, n;
  static FX_INLINE Moments identity() { return {{}, V{}, Real<V>{}, Real<V>{}}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    x = where(keep, x, V{});
    first = first + x;
    second += dot(x, x);
    n += where(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Moments& other) {
    first = first + other.first;
    second += other.second;
    n += other.n;
  }
  // Makes them the moments about a centre that is `by` further on.
  FX_INLINE void shift(V by) {
    const V moved = first - by * n;
    second -= dot(by, first + moved);
    first = moved;
  }
  // Whether cancellation would magnify the rounding errors in them by more than `factor`.
  FX_INLINE auto is_off_centre(double factor) const {
    return dot(first, first) > second * (n * (1 - 1 / factor));
  }
  // n times the sum of the squares about the mean, and what the variance is that divided by.
  FX_INLINE Real<V> scaled_squares() const {
    const Real<V> squares = n * second - dot(first, first);
    return where(squares < 0.0, Real<V>{}, squares);
  }
  FX_INLINE Real<V> divisor(const FinishOptions& how) const {
    const Real<V> freedom = n - how.ddof;
    return n * where(freedom < 0.0, Real<V>{}, freedom);
  }
  FX_INLINE Real<V> spread(const FinishOptions& how) const {
    const Real<V> variance = scaled_squares() / divisor(how);
    return how.take_sqrt ? Lanes<Real<V>>::square_root(variance) : variance;
  }
};

// Between these, a sum of squares has lost nothing to underflow, and any count can multiply it.
constexpr double kLeastSquares = 0x1p-900, kMostSquares = 0x1p900;
// The sum stays there, or is exactly zero, if all the values are zero or between these.
constexpr double kTinyValue = 0x1p-390, kHugeValue = 0x1p390;

// `deviation` is zero only if all that were squared are. A sum of squares that is NaN counts as in
// range, since no scaling would mend it.
template <class V> FX_INLINE auto out_of_range(Real<V> squares, V deviation) {
  return either(squares > kMostSquares, both(squares < kLeastSquares, !is_zero(deviation)));
}

// Whether the deviations among values of type T can have squares that are out of range.
template <class T> constexpr bool has_wide_range = same<Real<T>, double>;

// Moments about a centre that is kept near the mean. Subtracting a nearby centre is exact, so a
// huge mean costs no accuracy, which it does in Welford's method; and an update does not divide.
// The centre of 64-bit integers is an integer, since a double could not be near enough.
//
// Where the sum of squares would be out of range, the state is "rooted": `second` is then minus
// half the root of the mean square, which a double always holds.
template <class V> struct Var : Moments<Floating<V>> {
  static constexpr bool centred = true, checked = is_float<V>;
  using D = Floating<V>;
  using R = Real<D>;
  using Sums = Moments<D>;
  V centre;
  static FX_INLINE Var identity() { return {Sums::identity(), V{}}; }
  static FX_INLINE Var of_moments(V centre, const Sums& m) { return {m, centre}; }
  static FX_INLINE Var of_value(V x) {
    const D deviation = difference(x, x);  // NaN for an infinity
    return {{{}, deviation, dot(deviation, deviation), one<R>()}, x};
  }

  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    Var next = *this;
    [[maybe_unused]] const D deviation = next.update_unchecked(x, keep);
    if constexpr (checked) {
      const auto rare = both(keep, either(rooted(), out_of_range(next.second, deviation)));
      if (in_any_lane(rare)) next.take(rare, merge_scaled(copy(), of_value(x)));
    }
    *this = next;
  }
  template <bool Checked = checked> FX_INLINE void merge(Var other) {
    centre = where(this->n == 0.0, other.centre, centre);
    other.centre = where(other.n == 0.0, centre, other.centre);
    const D gap = difference(other.centre, centre);
    const R count = this->n + other.n;
    const D deviations = this->first + other.first + gap * other.n;
    const V mean = displaced(centre, deviations / where(count == 0.0, one<R>(), count));
    Var next = *this, moved = other;
    next.move_to(mean), moved.move_to(mean);
    next.Sums::merge(moved);
    next.second = magnitude(next.second);  // rounding must not make it look rooted
    if constexpr (Checked) {
      const auto rare = either(either(rooted(), other.rooted()),
                               out_of_range(this->second + other.second + dot(gap, gap), gap));
      if (in_any_lane(rare)) next.take(rare, merge_scaled(copy(), other.copy()));
    }
    *this = next;
  }
  FX_INLINE R finish(const FinishOptions& how) const {
    if constexpr (checked) {
      if (in_any_lane(rooted())) {
        const R size = where(rooted(), -this->second, one<R>());
        const R back = scale_for(size, 0x1p600, 0x1p-600);
        const R result = scaled(scale_for(size, 0x1p-600, 0x1p600)).spread(how) * back;
        return how.take_sqrt ? result : result * back;
      }
    }
    return finish_unchecked(how);
  }

  // A first value that is an outlier is a bad centre: after n more, rounding errors have grown by
  // n^2. So a state that takes more than a few dozen values in a row must call this between them.
  FX_INLINE void recentre() {
    const auto stays = either(rooted(), this->n == 0.0);
    move_to(where(stays, centre, displaced(centre, this->first / this->n)));
  }
  // For a single state that may take any number of values in a row. The centre moves after 32, 96,
  // 224, ... of them. While no value has been tiny or huge, the check changes no bit.
  template <bool Checked> FX_INLINE void update_in_series(V x) {
    if (__builtin_expect(is_due(), false)) {
      if (this->n == 0) return void(*this = of_value(x));
      recentre();
    }
    if constexpr (Checked) update(x, 0, Always{});
    else Sums::update(difference(x, centre), 0, Always{});
  }

  FX_INLINE bool is_due() const { return bit_cast<u64>(this->n + 32) << 12 == 0; }  // a power of 2

  // These two are for callers that know the squares to be in range, or find out afterwards.
  // Returns the deviation that it took in.
  template <class M> FX_INLINE D update_unchecked(V x, M keep) {
    centre = where(both(keep, this->n == 0.0), x, centre);
    const D deviation = difference(x, centre);
    Sums::update(deviation, R{}, keep);
    return where(keep, deviation, D{});
  }
  FX_INLINE R finish_unchecked(const FinishOptions& how) const { return this->spread(how); }

  FX_INLINE auto rooted() const { return this->second < 0.0; }
  // Handing this to a call, rather than the state itself, lets the state stay in registers.
  FX_INLINE Var copy() const { return {{{}, this->first, this->second, this->n}, centre}; }
  template <class M> FX_INLINE void take(M mask, const Var& other) {
    this->first = where(mask, other.first, this->first);
    this->second = where(mask, other.second, this->second);
    this->n = where(mask, other.n, this->n);
    centre = where(mask, other.centre, centre);
  }
  FX_INLINE void move_to(V target) {
    this->shift(difference(target, centre));
    centre = target;
  }

  static FX_INLINE R scale_for(R size, double if_large, double if_small) {
    return where(size > 0x1p400, splat<R>(if_large),
                 where(size < 0x1p-400, splat<R>(if_small), one<R>()));
  }
  // The plain moments of the deviations times `scale`.
  FX_INLINE Sums scaled(R scale) const {
    const R root = where(rooted(), this->second, R{}) * scale * 2.0;
    const R plain = where(rooted(), R{}, this->second) * scale * scale;
    return {{}, this->first * scale, plain + root * root * this->n, this->n};
  }
  FX_INLINE R half_root() const {
    const R mean = where(this->second > 0.0, this->second / this->n, R{});
    return where(rooted(), -this->second, Lanes<R>::square_root(mean) * 0.5);
  }
  // A merge in units in which the squares are in range, whatever the two states hold.
  static FX_NOINLINE Var merge_scaled(Var a, Var b) {
    a.centre = where(a.n == 0.0, b.centre, a.centre);
    const auto larger = [](R x, R y) { return where(x > y, x, y); };
    const R size = larger(larger(a.half_root(), b.half_root()), magnitude(b.centre - a.centre));
    const R scale = scale_for(size, 0x1p-600, 0x1p600), back = scale_for(size, 0x1p600, 0x1p-600);
    // Centres shrink before they are subtracted and grow after it, so that neither overflows.
    const R shrink = scale_for(size, 0x1p-600, 1), grow = scale_for(size, 1, 0x1p600);
    const auto apart = [=](V x, V y) { return (x * shrink - y * shrink) * grow; };
    Sums sums = a.scaled(scale), others = b.scaled(scale);
    const R count = a.n + b.n;
    const V offset = (sums.first + others.first + apart(b.centre, a.centre) * b.n) / count;
    const V mean =
        (a.centre * shrink + offset * scale_for(size, 1, 0x1p-600)) * scale_for(size, 0x1p600, 1);
    sums.shift(apart(mean, a.centre)), others.shift(apart(mean, b.centre));
    sums.merge(others);
    const R squares = magnitude(sums.second);
    const R root = 0.0 - Lanes<R>::square_root(squares / count) * 0.5 * back;
    return {{{}, sums.first * back, where(scale == 1.0, squares, root), count}, mean};
  }
};

// A float maximum is kept negated, so that float_min serves both.
template <class V, int Sign> struct Extremum : OpDefaults {
  static constexpr bool associative = true, idempotent = true, negated = is_float<V> && Sign > 0;
  V best;
  static FX_INLINE Extremum identity() {
    return {{}, Sign < 0 || negated ? highest<V>() : lowest<V>()};
  }
  static FX_INLINE Extremum of_value(V x) { return {{}, negated ? V(-x) : x}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, where(keep, of_value(x).best, identity().best)});
  }
  FX_INLINE void merge(const Extremum& other) {
    if constexpr (is_float<V>) best = float_min(best, other.best);
    else best = extreme_of<Sign>(best, other.best);
  }
  FX_INLINE V finish(const FinishOptions&) const { return negated ? V(-best) : best; }
};
template <class V> using Min = Extremum<V, -1>;
template <class V> using Max = Extremum<V, 1>;

// `any` and `all`, of booleans.
template <class V, int Sign> struct Truth : Extremum<V, Sign> {
  static constexpr bool settles = true;
  static FX_INLINE Truth identity() { return {Extremum<V, Sign>::identity()}; }
  FX_INLINE V finish(const FinishOptions&) const {
    return where(is_zero(this->best), V{}, one<V>());
  }
  FX_INLINE bool settled() const { return (this->best != 0) == (Sign > 0); }
};
template <class V> using All = Truth<V, -1>;
template <class V> using Any = Truth<V, 1>;

// One of the values, and where it was. Rule::beats(x, y) says that x is chosen over y wherever
// they stand; when neither beats the other, the earlier one is chosen, or the later if Rule::late.
template <class V, class Rule> struct Chosen : OpDefaults {
  static constexpr bool associative = true, idempotent = true, positional = true,
                        integral = Rule::seeks != 0, rolls = integral;
  static constexpr int seeks = Rule::seeks;
  using R = Real<V>;
  V value;
  R position;
  // No value is plainly worse than an empty state's, so one comparison can rule most values out.
  static FX_INLINE Chosen identity() {
    if constexpr (seeks == 0) return {{}, V{}, splat<R>(-1)};
    else return {{}, seeks < 0 ? highest<V>() : lowest<V>(), splat<R>(-1)};
  }
  FX_INLINE auto empty() const { return position == splat<R>(-1); }
  template <class M> FX_INLINE void update(V x, R at, M keep) {
    if constexpr (Rule::late) take(keep, x, at);
    else if constexpr (seeks == 0) take(both(keep, empty()), x, at);
    else take(both(keep, either(empty(), Rule::beats(x, value))), x, at);
  }
  FX_INLINE void merge(const Chosen& other) {
    auto wins = Rule::late ? other.position > position : other.position < position;
    if constexpr (seeks != 0) {
      wins = either(Rule::beats(other.value, value), both(wins, !Rule::beats(value, other.value)));
    }
    take(both(!other.empty(), either(empty(), wins)), other.value, other.position);
  }
  FX_INLINE void shift(R by) { position = where(empty(), position, R(position + by)); }
  FX_INLINE auto finish(const FinishOptions&) const {
    if constexpr (integral) return position;
    else return value;
  }
  template <class M> FX_INLINE void take(M mask, V x, R at) {
    value = where(mask, x, value);
    position = where(mask, at, position);
  }
};

template <int Sign, bool Late = false> struct Rule {
  static constexpr int seeks = Sign;
  static constexpr bool late = Late;
  template <class V> static FX_INLINE auto beats(V x, V y) {
    if constexpr (is_float<V>) return both(!(Sign < 0 ? x >= y : x <= y), is_number(y));
    else return Sign < 0 ? x < y : x > y;
  }
};
template <class V> using ArgMin = Chosen<V, Rule<-1>>;
template <class V> using ArgMax = Chosen<V, Rule<1>>;
template <class V> using First = Chosen<V, Rule<0>>;
template <class V> using Last = Chosen<V, Rule<0, true>>;

template <class V, char Operator> struct Bitwise : OpDefaults {
  static constexpr bool associative = true, rolls = false;
  V bits;
  static FX_INLINE Bitwise identity() { return {{}, splat<V>(Operator == '&' ? -1 : 0)}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, where(keep, x, identity().bits)});
  }
  FX_INLINE void merge(const Bitwise& other) {
    bits = V(Operator == '&'   ? bits & other.bits
             : Operator == '|' ? bits | other.bits
                               : bits ^ other.bits);
  }
  FX_INLINE V finish(const FinishOptions&) const { return bits; }
};
template <class V> using And = Bitwise<V, '&'>;
template <class V> using Or = Bitwise<V, '|'>;
template <class V> using Xor = Bitwise<V, '^'>;

template <class V> struct Count : OpDefaults {
  static constexpr bool associative = true, counts = true, integral = true;
  Real<V> n;
  static FX_INLINE Count identity() { return {{}, Real<V>{}}; }
  template <class M> FX_INLINE void update(V, Real<V>, M keep) {
    n += where(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Count& other) { n += other.n; }
  FX_INLINE Real<V> finish(const FinishOptions&) const { return n; }
};

// The sum of exponentials is exp(peak) * (1 + rest); leaving the 1 out keeps a tiny rest accurate.
template <class V> struct LogSumExp : OpDefaults {
  static constexpr bool rolls = false, exponential = true;
  V peak, rest;
  static FX_INLINE LogSumExp identity() { return {{}, lowest<V>(), V{}}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, where(keep, x, lowest<V>()), V{}});
  }
  FX_INLINE void merge(const LogSumExp& other) {
    const V rise = raise(other.peak);
    const V ratio = exp_negative(-magnitude(rise));
    absorb(kept(rise, ratio), other.rest * kept(-rise, ratio) + ratio);
  }
  // The halves of a merge. The first needs only peaks, so a kernel can run ahead with it, and then
  // take many exponentials at once.
  FX_INLINE V raise(V to) {
    const V rise = where(to == peak, V{}, to - peak);
    peak = to > peak ? to : peak;
    return rise;
  }
  static FX_INLINE V kept(V rise, V ratio) { return where(rise > 0.0, ratio, one<V>()); }
  FX_INLINE void absorb(V share, V gain) { rest = rest * share + gain; }
  FX_INLINE V finish(const FinishOptions&) const { return peak + log_one_plus(rest); }
};

// The first half of a softmax: a group's peak, and the factor for exp(x - peak).
template <class V> struct SoftmaxScale : LogSumExp<V> {
  static FX_INLINE SoftmaxScale identity() { return {LogSumExp<V>::identity()}; }
  FX_INLINE Complex<V> finish(const FinishOptions&) const {
    const V factor = 1.0 / (1.0 + this->rest);
    // A group of -inf alone gets zeros, unless it holds a NaN; one with +inf gets NaN.
    return where(this->peak == lowest<V>(), Complex<V>{V{}, factor * 0.0},
                 Complex<V>{this->peak, factor + (this->peak - this->peak)});
  }
};

// Takes (value, weight) pairs as complex numbers, and keeps the greatest value and the sum of its
// weights. The gradient of a rolling extreme is shared among ties by this.
template <class V> struct PeakSum : OpDefaults {
  using R = Real<V>;
  R peak, weight;
  static FX_INLINE PeakSum identity() { return {{}, lowest<R>(), R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    merge({{}, where(keep, x.re, lowest<R>()), where(keep, x.im, R{})});
  }
  FX_INLINE void merge(const PeakSum& other) {
    weight = where(peak >= other.peak, weight, R{}) + where(other.peak >= peak, other.weight, R{});
    peak = where(other.peak > peak, other.peak, peak);
  }
  FX_INLINE V finish(const FinishOptions&) const { return {peak, weight}; }
};

// The nan form of any op. It always counts, since only the count tells that nothing was left.
template <class V, class Op, class Base = typename Choose<Op::counts, Op, Counted<V, Op>>::type>
struct SkipNan : Base {
  static constexpr bool skips_nan = true, adds = false, adds_narrow = false;
  static FX_INLINE SkipNan identity() { return {Base::identity()}; }
  template <class M> FX_INLINE void update(V x, Real<V> at, M keep) {
    Base::update(x, at, both(keep, is_number(x)));
  }
  template <class M> FX_INLINE auto update_unchecked(V x, M keep) {
    return Base::update_unchecked(x, both(keep, is_number(x)));
  }
  FX_INLINE auto finish(const FinishOptions& how) const {
    if constexpr (Op::centred || Op::spreads) return if_free(Base::finish(how), how);
    else return Base::finish(how);
  }
  FX_INLINE auto finish_unchecked(const FinishOptions& how) const {
    return if_free(Base::finish_unchecked(how), how);
  }
  // NumPy's nanvar, unlike its var, never gives x / 0 = inf.
  FX_INLINE Real<V> if_free(Real<V> spread, const FinishOptions& how) const {
    const Real<V> none = splat<Real<V>>(not_a_number());
    if constexpr (Op::spreads) return where(this->freedom(how) > 0.0, spread, none);
    else return where(this->n > how.ddof, spread, none);
  }
};

// Whether a single state is known to have taken in no value; most ops cannot tell.
template <class State> FX_INLINE bool is_empty(const State& state) {
  if constexpr (State::counts) return state.n == 0;
  else if constexpr (State::positional) return state.empty();
  else return false;
}

// Whether it has no result, although a later merge may need what it holds.
template <class State> FX_INLINE bool is_weightless(const State& state) {
  if constexpr (State::weighted && State::rounds_once) return state.is_weightless();
  else if constexpr (State::weighted) return state.weight == 0;
  else return false;
}

// Takes in the old value of a slot, or an initial one. Among weighted values it has the weight 1.
template <class State, class V> FX_INLINE void include_value(State& state, V x) {
  if constexpr (State::weighted) x.im = 1;
  state.update(x, {}, Always{});
}

template <template <class> class Op> struct Nan {
  template <class V> using Form = SkipNan<V, Op<V>>;
};

}  // namespace FX_ISA
}  // namespace fx
