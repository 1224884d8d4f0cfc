// Every op, defined once. An op is its own state, over V: a scalar, a vector of lanes, or a
// Complex of either. All its fields are made of V's scalar type, so that kernels can move between
// one vector state and an array of scalar ones without knowing the op.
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
struct Plain {
  static constexpr bool exact = false;       // any order of values gives the same bits
  static constexpr bool counts = false;      // has a field `n`, the number of values taken in
  static constexpr bool positional = false;  // has a field `position`, -1 while empty
  static constexpr bool skips_nan = false;
  static constexpr bool integral = false;  // the result is an int64, whatever V is
  static constexpr bool adds = false;      // has of_total(sum, n), so any way to sum will do
  static constexpr bool centred = false;  // has of_moments(centre, moments) and update_in_series(x)
  static constexpr bool settles = false;  // has settled(): no further value can change it
  static constexpr bool exponential = false;  // has raise() and absorb()
  static constexpr bool rolls = true;         // rolling windows take it
  static constexpr int seeks = 0;  // the result is where the least (-1) or greatest (1) is
};

template <class V> struct Sum : Plain {
  static constexpr bool exact = !is_float<V>, adds = true;
  V total;
  static FX_INLINE Sum identity() { return {{}, splat<V>(-0.0)}; }
  static FX_INLINE Sum of_total(V total, i64) { return {{}, total}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    total = total + when(keep, x, splat<V>(-0.0));
  }
  FX_INLINE void merge(const Sum& other) { total = total + other.total; }
  FX_INLINE V finish(const Finish& how) const {
    if constexpr (is_float<V>) return total + splat<V>(how.zero);
    else return total;
  }
};

// Any op, with the number of its values beside it.
template <class V, class Op> struct Counted : Op {
  static constexpr bool counts = true;
  Real<V> n;
  static FX_INLINE Counted identity() { return {Op::identity(), Real<V>{}}; }
  template <class M> FX_INLINE void update(V x, Real<V> at, M keep) {
    Op::update(x, at, keep);
    n += when(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Counted& other) {
    Op::merge(other);
    n += other.n;
  }
};

template <class V> struct Mean : Counted<V, Sum<V>> {
  static FX_INLINE Mean identity() { return {Counted<V, Sum<V>>::identity()}; }
  static FX_INLINE Mean of_total(V total, i64 n) { return {{{{}, total}, splat<Real<V>>(n)}}; }
  FX_INLINE V finish(const Finish& how) const { return Sum<V>::finish(how) / this->n; }
};

template <class V> struct IntegerProd : Plain {
  static constexpr bool exact = true;
  V product;
  static FX_INLINE IntegerProd identity() { return {{}, one<V>()}; }
  template <class M> FX_INLINE void update(V x, V, M keep) { product *= when(keep, x, one<V>()); }
  FX_INLINE void merge(const IntegerProd& other) { product *= other.product; }
  FX_INLINE V finish(const Finish&) const { return product; }
};

// product * 2^(600 * steps). Without the steps one lane could overflow while another reached
// zero, and the two would merge into NaN.
template <class V> struct FloatProd : Plain {
  using R = Real<V>;
  V product;
  R steps;
  static FX_INLINE FloatProd identity() { return {{}, one<V>(), R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    product = balanced(product * balanced(when(keep, x, one<V>())));
  }
  FX_INLINE void merge(const FloatProd& other) {
    steps += other.steps;
    product = balanced(product * other.product);
  }
  FX_INLINE V finish(const Finish&) const {
    V result = product;
    for (int i = 0; i < 3; ++i) result = result * step(steps > double(i), steps < double(-i));
    return result;
  }
  template <class M> static FX_INLINE R step(M up, M down) {
    return when(up, splat<R>(0x1p600), when(down, splat<R>(0x1p-600), one<R>()));
  }
  FX_INLINE V balanced(V x) {
    const auto large = magnitude(x) > 0x1p300, small = magnitude(x) < 0x1p-300;
    steps += when(large, one<R>(), when(small, -one<R>(), R{}));
    return x * step(small, large);
  }
};

template <class V> using Prod = typename Choose<is_float<V>, FloatProd<V>, IntegerProd<V>>::type;

// The sums of deviations and of their squares.
template <class V> struct Moments : Plain {
  static constexpr bool counts = true;
  V first;
  Real<V> second, n;
  static FX_INLINE Moments identity() { return {{}, V{}, Real<V>{}, Real<V>{}}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    x = when(keep, x, V{});
    first = first + x;
    second += dot(x, x);
    n += when(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Moments& other) {
    first = first + other.first;
    second += other.second;
    n += other.n;
  }
};

// Moments about a centre that is kept near the mean. Subtracting a nearby centre is exact, so a
// huge mean costs no accuracy, which it does in Welford's method; and an update does not divide.
template <class V> struct Var : Moments<V> {
  static constexpr bool centred = true;
  using R = Real<V>;
  V centre;
  static FX_INLINE Var identity() { return {Moments<V>::identity(), V{}}; }
  static FX_INLINE Var of_moments(V centre, const Moments<V>& m) { return {m, centre}; }
  template <class M> FX_INLINE void update(V x, R at, M keep) {
    centre = when(both(keep, this->n == 0.0), x, centre);
    Moments<V>::update(x - centre, at, keep);
  }
  // For a single state that may take any number of values in a row: the centre moves to the mean
  // each time that the count doubles, so an outlier at the start does no harm.
  FX_INLINE void update_in_series(V x) {
    if (__builtin_expect(bit_cast<u64>(this->n) << 12 == 0, false)) {  // zero or a power of two
      if (this->n == 0) centre = x;
      else if (this->n >= 32) move_to(centre + this->first / this->n);
    }
    Moments<V>::update(x - centre, 0, Always{});
  }
  FX_INLINE void merge(Var other) {
    centre = when(this->n == 0.0, other.centre, centre);
    other.centre = when(other.n == 0.0, centre, other.centre);
    const R count = this->n + other.n;
    const V deviations = this->first + other.first + (other.centre - centre) * other.n;
    const V mean = centre + deviations / when(count == 0.0, one<R>(), count);
    move_to(mean);
    other.move_to(mean);
    Moments<V>::merge(other);
  }
  FX_INLINE R finish(const Finish& how) const {
    const R gap = dot(this->first, this->first / this->n), freedom = this->n - how.ddof;
    const R squares = when(overflowed(), this->second, this->second - gap);
    const R variance = when(squares < 0.0, R{}, squares) / when(freedom < 0.0, R{}, freedom);
    return how.root ? Lanes<R>::root(variance) : variance;
  }
  // The squares of finite values overflowed: the result is infinite, not inf - inf.
  FX_INLINE auto overflowed() const {
    return both(this->second == highest<R>(), magnitude(this->first) < highest<R>());
  }
  FX_INLINE void move_to(V target) {
    const V by = target - centre, moved = this->first - by * this->n;
    this->second = when(overflowed(), this->second, this->second - dot(by, this->first + moved));
    this->first = moved;
    centre = target;
  }
};

// A float maximum is kept negated, so that float_min serves both.
template <class V, int Sign> struct Extreme : Plain {
  static constexpr bool exact = true, negated = is_float<V> && Sign > 0;
  V best;
  static FX_INLINE Extreme identity() {
    return {{}, Sign < 0 || negated ? highest<V>() : lowest<V>()};
  }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, when(keep, negated ? V(-x) : x, identity().best)});
  }
  FX_INLINE void merge(const Extreme& other) {
    if constexpr (is_float<V>) best = float_min(best, other.best);
    else if constexpr (Sign < 0) best = other.best < best ? other.best : best;
    else best = other.best > best ? other.best : best;
  }
  FX_INLINE V finish(const Finish&) const { return negated ? V(-best) : best; }
};
template <class V> using Min = Extreme<V, -1>;
template <class V> using Max = Extreme<V, 1>;

// `any` and `all`, of booleans.
template <class V, int Sign> struct Truth : Extreme<V, Sign> {
  static constexpr bool settles = true;
  static FX_INLINE Truth identity() { return {Extreme<V, Sign>::identity()}; }
  FX_INLINE V finish(const Finish&) const { return when(is_zero(this->best), V{}, one<V>()); }
  FX_INLINE bool settled() const { return (this->best != 0) == (Sign > 0); }
};
template <class V> using All = Truth<V, -1>;
template <class V> using Any = Truth<V, 1>;

// One of the values, and where it was. Rule::beats(x, y) says that x is chosen over y wherever
// they stand; when neither beats the other, the earlier one is chosen, or the later if Rule::late.
template <class V, class Rule> struct Chosen : Plain {
  static constexpr bool exact = true, positional = true, integral = Rule::seeks != 0,
                        rolls = integral;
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
  FX_INLINE void shift(R by) { position = when(empty(), position, R(position + by)); }
  FX_INLINE auto finish(const Finish&) const {
    if constexpr (integral) return position;
    else return value;
  }
  template <class M> FX_INLINE void take(M mask, V x, R at) {
    value = when(mask, x, value);
    position = when(mask, at, position);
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

template <class V, char Operator> struct Bitwise : Plain {
  static constexpr bool exact = true, rolls = false;
  V bits;
  static FX_INLINE Bitwise identity() { return {{}, splat<V>(Operator == '&' ? -1 : 0)}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, when(keep, x, identity().bits)});
  }
  FX_INLINE void merge(const Bitwise& other) {
    bits = V(Operator == '&'   ? bits & other.bits
             : Operator == '|' ? bits | other.bits
                               : bits ^ other.bits);
  }
  FX_INLINE V finish(const Finish&) const { return bits; }
};
template <class V> using And = Bitwise<V, '&'>;
template <class V> using Or = Bitwise<V, '|'>;
template <class V> using Xor = Bitwise<V, '^'>;

template <class V> struct Count : Plain {
  static constexpr bool exact = true, counts = true, integral = true;
  Real<V> n;
  static FX_INLINE Count identity() { return {{}, Real<V>{}}; }
  template <class M> FX_INLINE void update(V, Real<V>, M keep) {
    n += when(keep, one<Real<V>>(), Real<V>{});
  }
  FX_INLINE void merge(const Count& other) { n += other.n; }
  FX_INLINE Real<V> finish(const Finish&) const { return n; }
};

// The sum of exponentials is exp(peak) * (1 + rest); leaving the 1 out keeps a tiny rest accurate.
template <class V> struct LogSumExp : Plain {
  static constexpr bool rolls = false, exponential = true;
  V peak, rest;
  static FX_INLINE LogSumExp identity() { return {{}, lowest<V>(), V{}}; }
  template <class M> FX_INLINE void update(V x, V, M keep) {
    merge({{}, when(keep, x, lowest<V>()), V{}});
  }
  FX_INLINE void merge(const LogSumExp& other) {
    const V rise = raise(other.peak);
    const V ratio = exp_negative(-magnitude(rise));
    absorb(kept(rise, ratio), other.rest * kept(-rise, ratio) + ratio);
  }
  // The halves of a merge. The first needs only peaks, so a kernel can run ahead with it, and then
  // take many exponentials at once.
  FX_INLINE V raise(V to) {
    const V rise = when(to == peak, V{}, to - peak);
    peak = to > peak ? to : peak;
    return rise;
  }
  static FX_INLINE V kept(V rise, V ratio) { return when(rise > 0.0, ratio, one<V>()); }
  FX_INLINE void absorb(V share, V gain) { rest = rest * share + gain; }
  FX_INLINE V finish(const Finish&) const { return peak + log_one_plus(rest); }
};

// The first half of a softmax: a group's peak, and the factor for exp(x - peak).
template <class V> struct SoftmaxScale : LogSumExp<V> {
  static FX_INLINE SoftmaxScale identity() { return {LogSumExp<V>::identity()}; }
  FX_INLINE Complex<V> finish(const Finish&) const {
    const V factor = 1.0 / (1.0 + this->rest);
    // A group of -inf alone gets zeros, unless it holds a NaN; one with +inf gets NaN.
    return when(this->peak == lowest<V>(), Complex<V>{V{}, factor * 0.0},
                Complex<V>{this->peak, factor + (this->peak - this->peak)});
  }
};

// Of (key, weight) pairs, given as complex numbers: the greatest key, and the sum of its weights.
// The gradient of a rolling extreme is shared among ties by this.
template <class V> struct PeakSum : Plain {
  using R = Real<V>;
  R key, weight;
  static FX_INLINE PeakSum identity() { return {{}, lowest<R>(), R{}}; }
  template <class M> FX_INLINE void update(V x, R, M keep) {
    merge({{}, when(keep, x.re, lowest<R>()), when(keep, x.im, R{})});
  }
  FX_INLINE void merge(const PeakSum& other) {
    weight = when(key >= other.key, weight, R{}) + when(other.key >= key, other.weight, R{});
    key = when(other.key > key, other.key, key);
  }
  FX_INLINE V finish(const Finish&) const { return {key, weight}; }
};

// The nan form of any op. It always counts, since only the count tells that nothing was left.
template <class V, class Op, class Base = typename Choose<Op::counts, Op, Counted<V, Op>>::type>
struct SkipNan : Base {
  static constexpr bool skips_nan = true, adds = false;
  static FX_INLINE SkipNan identity() { return {Base::identity()}; }
  template <class M> FX_INLINE void update(V x, Real<V> at, M keep) {
    Base::update(x, at, both(keep, is_number(x)));
  }
  FX_INLINE auto finish(const Finish& how) const {
    if constexpr (Op::centred) {  // NumPy's nanvar, unlike its var, never gives x / 0 = inf
      return when(this->n > how.ddof, Base::finish(how), splat<Real<V>>(not_a_number()));
    } else {
      return Base::finish(how);
    }
  }
};

// Whether a single state is known to have taken in no value; most ops cannot tell.
template <class State> FX_INLINE bool is_empty(const State& state) {
  if constexpr (State::counts) return state.n == 0;
  else if constexpr (State::positional) return state.empty();
  else return false;
}

template <template <class> class Op> struct Nan {
  template <class V> using Form = SkipNan<V, Op<V>>;
};

}  // namespace FX_ISA
}  // namespace fx

// The ops that kernels are built for: X(name, op, the family of types that it gets). The families
// are in simd/reducers.cpp. They are spread over lists of about equal cost, which build in
// parallel.
#define FX_OPS_0(X)                    \
  X("sum", Sum, sums)                  \
  X("mean", Mean, means)               \
  X("prod", Prod, numbers)             \
  X("nansum", Nan<Sum>::Form, inexact) \
  X("nanmean", Nan<Mean>::Form, inexact)
#define FX_OPS_1(X)                        \
  X("var", Var, inexact)                   \
  X("nanvar", Nan<Var>::Form, inexact)     \
  X("nanprod", Nan<Prod>::Form, inexact)   \
  X("nancount", Nan<Count>::Form, inexact) \
  X("logsumexp", LogSumExp, doubles)       \
  X("softmax", SoftmaxScale, doubles)      \
  X("peaksum", PeakSum, pairs)
#define FX_OPS_2(X)                           \
  X("min", Min, ordered)                      \
  X("max", Max, ordered)                      \
  X("nanmin", Nan<Min>::Form, ordered_floats) \
  X("nanmax", Nan<Max>::Form, ordered_floats) \
  X("any", Any, booleans)                     \
  X("all", All, booleans)                     \
  X("and", And, words)                        \
  X("or", Or, words)                          \
  X("xor", Xor, words)
#define FX_OPS_3(X)                             \
  X("argmin", ArgMin, searched)                 \
  X("argmax", ArgMax, searched)                 \
  X("nanargmin", Nan<ArgMin>::Form, floats)     \
  X("nanargmax", Nan<ArgMax>::Form, floats)     \
  X("first", First, numbers)                    \
  X("last", Last, numbers)                      \
  X("nanfirst", Nan<First>::Form, wide_inexact) \
  X("nanlast", Nan<Last>::Form, wide_inexact)
