// Reduces runs of dense values, each to one state.
#pragma once
#include <initializer_list>

#include "../ops/ops.h"
#include "exponentials.h"
#include "extremes.h"
#include "integer_sum.h"

namespace fx {
inline namespace FX_ISA {

// Ops that are not associative use this many lanes on every instruction set, for the same bits.
constexpr int kFixedLanes = 16;
// Shorter runs are reduced in order, which costs less than merging lanes.
constexpr i64 kShortRun = 32;

// Takes in N elements of type T, where the mask `gap` bytes on allows.
template <class A, int N, class T, class State, class M = Always>
FX_INLINE void take_in(State& state, const char* from, Real<Pack<A, N>> at, i64 gap, M keep = {}) {
  if constexpr (same<A, T>) {
    if (gap)
      return state.update(load<A, N, T>(from), at, both(keep, !is_zero(load<A, N, T>(from + gap))));
  }
  state.update(load<A, N, T>(from), at, keep);
}

template <template <class> class Op, class A, class T>
FX_INLINE Op<A> reduce_in_order(Op<A> state, const char* data, i64 from, i64 n, i64 position,
                                i64 gap) {
  for (i64 i = from; i < n; ++i)
    take_in<A, 1, T>(state, data + i * sizeof(T), Real<A>(position + i), gap);
  return state;
}

// Lane i takes in elements i, i + step, ..., and the last lanes take what is left. Then the lanes
// are merged by halves. A run has at least N elements, and kFixedLanes unless the op is
// associative.
template <template <class> class Op, class A, class T, int N = kLanes<A>> struct LaneStates {
  using V = Pack<A, N>;
  static constexpr int U = Op<A>::associative ? 4 : kFixedLanes / N, step = N * U;
  Op<V> states[U];

  FX_INLINE void start() {
    FX_UNROLL for (int u = 0; u < U; ++u)
      states[u] = Op<V>::identity();
  }
  FX_INLINE void take_vector(int u, const char* from, i64 position, i64 gap) {
    Real<V> at{};
    if constexpr (same<Op<A>, Sum<double>> && same<T, float>)
      return void(states[u].total = add(states[u].total, load<A, N, T>(from), u % 2));
    if constexpr (Op<A>::positional) at = iota<Real<V>>() + Scalar<A>(position);
    take_in<A, N, T>(states[u], from, at, gap);
  }
  FX_INLINE void take(const char* from, i64 position = 0, i64 gap = 0) {
    if constexpr (same<T, Half>) {  // whole vectors convert twice as fast as half ones
      FX_UNROLL for (int u = 0; u < U; u += 2) {
        struct Halves {
          Pack<float, N> low, high;
        };
        const auto x = bit_cast<Halves>(load_halves<2 * N>(from + u * N * sizeof(T)));
        states[u].update(widen<A, N>(x.low), V{}, Always{});
        states[u + 1].update(widen<A, N>(x.high), V{}, Always{});
      }
    } else {
      FX_UNROLL for (int u = 0; u < U; ++u)
        take_vector(u, from + u * N * sizeof(T), position + u * N, gap);
    }
  }
  // Takes in the elements from i on.
  FX_INLINE Op<A> finish(const char* data, i64 i, i64 n, i64 position = 0, i64 gap = 0) {
    for (; i + step <= n; i += step) {
      prefetch<step * sizeof(T)>(data + i * sizeof(T) + kStreamAhead);
      take(data + i * sizeof(T), position + i, gap);
    }
    for (; Op<A>::associative && i + N <= n; i += N)
      take_vector(0, data + i * sizeof(T), position + i, gap);
    if (i < n) {
      constexpr int vectors = Op<A>::associative ? 1 : U;
      const auto lanes = iota<Real<V>>();
      FX_UNROLL for (int u = 0; u < vectors; ++u) {
        const i64 first = n - (vectors - u) * N;
        take_in<A, N, T>(states[u], data + first * sizeof(T), lanes + Scalar<A>(position + first),
                         gap, lanes >= Scalar<A>(i - least(i, first)));
      }
    }
    FX_UNROLL for (int half = U / 2; half > 0; half /= 2) {
      FX_UNROLL for (int u = 0; u < half; ++u)
        states[u].merge(states[u + half]);
    }
    return merge_lanes<Op<A>, Scalar<A>, N>(states[0]);
  }
};

// A sum of up to 2^13 float16 values is exact in a double, so any exact way gives the same bits.
// This one converts far less: floats hold the sums of the values' high and low parts exactly.
struct HalfSum {
  static constexpr int N = kLanes<float>, step = 16 * N;
  Vector<double> total;

  FX_INLINE void start() { total = Vector<double>{}; }
  FX_INLINE void take(const char* from) {
    // Adding to the bias rounds each value to a multiple of 2^-3, and a float holds 8 of those
    // exactly. It also holds the sum of what 16 such roundings leave over.
    const auto bias = splat<Vector<float>>(0x1.8p20);
    Vector<float> high[] = {bias, bias}, low[2] = {};
    FX_UNROLL for (int k = 0; k < step / N; ++k) {
      const auto rest = add_leaving(high[k % 2], load_halves<N>(from + k * N * sizeof(Half)));
      low[k % 2] = pinned(low[k % 2] + rest);  // or the compiler leaves all these sums to the end
    }
    for (const Vector<float> part : {(high[0] - bias) + (high[1] - bias), low[0] + low[1]})
      total += part_as<double>(part, 0) + part_as<double>(part, 1);
  }
  // Takes in the elements from i on.
  FX_INLINE Sum<double> finish(const char* data, i64 i, i64 n) {
    for (; i + step <= n; i += step) {
      prefetch<step * sizeof(Half)>(data + i * sizeof(Half) + kStreamAhead);
      take(data + i * sizeof(Half));
    }
    // An infinity makes its parts NaN, and the parts lose the sign of a sum of -0 alone.
    const double sum =
        merge_lanes<Sum<double>, double, N / 2>(Sum<Vector<double>>{{}, total}).total;
    const bool again = sum != sum || (sum == 0 && read<u16>(data) == 0x8000);
    LaneStates<Sum, double, Half> rest;
    rest.start();
    return {{}, rest.finish(data, again ? 0 : i, n).total + (again ? -0.0 : sum)};
  }
};

template <template <class> class Op, class A, class T>
Op<A> reduce_long(const char* data, i64 n, i64 position, i64 gap);

// A variance whose range is checked once, at the end. Where it is doubtful, Op must start again.
template <template <class> class Op, class V, class T> struct Draft {
  using R = Real<Floating<V>>;
  Op<V> state;
  Bits<R> deviations;  // ORed, to tell constant values from squares that have underflowed to zero
  static FX_INLINE Draft identity() { return {Op<V>::identity(), Bits<R>{}}; }
  template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
    note(state.update_unchecked(x, keep));
  }
  FX_INLINE void note([[maybe_unused]] Floating<V> d) {
    if constexpr (has_wide_range<T> && is_complex<V>)
      deviations |= bit_cast<Bits<R>>(d.re) | bit_cast<Bits<R>>(d.im);
    else if constexpr (has_wide_range<T>) deviations |= bit_cast<Bits<R>>(d);
  }
  FX_INLINE auto doubtful() const { return out_of_range(state.second, bit_cast<R>(deviations)); }
};

// Moments about a given centre, as an op. It need not count if every value takes part.
template <bool SkipsNan, bool Counts> struct About {
  template <class V> struct Form : Moments<Floating<V>> {
    using Sums = Moments<Floating<V>>;
    using R = Real<Floating<V>>;
    V centre;
    template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
      if constexpr (SkipsNan) Sums::update(difference(x, centre), R{}, both(keep, is_number(x)));
      else Sums::update(difference(x, centre), R{}, keep);
      if constexpr (!Counts) this->n = R{};
    }
  };
};

template <template <class> class Op, class A, class T>
__attribute__((noinline)) Op<A> reduce_checked(const char* data, i64 n, i64 gap) {
  if (n < kShortRun) return reduce_in_order<Op, A, T>(Op<A>::identity(), data, 0, n, 0, gap);
  LaneStates<Op, A, T> lanes;
  lanes.start();
  return lanes.finish(data, 0, n, 0, gap);
}

template <template <class> class Op, class A, class T>
FX_INLINE Op<A> reduce_short(const char* data, i64 n, i64 position, i64 gap) {
  if constexpr (Op<A>::centred) {
    auto draft = Draft<Op, A, T>::identity();
    for (i64 i = 0; i < n; ++i) take_in<A, 1, T>(draft, data + i * sizeof(T), 0, gap);
    if constexpr (has_wide_range<T>) {
      if (in_any_lane(draft.doubtful())) return reduce_checked<Op, A, T>(data, n, gap);
    }
    return draft.state;
  } else {
    return reduce_in_order<Op, A, T>(Op<A>::identity(), data, 0, n, position, gap);
  }
}

template <bool SkipsNan, class A, class T>
FX_INLINE Moments<Floating<A>> moments_about(A centre, const char* data, i64 n, i64 gap) {
  const auto moments = [&](auto lanes, i64 mask_gap) -> Moments<Floating<A>> {
    for (auto& state : lanes.states) {
      using V = decltype(state.centre);
      if constexpr (is_complex<A>)
        state.centre = {splat<Real<V>>(centre.re), splat<Real<V>>(centre.im)};
      else state.centre = splat<V>(centre);
    }
    return lanes.finish(data, 0, n, 0, mask_gap);
  };
  if (SkipsNan || (same<A, T> && gap))
    return moments(LaneStates<About<SkipsNan, true>::template Form, A, T>{}, gap);
  auto all = moments(LaneStates<About<false, false>::Form, A, T>{}, 0);
  all.n = double(n);
  return all;
}

// The moments about a centre within 8 standard deviations of the mean, which costs at most 6 bits.
template <template <class> class Op, class A, class T>
Op<A> reduce_centred(const char* data, i64 n, i64 gap) {
  if constexpr (is_float<A>) {  // the mean of the first 64th of a chunk is such a centre
    const auto mean_of = [&](i64 count) -> Mean<A> {
      if constexpr (Op<A>::skips_nan)
        return reduce_long<Nan<Mean>::Form, A, T>(data, count, 0, gap);
      else return reduce_long<Mean, A, T>(data, count, 0, gap);
    };
    Mean<A> mean = mean_of(least(n, 64));
    if (mean.n < 32 && n > 64) mean = mean_of(n);
    if (mean.n == 0) return Op<A>::identity();
    A centre = mean.total / mean.n;
    // A total that has overflowed must not pass for a NaN among the values.
    if (has_wide_range<T> && __builtin_expect(!is_number(centre - centre), false)) centre = A{};
    const Moments<A> all = moments_about<Op<A>::skips_nan, A, T>(centre, data, n, gap);
    if constexpr (has_wide_range<T>) {
      const bool near_zero = is_complex<A> || magnitude(centre) < kTinyValue;
      if (all.second > kMostSquares ||
          (all.second < kLeastSquares && near_zero && has_tiny_values(data, n * sizeof(T) / 8)))
        return reduce_checked<Op, A, T>(data, n, gap);
    }
    return {Var<A>::of_moments(centre, all)};
  } else {  // the first integer usually is one; if not, the moments about it give the mean
    i64 first = 0;
    while (gap && first < n - 1 && read<A>(data + first * sizeof(A) + gap) == 0) ++first;
    A centre = read<A>(data + first * sizeof(A));
    for (bool again = false;; again = true) {
      const Moments<double> all = moments_about<false, A, T>(centre, data, n, gap);
      if (again || !all.is_off_centre(64)) return Var<A>::of_moments(centre, all);
      centre = displaced(centre, all.first / all.n);
    }
  }
}

// The first element that equals `wanted`, NaN being equal to NaN; the last one if none does.
template <class T, int N = kLanes<T>> FX_INLINE i64 find_first(const char* data, i64 n, T wanted) {
  if constexpr (N > kShortRun) {
    if (n < N) return find_first<T, N / 2>(data, n, wanted);
  }
  i64 i = 0;
  if (wanted != wanted) {
    while (i < n - 1 && is_number(read<T>(data + i * sizeof(T)))) ++i;
    return i;
  }
  const auto equal = [&](i64 at) { return load<T, N, T>(data + at * sizeof(T)) == wanted; };
  for (; i + 4 * N < n; i += 4 * N) {
    prefetch<4 * kVectorBytes>(data + (n + i) * sizeof(T));
    if (first_lane(equal(i) | equal(i + N) | equal(i + 2 * N) | equal(i + 3 * N)) < N) break;
  }
  i64 found = n - 1;
  FX_UNROLL for (int u = 3; u >= 0; --u) {  // without a branch, which would be mispredicted
    const i64 at = least(i + u * N, n - N), lane = first_lane(equal(at));
    found += (at + lane - found) & -i64(lane < N);
  }
  return found;
}

// The first of n booleans that is as wanted, or n.
FX_INLINE i64 find_truth(const char* data, i64 n, bool wanted) {
  constexpr int N = kVectorBytes;
  i64 i = 0;
  for (; i + 4 * N <= n; i += 4 * N) {
    prefetch<4 * N>(data + i + kStreamAhead);
    const auto is_false = [&](int u) { return read<Vector<u8>>(data + i + u * N) == 0; };
    if (or_lanes(wanted ? ~(is_false(0) & is_false(1) & is_false(2) & is_false(3))
                        : is_false(0) | is_false(1) | is_false(2) | is_false(3)))
      break;
  }
  while (i < n && (data[i] != 0) != wanted) ++i;
  return i;
}

// An arg op finds the extreme in the elements' own narrow lanes, and then looks for it.
template <template <class> class Op, class A, class T>
FX_INLINE Op<A> reduce_by_search(const char* data, i64 n, i64 position) {
  Op<A> state = Op<A>::identity();
  T best;
  if constexpr (Op<A>::skips_nan) {
    const auto found = [&] {
      if constexpr (Op<A>::seeks < 0) return reduce_long<Nan<Min>::Form, T, T>(data, n, 0, 0);
      else return reduce_long<Nan<Max>::Form, T, T>(data, n, 0, 0);
    }();
    if (found.n == 0) return state;
    best = found.finish({});
    state.n = found.n;
  } else if constexpr (Op<A>::seeks < 0) {
    best = reduce_long<Min, T, T>(data, n, 0, 0).finish({});
  } else {
    best = reduce_long<Max, T, T>(data, n, 0, 0).finish({});
  }
  state.take(Always{}, A(best), A(position + find_first(data, n, best)));
  return state;
}

template <template <class> class Op, class A, class T>
__attribute__((noinline)) Op<A> reduce_long(const char* data, i64 n, i64 position, i64 gap) {
  using State = Op<A>;
  constexpr bool unmasked = !same<A, T>;
  if constexpr (sums_narrow<State, T>) {
    return State::of_total(A(IntegerSum<T>().finish(data, 0, n).total), n);
  } else if constexpr (squares_narrow<State, T>) {
    return spread_of_narrow<T>(data, n);
  } else if constexpr (State::centred) {
    return reduce_centred<Op, A, T>(data, n, gap);
  } else if constexpr (State::adds && State::counts && unmasked) {
    return State::of_total(reduce_long<Sum, A, T>(data, n, 0, 0).total, n);
  } else if constexpr (State::adds && same<T, Half>) {
    HalfSum sum;
    sum.start();
    return sum.finish(data, 0, n);
  } else if constexpr (State::seeks != 0 && same<T, Bool>) {
    const i64 at = find_truth(data, n, State::seeks > 0);
    return {{}, at < n ? State::seeks > 0 : State::seeks < 0, position + (at < n ? at : 0)};
  } else if constexpr (State::seeks != 0 && unmasked) {
    return reduce_by_search<Op, A, T>(data, n, position);
  } else {
    if constexpr (State::seeks != 0) {
      if (!gap) return reduce_by_search<Op, A, T>(data, n, position);
    }
    const auto reduce = [&](auto lanes) __attribute__((always_inline)) {
      return lanes.start(), lanes.finish(data, 0, n, position, gap);
    };
    if constexpr (kLanes<A> > kShortRun) {
      if (n < kLanes<A>) return reduce(LaneStates<Op, A, T, kShortRun>());
    }
    return reduce(LaneStates<Op, A, T>());
  }
}

// One core reads several distant streams about a fifth faster than a single one.
constexpr int kStreams = 4;

// Sums runs of one length side by side, with the bits of summing each alone.
template <template <class> class Op, class A, class T>
__attribute__((noinline)) void sum_side_by_side(const char* data, i64 apart, i64 n, char* states,
                                                i64 state_gap) {
  using Stream =
      std::conditional_t<is_narrow_integer<T>, IntegerSum<T>,
                         std::conditional_t<same<T, Half>, HalfSum, LaneStates<Sum, A, T>>>;
  constexpr i64 turn = 128 / sizeof(T) > Stream::step ? 128 / sizeof(T) : Stream::step;
  Stream streams[kStreams];
  for (Stream& stream : streams) stream.start();
  i64 i = 0;
  for (; i + turn <= n; i += turn) {
    FX_UNROLL for (int s = 0; s < kStreams; ++s) {
      FX_UNROLL for (i64 j = 0; j < turn; j += Stream::step)
        streams[s].take(data + s * apart + (i + j) * sizeof(T));
    }
    if constexpr (is_narrow_integer<T>) {
      for (int s = 0; (i + turn) % Stream::capacity == 0 && s < kStreams; ++s) streams[s].spill();
    }
  }
  FX_UNROLL for (int s = 0; s < kStreams; ++s) {
    write(states + s * state_gap,
          Op<A>::of_total(A(streams[s].finish(data + s * apart, i, n).total), n));
  }
}

template <template <class> class Op, class A, class T>
void reduce_runs(const Runs& runs, char* states) {
  const Runs in = runs;  // a local copy, which the stores below cannot alias
  i64 k = 0;
  if constexpr ((Op<A>::adds && !is_complex<A>) || sums_narrow<Op<A>, T>) {
    // The streams are the quarters of the list, if those are cut alike.
    const i64 each = in.count / kStreams, apart = in.bounds[each];
    bool alike = apart >= 256 * each && !in.mask_gap;
    for (i64 j = each; alike && j <= each * kStreams; ++j)
      alike = in.bounds[j] == in.bounds[j - each] + apart;
    for (i64 j = 0; alike && j < each; ++j) alike = in.bounds[j + 1] - in.bounds[j] >= kShortRun;
    for (i64 j = 0; alike && j < each; ++j, k += kStreams) {
      sum_side_by_side<Op, A, T>(in.data + in.bounds[j] * sizeof(T), apart * sizeof(T),
                                 in.bounds[j + 1] - in.bounds[j], states + j * sizeof(Op<A>),
                                 each * sizeof(Op<A>));
    }
  }
  ExponentialsFor<Op<A>> pending;
  for (; k < in.count; ++k) {
    const i64 first = in.bounds[k], n = in.bounds[k + 1] - first, position = in.position + first;
    const char* data = in.data + first * sizeof(T);
    Op<A>& state = reinterpret_cast<Op<A>*>(states)[k];
    if constexpr (Op<A>::exponential) {
      if (n < kShortRun && !in.mask_gap) {
        state = Op<A>::identity();
        for (i64 i = 0; i < n; ++i) pending.update(state, read<T>(data + i * sizeof(T)));
        continue;
      }
    }
    state = n < kShortRun ? reduce_short<Op, A, T>(data, n, position, in.mask_gap)
                          : reduce_long<Op, A, T>(data, n, position, in.mask_gap);
  }
  pending.flush();
}

}  // namespace FX_ISA
}  // namespace fx
