// The results of rolling windows, however their states were found.
#pragma once
#include "../ops/ops.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// Finishes N windows and writes them. One with too few values gives NaN or NaT, or -1 for a
// position.
template <class A, int N, class State>
FX_INLINE void write_window(char* to, const State& state, const FinishOptions& how) {
  auto result = state.finish(how);
  using Result = decltype(result);
  if constexpr (State::counts && !State::weighted && is_float<Result>) {
    result = where(state.n < splat<decltype(state.n)>(how.min_count),
                   splat<Result>(State::integral ? -1 : not_a_number()), result);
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
