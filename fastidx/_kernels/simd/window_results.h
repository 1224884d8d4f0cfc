// The results of rolling windows, however their states were found.
#pragma once
#include "../ops/moments.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// A state that checks its range, for values that are neither tiny nor huge. It gives the same bits.
template <template <class> class Op> struct Unchecked {
  template <class V> struct Form : Op<V> {
    static FX_INLINE Form identity() { return {Op<V>::identity()}; }
    template <class M> FX_INLINE void update(V x, Real<V>, M keep) {
      this->update_unchecked(x, keep);
    }
    FX_INLINE void merge(const Form& other) {
      if constexpr (Op<V>::relates) join(other);  // it is only used for short windows
      else Op<V>::template merge<false>(other);
    }
    FX_INLINE void join(const Form& other) { Op<V>::template join<false>(other); }
    FX_INLINE auto finish(const FinishOptions& how) const { return this->finish_unchecked(how); }
  };
};

template <class State> constexpr bool relates_doubles = false;
template <class V, bool SkipsNan>
constexpr bool relates_doubles<Comoments<V, false, false, SkipsNan>> = true;

// Makes a window of `size` places from its two parts.
template <class State> FX_INLINE void complete(State& suffix, const State& prefix, i64 size) {
  if constexpr (State::relates) {
    if (size <= kUncentredValues) return suffix.join(prefix);
  }
  suffix.merge(prefix);
}

// Finishes N windows and writes them. One with too few values gives NaN or NaT, or -1 for a
// position.
template <class A, int N, class State>
FX_INLINE void write_window(char* to, const State& state, const FinishOptions& how) {
  auto result = state.finish(how);
  using Result = decltype(result);
  if constexpr (State::counts && !State::weighted && is_float<Result>) {
    result = where(state.n < splat<decltype(state.n)>(how.min_count),
                   from_real<Result>(State::integral ? -1 : not_a_number()), result);
  } else if constexpr (State::skips_nan && !State::weighted) {
    result = where(state.n < splat<decltype(state.n)>(how.min_count),
                   State::integral ? splat<Result>(-1) : lowest<Result>(), result);
  }
  if constexpr (!State::integral || !is_float<A>) unpack<Scalar<A>, N>(to, result);
  else if constexpr (N == 1) write(to, i64(result));
  else write(to, __builtin_convertvector(result, Pack<i64, N>));
}

}  // namespace FX_ISA
}  // namespace fx
