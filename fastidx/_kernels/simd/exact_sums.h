// The loops over runs and rows for the exact sums that keep a FixedPoint, which has no lanes.
#pragma once
#include "reduce_runs.h"

namespace fx {
inline namespace FX_ISA {

template <class State, class A> void fixed_point_runs(const Runs& runs, char* states) {
  const Runs in = runs;
  for (i64 k = 0; k < in.count; ++k) {
    State& state = reinterpret_cast<State*>(states)[k] = State::identity();
    for (i64 i = in.bounds[k]; i < in.bounds[k + 1]; ++i)
      take_in<A, 1, A>(state, in.data + i * sizeof(A), 0, in.mask_gap);
  }
}

template <class State, class A> void fixed_point_rows(const RowRuns& runs, char* states) {
  const RowRuns in = runs;
  State* own = reinterpret_cast<State*>(states);
  for (i64 k = 0; k < in.count; ++k, own += in.width) {
    for (i64 j = 0; j < in.width; ++j) own[j] = State::identity();
    for (i64 row = in.bounds[k]; row < in.bounds[k + 1]; ++row) {
      for (i64 at = 0; in.ahead && at < i64(in.width * sizeof(A)); at += 64)
        prefetch_line(in.rows[row + in.ahead] + at);
      for (i64 j = 0; j < in.width; ++j)
        take_in<A, 1, A>(own[j], in.rows[row] + j * sizeof(A), 0, in.mask_gap);
    }
  }
}

}  // namespace FX_ISA
}  // namespace fx
