// The states of neighbouring windows. Each is put together from states of places within it, and no
// value is ever subtracted again, so nothing outside a window leaves a trace.
#pragma once
#include "../sink.cuh"

namespace fx {

// How the kernels here keep the state of the TypedOp R, whose source has elements of type T.
template <class R, class T> struct Sliding {
  using Op = typename R::Op;
  using A = typename R::A;
  // A plain mean keeps only its sum, since the number of its places follows from where it stands.
  static constexpr bool kIsMean = same<Op, Mean<A>> && !same<T, States>;
  using State = typename Choose<kIsMean, Sum<A>, Op>::type;

  // Of a value or a state at this position; or of nothing, unless `keep`.
  template <class Item, class Keep> static FX_INLINE State of(Item x, i64 position, Keep keep) {
    State state = State::identity();
    if constexpr (same<Item, Op>) {
      if constexpr (Op::positional) x.shift(Real<A>(position));
      if (where(keep, true, false)) state = x;
    } else if constexpr (same<State, Sum<A>>) {
      state.total = where(keep, x, state.total);
    } else if constexpr (same<Op, Min<A>> || same<Op, Max<A>>) {
      state.best = where(keep, Op::of_value(x).best, state.best);
    } else if constexpr (Op::centred) {
      state.update_unchecked(x, keep);
    } else {
      state.update(x, Real<A>(position), keep);
    }
    return state;
  }

  // A variance keeps the centre of `a`, which saves a division. That is one of the window's values,
  // or the mean of some, so it does for a few dozen merges in a row.
  static FX_INLINE State merged(State a, State b) {
    if constexpr (Op::centred) {
      State near = a, other = b;
      near.centre = where(a.n == 0.0, b.centre, a.centre);
      other.centre = where(b.n == 0.0, near.centre, b.centre);
      const auto gap = difference(other.centre, near.centre);
      other.move_to(near.centre), near.Op::Sums::merge(other), near.second = magnitude(near.second);
      if constexpr (Op::checked && (same<T, Dynamic> || same<T, States> || has_wide_range<T>)) {
        const bool is_rare =
            a.rooted() || b.rooted() || out_of_range(a.second + b.second + dot(gap, gap), gap);
        if (is_rare) near.take(true, Op::merge_scaled(a.copy(), b.copy()));
      }
      return near;
    } else {
      return a.merge(b), a;
    }
  }
  static FX_INLINE void recentre(State& state) {
    if constexpr (Op::centred) state.recentre();
  }

  // Of a window that has so many places in the array, and whose positions count from `origin`.
  static FX_INLINE Op whole(State state, i64 places, i64 origin) {
    if constexpr (kIsMean) return Op::of_total(state.total, places);
    else return moved(state, -origin);
  }
  static FX_INLINE State moved(State state, i64 positions) {
    if constexpr (Op::positional) state.shift(Real<A>(positions));
    return state;
  }

  // Calls `write(j, state)` for N windows of K places, Step apart, where `read(k)` is the state of
  // place k. Each is a suffix of one block of K places, and a prefix of the next. All of it is
  // unrolled, so the states stay in registers, and those between the steps are never made.
  template <int K, int Step, int N, class Read, class Write>
  static FX_INLINE void slide(Read read, Write write) {
    constexpr int kStarts = (N - 1) * Step + 1;
    State suffixes[kStarts], prefix;
    FX_UNROLL for (int first = 0; first < kStarts; first += K) {
      State state = read(first + K - 1);
      FX_UNROLL for (int k = first + K - 1; k >= first; --k) {
        if (k < first + K - 1) state = merged(state, read(k));
        if (k < kStarts) suffixes[k] = state;
      }
      FX_UNROLL for (int k = first; k < first + K && k < kStarts; ++k) {
        if (k > first) prefix = k == first + 1 ? read(k + K - 1) : merged(prefix, read(k + K - 1));
        if (k % Step == 0) write(k / Step, k > first ? merged(suffixes[k], prefix) : suffixes[k]);
      }
    }
  }
};

// The result of a window. An op that counts gives a gap if it has too few values.
template <class Op> FX_INLINE auto window_result(const Sink& sink, const Op& op, double min_count) {
  auto result = sink.result(op);
  using Result = decltype(result);
  if constexpr (Op::counts && (Op::integral || is_float<Result>)) {
    if (op.n < min_count) result = from_real<Result>(Op::integral ? -1 : not_a_number());
  } else if constexpr (Op::skips_nan) {
    if (op.n < min_count) result = lowest<Result>();  // NaT
  }
  return result;
}

}  // namespace fx
