// Relates the columns of rows to one number for each row, as a map of trends does. The rows are
// read where they lie, and the states have the bits that listed pairs would give.
#pragma once
#include "../ops/moments.h"
#include "reduce_rows.h"

namespace fx {
inline namespace FX_ISA {

template <class State> constexpr bool relates_floats = false;
template <class V, bool WholeY, bool SkipsNan>
constexpr bool relates_floats<Comoments<V, false, WholeY, SkipsNan>> = true;

// N adjacent columns.
template <template <class> class Op, class T, int N> struct RelatedColumns {
  static constexpr int columns = N;
  using R = Pack<double, N>;
  Op<Complex<R>> state;
  FX_INLINE void start() { state = state.identity(); }
  FX_INLINE void add(const char* from, const RowRuns& in, i64 row, int) {
    // The number may be the bits of an integer, which no arithmetic must touch.
    const R second = bit_cast<R>(Bits<R>{} + read<u64>(in.factors + row));
    state.update(Complex<R>{load<double, N, T>(from), second}, R{}, Always{});
  }
  FX_INLINE void emit(char* states, i64) const { unpack<double, N>(states, state); }
};

// Where all the values of a run take part and none is extreme, its columns share the moments of the
// second numbers. Each then needs only three sums. Returns false if the run is not such a one.
template <template <class> class Op, class T>
bool relate_plainly(const RowRuns& in, i64 first, i64 last, char* states) {
  constexpr int N = kLanes<double>, U = 2, kMostRows = kUncentredValues;
  constexpr int streams = 8;
  using R = Vector<double>;
  using Single = Op<Complex<double>>;
  struct Sums {
    R centre, x, xx, xy;
  };
  static_assert((kRowStateBytes / sizeof(Single) / N + U) * sizeof(Sums) < kHeldBytes / 2);
  if (last == first || last - first > kMostRows || in.width < N) return false;
  Single shared = Single::identity();
  double seconds[kMostRows];
  for (i64 row = first; row < last; ++row) {
    const double second = read<double>(in.factors + row);
    if (shared.of_y.or_unusual(false, second)) return false;
    shared.update(Complex<double>{0, second}, 0, Always{});
    seconds[row - first] = shared.of_y.deviation(second);
  }
  if (shared.n != double(last - first)) return false;

  Sums* const held = reinterpret_cast<Sums*>(in.held);
  decltype(R{} == R{}) unusual{};
  const auto start_of = [&](i64 k) { return least(k * N, in.width - N); };
  const i64 vectors = (in.width + U * N - 1) / (U * N) * U;
  for (i64 k = 0; k < vectors; ++k)
    held[k] = {load<double, N, T>(in.rows[first] + start_of(k) * sizeof(T)), R{}, R{}, R{}};
  const auto take_rows = [&](i64 row, auto count) __attribute__((always_inline)) {
    constexpr int kCount = decltype(count)::value;
    const char* const* const rows = in.rows + row;
    for (i64 k = 0; k < vectors; k += U) {
      Sums sums[U] = {held[k], held[k + 1]};
      FX_UNROLL for (int r = 0; r < kCount; ++r) {
        prefetch<U * N * sizeof(T)>(in.rows[row + in.ahead + r] + k * N * sizeof(T));
        FX_UNROLL for (int u = 0; u < U; ++u) {
          const R x = load<double, N, T>(rows[r] + start_of(k + u) * sizeof(T));
          const R d = add<-1>(x, sums[u].centre, true);
          // Pinned, or the compiler would finish one vector's long chains before the other's.
          sums[u].x = pinned(sums[u].x + d), sums[u].xx = pinned(sums[u].xx + d * d);
          sums[u].xy = pinned(sums[u].xy + d * seconds[row - first + r]);
          // No finite float32 is extreme, and an infinite one makes the sums NaN either way.
          if constexpr (same<T, double>) unusual |= Centre<R, false>::is_extreme(x);
        }
      }
      FX_UNROLL for (int u = 0; u < U; ++u)
        held[k + u].x = sums[u].x, held[k + u].xx = sums[u].xx, held[k + u].xy = sums[u].xy;
    }
  };
  i64 row = first;
  for (; row + streams <= last; row += streams)
    take_rows(row, std::integral_constant<int, streams>());
  for (; row < last; ++row) take_rows(row, std::integral_constant<int, 1>());
  for (i64 k = 0; k < vectors; ++k) {
    const Sums sums = held[k];
    if constexpr (Single::skips_nan) unusual |= sums.x != sums.x;
    FX_UNROLL for (int i = 0; i < N; ++i) {
      Single& own = reinterpret_cast<Single*>(states)[start_of(k) + i];
      own = shared;
      own.of_x.at = sums.centre[i], own.x = sums.x[i], own.xx = sums.xx[i], own.xy = sums.xy[i];
    }
  }
  return !in_any_lane(unusual);
}

template <template <class> class Op, class T>
void reduce_rows_beside(const RowRuns& runs, char* states) {
  constexpr int N = kLanes<double>;
  constexpr i64 size = sizeof(Op<Complex<double>>);
  for (i64 k = 0; k < runs.count; ++k, states += runs.width * size) {
    if (relate_plainly<Op, T>(runs, runs.bounds[k], runs.bounds[k + 1], states)) continue;
    RowRuns one = runs;
    one.bounds += k, one.count = 1;
    if (runs.width < N)
      reduce_rows_by<RelatedColumns<Op, T, 1>, 1, sizeof(T), size, N>(one, states);
    else
      reduce_rows_by<RelatedColumns<Op, T, N>, 1, sizeof(T), size, kRowStateBytes / size>(one,
                                                                                          states);
  }
}

}  // namespace FX_ISA
}  // namespace fx
