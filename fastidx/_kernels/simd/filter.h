// The passes of a filter. Each merges a few rows of values or states, which are the same row at
// shifted places, so vectors run along memory and are as narrow as the op allows.
#pragma once
#include "integer_sum.h"
#include "prefetcher.h"
#include "window_results.h"

namespace fx {
inline namespace FX_ISA {

// The sums of narrow integers and of their squares, in lanes in which both are exact.
template <class V> struct PowerSums : OpDefaults {
  V first, second;
  static FX_INLINE PowerSums identity() { return {{}, V{}, V{}}; }
  FX_INLINE void update(V x, V, Always) { merge({{}, x, x * x}); }
  FX_INLINE void merge(const PowerSums& other) { first += other.first, second += other.second; }
};

// The state of N neighbouring windows, whose fields lie `gap` bytes apart.
template <template <class> class Op, class A, int N> struct Fields {
  using State = Op<Pack<A, N>>;
  using Field = Pack<Scalar<A>, N>;
  static constexpr int count = sizeof(Op<A>) / sizeof(Scalar<A>);
  Field at[count];

  static FX_INLINE State load(const char* from, i64 gap) {
    Fields all;
    FX_UNROLL for (int f = 0; f < count; ++f)
      all.at[f] = read<Field>(from + f * gap);
    return bit_cast<State>(all);
  }
  static FX_INLINE void store(char* to, i64 gap, const State& state) {
    const auto all = bit_cast<Fields>(state);
    FX_UNROLL for (int f = 0; f < count; ++f)
      write(to + f * gap, all.at[f]);
  }
};

// Calls step(offset in the taps, place in `to`, how many vectors) to cover a pass's rows. The last
// vector of a row overlaps those before it.
template <int N, int U, i64 FromItem, i64 ToItem, class Step>
FX_INLINE void for_each_vector(const FilterPass& in, Step step) {
  const i64 last = in.columns > N ? in.columns - N : 0;
  Prefetcher ahead(*in.ahead);
  for (i64 r = 0; r < in.rows; ++r) {
    const i64 from = r * in.from_row;
    char* const to = in.to + r * in.to_row;
    i64 j = 0;
    for (; U > 1 && j + U * N <= in.columns; j += U * N) {
      ahead.ask(U);
      step(from + j * FromItem, to + j * ToItem, std::integral_constant<int, U>());
    }
    for (; j < in.columns; j += N) {
      const i64 at = least(j, last);
      ahead.ask(1);
      step(from + at * FromItem, to + at * ToItem, std::integral_constant<int, 1>());
    }
  }
}

template <template <class> class Op, class A> struct FilterStates {
  static constexpr int N = kLanes<A>;
  using Planes = Fields<Op, A, N>;
  using State = typename Planes::State;
  using Position = Real<Vector<A>>;
  static constexpr int U = Planes::count == 1 ? 4 : Planes::count == 2 ? 2 : 1;
  static constexpr i64 field = sizeof(Scalar<A>);

  static void identity(char* state) { write(state, Op<A>::identity()); }

  // The states of so many vectors of values, `at` bytes into the taps.
  template <class T, int Vectors>
  static FX_INLINE void take_taps(State (&states)[Vectors], const FilterPass& in, i64 at) {
    const auto value = [&](i64 k, int u) __attribute__((always_inline)) {
      return load<A, N, T>(in.taps.data + at + k * in.taps.gap + u * N * sizeof(T));
    };
    const auto take_tap = [&](i64 k) __attribute__((always_inline)) {
      Position position{};
      if constexpr (State::positional)
        position = splat<Position>(in.taps.position + k * in.taps.unit);
      FX_UNROLL for (int u = 0; u < Vectors; ++u) {
        if constexpr (State::centred) {
          if (k % 32 == 31) states[u].recentre();
        }
        states[u].update(value(k, u), position, Always{});
      }
    };
    constexpr bool extreme = State::idempotent && !State::positional;
    FX_UNROLL for (int u = 0; u < Vectors; ++u) {
      if constexpr (extreme) states[u] = {State::of_value(value(0, u))};
      else states[u] = State::identity();
    }
    if constexpr (U > 1 && !extreme) take_tap(0);  // where the compiler can leave out the identity
    for (i64 k = U > 1; k < in.taps.count; ++k) take_tap(k);
  }

  // The same, for taps that are states.
  template <int Vectors>
  static FX_INLINE void merge_taps(State (&states)[Vectors], const FilterPass& in, i64 at) {
    const auto tap = [&](const Taps& taps, i64 k, int u) __attribute__((always_inline)) {
      State state = Planes::load(taps.data + at + k * taps.gap + u * N * field, in.field_gap);
      if constexpr (State::positional) state.shift(splat<Position>(taps.position + k * taps.unit));
      return state;
    };
    FX_UNROLL for (int u = 0; u < Vectors; ++u)
      states[u] = tap(in.taps, 0, u);
    for (i64 k = 1; k < in.taps.count; ++k) {
      FX_UNROLL for (int u = 0; u < Vectors; ++u)
        states[u].merge(tap(in.taps, k, u));
    }
    for (i64 k = 0; k < in.extra.count; ++k) {
      FX_UNROLL for (int u = 0; u < Vectors; ++u)
        states[u].merge(tap(in.extra, k, u));
    }
  }

  template <int First> static FX_INLINE State every_other_of(const State& a, const State& b) {
    using Field = typename Planes::Field;
    return bit_cast<State>(every_other<First>(bit_cast<Field>(a), bit_cast<Field>(b),
                                              std::make_integer_sequence<int, N>()));
  }

  // Writes so many vectors of results, from the taps `at` bytes on.
  template <class T, Stepping Columns, int Vectors, class End>
  static FX_INLINE void write_vectors(const FilterPass& in, const End& end, i64 at, char* to) {
    constexpr int each = Columns == Stepping::all ? 1 : 2;
    State states[each * Vectors];
    if constexpr (same<T, void>) merge_taps(states, in, at);
    else take_taps<T>(states, in, at);
    FX_UNROLL for (int u = 0; u < Vectors; ++u) {
      State state = states[u];
      if constexpr (each == 2) state = every_other_of<0>(states[2 * u], states[2 * u + 1]);
      if constexpr (Columns == Stepping::pairs)
        state.merge(every_other_of<1>(states[2 * u], states[2 * u + 1]));
      end(to + u * N * sizeof(typename End::Result), state);
    }
  }

  // The taps are values of type T, or states if that is void.
  template <class T, Stepping Columns, class End> static void run(const FilterPass& pass) {
    using Result = typename End::Result;
    constexpr int each = Columns == Stepping::all ? 1 : 2;
    constexpr i64 item = sizeof(std::conditional_t<same<T, void>, Scalar<A>, T>);
    const FilterPass in = pass;  // a local copy, which the stores cannot alias
    const End end(in);
    // An array in a generic lambda must not be sized by `each`: GCC 12.4 to 14.2 crash on that.
    const auto step = [&](i64 at, char* to, auto count) __attribute__((always_inline)) {
      write_vectors<T, Columns, decltype(count)::value>(in, end, at, to);
    };
    for_each_vector<N, U, each * item, sizeof(Result)>(in, step);
  }

  // With a T, it also takes pairs of such values.
  template <class End, class T = void> static constexpr Merger merger() {
    Merger all{{run<void, Stepping::all, End>, nullptr, nullptr}, kind_of<typename End::Result>};
    if constexpr (Planes::count == 1) all.run[1] = run<void, Stepping::halves, End>;
    if constexpr (Planes::count == 1 && !same<T, void>) all.run[2] = run<T, Stepping::pairs, End>;
    return all;
  }
};

// The ends of a merge. Each is made from the pass, and writes a vector of states as its Result.

// The states as they are.
template <template <class> class Op, class A> struct StateEnd {
  using Result = Scalar<A>;
  const i64 gap;
  FX_INLINE explicit StateEnd(const FilterPass& in) : gap(in.field_gap) {}
  FX_INLINE void operator()(char* to, const Op<Vector<A>>& state) const {
    Fields<Op, A, kLanes<A>>::store(to, gap, state);
  }
};

// By the op's own finish().
template <template <class> class Op, class A> struct OwnEnd {
  using Result = std::conditional_t<Op<A>::integral, i64, decltype(Op<A>().finish({}))>;
  const FinishOptions how;
  FX_INLINE explicit OwnEnd(const FilterPass& in) : how(in.how) {}
  FX_INLINE void operator()(char* to, const Op<Vector<A>>& state) const {
    write_window<A, kLanes<A>>(to, state, how);
  }
};

// A sum, or with `Divides` a mean, from a total of type A. An integer mean is rounded.
template <class A, class To, bool Divides> struct TotalEnd {
  using Result = To;
  // A total of 16 bits is a float, whose quotient is then rounded just as that of doubles is.
  using D = std::conditional_t<sizeof(A) == 2 && !same<To, double>, float, double>;
  static constexpr int N = kLanes<D>;
  const D zero, count, reciprocal;
  const bool multiplies = same<D, double> && reciprocal != 0;
  FX_INLINE explicit TotalEnd(const FilterPass& in)
      : zero(D(in.how.zero)), count(D(in.count)), reciprocal(D(in.reciprocal)) {}

  FX_INLINE void operator()(char* to, const Sum<Vector<A>>& sum) const {
    FX_UNROLL for (int k = 0; k < kLanes<A> / N; ++k, to += N * sizeof(To)) {
      Vector<D> x = part_as<D>(sum.total, k);
      if constexpr (is_float<A>) x += zero;
      if (Divides && multiplies) x *= reciprocal;
      else if (Divides) x /= count;
      if constexpr (is_float<To>) {
        write(to, __builtin_convertvector(x, Pack<To, N>));
      } else {
        constexpr D rounds = same<D, float> ? 0x1.8p23 : 0x1.8p52;  // to the low bits of a sum
        write(to, __builtin_convertvector(bit_cast<Bits<Vector<D>>>(x + rounds), Pack<To, N>));
      }
    }
  }
};

// A variance from PowerSums, whose products here are exact too.
template <class A> struct SpreadEnd {
  using Result = double;
  const FinishOptions how;
  const Vector<double> n;
  FX_INLINE explicit SpreadEnd(const FilterPass& in)
      : how(in.how), n(splat<Vector<double>>(in.count)) {}

  FX_INLINE void operator()(char* to, const PowerSums<Vector<A>>& sums) const {
    FX_UNROLL for (int k = 0; k < kLanes<A> / kLanes<double>; ++k, to += kVectorBytes) {
      const auto first = part_as<double>(sums.first, k), second = part_as<double>(sums.second, k);
      write(to, Moments<Vector<double>>{{}, first, second, n}.spread(how));
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
