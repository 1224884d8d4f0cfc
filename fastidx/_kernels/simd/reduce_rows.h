// Reduces runs of rows, each to one row of states. Every column takes in its values in order, so
// the width of a vector changes no bit.
#pragma once
#include "reduce_runs.h"

namespace fx {
inline namespace FX_ISA {

template <template <class> class Op, class A, class T>
constexpr bool takes_factors =
    Op<A>::adds && !Op<A>::counts && same<A, double> && !is_narrow_integer<T>;

// N adjacent columns, in the op's own state.
template <template <class> class Op, class A, class T, int N> struct OpColumns {
  static constexpr int columns = N;
  using V = Pack<A, N>;
  Op<V> state;
  FX_INLINE void start() { state = Op<V>::identity(); }
  FX_INLINE void add(const char* from, const RowRuns& in, i64 row, int) {
    if constexpr (takes_factors<Op, A, T>) {
      if (in.factors) return state.update(load<A, N, T>(from) * in.factors[row], V{}, Always{});
    }
    take_in<A, N, T>(state, from, splat<Real<V>>(in.position + row * in.step), in.mask_gap);
  }
  FX_INLINE void emit(char* states, i64) const { unpack<Scalar<A>, N>(states, state); }
};

// N adjacent columns of a variance. If every value takes part, they are `Whole`: the first row is
// their centre, and they need no count.
template <template <class> class Op, class A, class T, int N, bool Whole = false>
struct DraftColumns {
  static constexpr int columns = N;
  using V = Pack<A, N>;
  using R = Real<Floating<V>>;
  Draft<Op, V, T> draft;
  FX_INLINE void start() { draft = draft.identity(); }
  FX_INLINE void start_from(const char* from, i64) { draft.state.centre = load<A, N, T>(from); }
  FX_INLINE void add(const char* from, const RowRuns& in, i64, int) {
    if constexpr (Whole) {
      const auto deviation = difference(load<A, N, T>(from), draft.state.centre);
      draft.state.first = draft.state.first + deviation;
      draft.state.second += dot(deviation, deviation);
      draft.note(deviation);
    } else {
      take_in<A, N, T>(draft, from, Real<V>{}, in.mask_gap);
    }
  }
  // Marks the doubtful states for redo_columns(), and returns whether there are any.
  FX_INLINE bool emit(char* states, [[maybe_unused]] i64 rows) const {
    Op<V> state = draft.state;
    if constexpr (Whole) state.n = splat<R>(rows);
    bool doubts = false;
    if constexpr (has_wide_range<T>) {
      state.second = where(draft.doubtful(), highest<R>(), state.second);
      doubts = in_any_lane(draft.doubtful());
    }
    unpack<Scalar<A>, N>(states, state);
    return doubts;
  }
};

// N adjacent columns of an arg op, in lanes as narrow as the values. The number of the best row
// wraps in its lane, so a run has at most 256 rows.
template <template <class> class Op, class A, class T, int N> struct SeekColumns {
  static constexpr int columns = N;
  using Item = std::conditional_t<same<T, Bool>, u8, T>;
  using Row = Unsigned<T>;
  Pack<Item, N> best;
  Pack<Row, N> rows;
  FX_INLINE void start() { best = Pack<Item, N>{}, rows = Pack<Row, N>{}; }
  FX_INLINE void start_from(const char* from, i64 row) {
    best = load<Item, N, T>(from), rows = splat<Pack<Row, N>>(row);
  }
  FX_INLINE void add(const char* from, const RowRuns&, i64 row, int) {
    const auto x = load<Item, N, T>(from);
    const auto wins = Rule<Op<A>::seeks>::beats(x, best);
    best = wins ? x : best, rows = wins ? splat<Pack<Row, N>>(row) : rows;
  }
  FX_INLINE void emit(char* states, const RowRuns& in, i64 first, i64 last) const {
    constexpr int M = least(kLanes<A>, N);
    const SeekColumns own{best, rows - Row(first)};
    const Real<A> position = Real<A>(in.position + first * in.step);
    for (int k = 0; k < N; k += M) {
      auto state = Op<Pack<A, M>>::identity();
      const auto row = load<i32, M, std::conditional_t<sizeof(Row) == 4, i32, Row>>(
          reinterpret_cast<const char*>(&own.rows) + k * sizeof(Row));
      if (first < last) {
        state.value = load<A, M, Item>(reinterpret_cast<const char*>(&own.best) + k * sizeof(Item));
        state.position = widen<A, M>(row * i32(in.step)) + position;
      }
      unpack<A, M>(states + k * sizeof(Op<A>), state);
    }
  }
};

template <class Columns> constexpr bool seeks = false;
template <template <class> class Op, class A, class T, int N>
constexpr bool seeks<SeekColumns<Op, A, T, N>> = true;
template <class Columns> constexpr bool starts_from_first_row = seeks<Columns>;
template <template <class> class Op, class A, class T, int N>
constexpr bool starts_from_first_row<DraftColumns<Op, A, T, N, true>> = true;

template <template <class> class Op, class A, class T>
__attribute__((noinline)) void redo_columns(const RowRuns& in, char* states) {
  for (i64 k = 0; k < in.count; ++k) {
    for (i64 column = 0; column < in.width; ++column, states += sizeof(Op<A>)) {
      if (read<Op<A>>(states).second != highest<double>()) continue;
      Op<A> state = Op<A>::identity();
      for (i64 row = in.bounds[k]; row < in.bounds[k + 1]; ++row)
        take_in<A, 1, T>(state, in.rows[row] + column * sizeof(T), 0, in.mask_gap);
      write(states, state);
    }
  }
}

// A vector of floats to be summed, with no mask and no weights to test for.
template <template <class> class Op, class T> struct FloatColumns {
  static constexpr int columns = kLanes<double>;
  Vector<double> total;
  FX_INLINE void start() { total = Sum<Vector<double>>::identity().total; }
  FX_INLINE void add(const char* from, const RowRuns&, i64, int u) {
    total = FX_ISA::add(total, load<double, columns, T>(from), same<T, float> && u % 2);
  }
  FX_INLINE void emit(char* states, i64 rows) const {
    for (int i = 0; i < columns; ++i)
      write(states + i * sizeof(Op<double>), Op<double>::of_total(total[i], rows));
  }
};

// A whole vector of narrow integers to be summed; a run has at most PairSums::capacity rows.
template <template <class> class Op, class A, class T, int Bytes = kVectorBytes>
struct IntegerColumns {
  using Sums = PairSums<T, Bytes>;
  static constexpr int columns = Sums::elements;
  Sums sums;
  FX_INLINE void start() { sums = {}; }
  FX_INLINE void add(const char* from, const RowRuns&, i64, int) { sums.add(from); }
  __attribute__((noinline)) static void widen_all(char* states, const typename Sums::Lane* lanes,
                                                  i64 rows) {
    using Total = std::conditional_t<sizeof(T) < 4, i32, i64>;
    for (int i = 0; i < columns; ++i) {
      const Total total = Total(lanes[i]) - Total(Sums::bias * rows);
      write(states + i * sizeof(Op<A>), Op<A>::of_total(A(total), rows));
    }
  }
  FX_INLINE void emit(char* states, i64 rows) const {
    typename Sums::Lane even[columns / 2], odd[columns / 2], lanes[columns];
    write(even, sums.even());
    write(odd, sums.odd);
    for (int i = 0; i < columns / 2; ++i) lanes[2 * i] = even[i], lanes[2 * i + 1] = odd[i];
    widen_all(states, lanes, rows);
  }
};

// This many sets of columns are used only for rows that are at least as wide as all of them.
constexpr int kManySets = 8;

// Goes through a few rows at a time, so that each is read as a stream, with U sets of columns in
// registers. The last sets overlap those before them where the width is not a multiple. Returns
// whether any set's emit() has returned true.
template <class Columns, int U, i64 Item, i64 StateSize, i64 MaxWidth>
FX_INLINE bool reduce_rows_by(const RowRuns& runs, char* states) {
  constexpr int N = Columns::columns;
  constexpr i64 streams = 8;
  const RowRuns in = runs;
  static_assert((MaxWidth / N + U) * sizeof(Columns) <= kHeldBytes);
  Columns* const held = reinterpret_cast<Columns*>(in.held);
  const bool at_once = N == 1 || in.width <= U * N || !held;
  bool doubts = false;
  for (i64 k = 0; k < in.count; ++k, states += in.width * StateSize) {
    const i64 first = in.bounds[k], last = in.bounds[k + 1];
    i64 begin = first;
    do {
      const i64 end = at_once || last - begin < 2 * streams ? last : begin + streams;
      // Later rows are asked for in the order of memory, as much of them as each step reads.
      const char* const* later = in.rows + begin + in.ahead;
      i64 asked = 0;
      for (i64 column = 0, saved = 0; column < in.width; column += U * N, saved += U) {
        Columns sets[U];
        i64 at[U];
        FX_UNROLL for (int u = 0; u < U; ++u) {
          at[u] = U == kManySets ? least(column, in.width - U * N) + u * N
                                 : least(column + u * N, in.width - N);
          sets[u].start();
          if (N > 1 && begin != first) sets[u] = held[saved + u];
          if constexpr (starts_from_first_row<Columns>) {
            if (begin == first && first < last)
              sets[u].start_from(in.rows[first] + at[u] * Item, first);
          }
        }
        for (i64 row = begin; row < end; ++row) {
          if (in.ahead) {
            prefetch<U * N * Item>(*later + asked);
            if ((asked += U * N * Item) >= in.width * Item)
              prefetch<1>(*later++ + in.width * Item - 1), asked = 0;
          }
          const char* from = in.rows[row];
          FX_UNROLL for (int u = 0; u < U; ++u)
            sets[u].add(from + at[u] * Item, in, row, u);
        }
        FX_UNROLL for (int u = 0; u < U; ++u) {
          char* const to = states + at[u] * StateSize;
          if (end != last) held[saved + u] = sets[u];
          else if constexpr (seeks<Columns>) sets[u].emit(to, in, first, last);
          else if constexpr (same<decltype(sets[u].emit(to, 0)), void>)
            sets[u].emit(to, last - first);
          else doubts |= sets[u].emit(to, last - first);
        }
      }
      begin = end;
    } while (begin < last);
  }
  return doubts;
}

FX_INLINE void ask_for_next_block(const RowRuns& in, i64 row) {
  for (const RowRuns::Stream& next : in.next) prefetch_line(next.data + row * next.stride);
}

// Float sums of rows that fit in U vectors, the work of embedding bags and row scatters. It is
// bound by how many cache misses are under way, so each row takes as few instructions as can be.
// Its two ends are asked for early, which also finds their pages, and all of it when it is near.
template <class T, int N, int U, bool Scaled>
__attribute__((noinline)) void sum_whole_rows(const RowRuns& runs, char* states) {
  using V = Pack<double, N>;
  constexpr bool spare = !Scaled && U < 16;  // add() needs an idle multiplier and a register
  constexpr bool one_line = U * N * sizeof(T) <= 64;  // its ends are all of it, so both go to L1
  const RowRuns in = runs;
  const i64 last_byte = in.width * sizeof(T) - 1, nearer = in.ahead / 2;
  // Rows that follow each other are a stream, which asking for their ends would only break up.
  const bool apart = in.ahead && in.rows[in.ahead] != in.rows[0] + in.ahead * (last_byte + 1);
  i64 at[U];
  FX_UNROLL for (int u = 0; u < U; ++u)
    at[u] = u < U - 4 ? u * N : least(u * N, in.width - N);
  for (i64 k = 0; k < in.count; ++k, states += in.width * sizeof(double)) {
    Sum<V> sums[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      sums[u] = sums[u].identity();
    for (i64 row = in.bounds[k], end = in.bounds[k + 1]; row < end; ++row) {
      if (Scaled) ask_for_next_block(in, row);
      if (in.ahead) {
        const char *const far = in.rows[row + in.ahead], *const near = in.rows[row + nearer];
        if constexpr (one_line) {
          prefetch_line(far), prefetch_line(far + last_byte);
        } else {
          if (apart) prefetch_far(far), prefetch_far(far + last_byte);
          FX_UNROLL for (int u = 0; u < U; u += 64 / (N * sizeof(T)))
            prefetch_line(near + at[u] * sizeof(T));
          prefetch_line(near + last_byte);
        }
      }
      const char* from = in.rows[row];
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const auto x = load<double, N, T>(from + at[u] * sizeof(T));
        sums[u].total = add(sums[u].total, Scaled ? x * in.factors[row] : x, spare && u % 2);
      }
    }
    FX_UNROLL for (int u = 0; u < U; ++u)
      write(states + at[u] * sizeof(double), sums[u]);
  }
}

// The same for single values. Their products are listed first, so that vectors can take the rest of
// a run: the end of a loop over each short one would be mispredicted. Listing and summing take
// turns, which keeps the reads from memory steady.
template <class T>
__attribute__((noinline)) void sum_single_values(const RowRuns& runs, char* states) {
  constexpr int N = kLanes<double>, step = 8, U = step / N;
  constexpr i64 kRunsAtOnce = 16, kLead = 32;  // a product is not loaded while it is being stored
  using V = Vector<double>;
  const RowRuns in = runs;
  double* const products = reinterpret_cast<double*>(in.held);
  const i64 n = in.bounds[in.count];
  const auto list = [&](i64 row, i64 end, i64 scale) __attribute__((always_inline)) {
    const auto value = [&](i64 i) {
      return read<T>(in.singles.base + in.singles.offsets[i] * scale);
    };
    for (; row < end && row + step <= n; row += step) {
      ask_for_next_block(in, row);
      FX_UNROLL for (int u = 0; u < step; u += 2) {
        const T pair[] = {value(row + u), value(row + u + 1)};
        write(products + row + u, load<double, 2, T>(reinterpret_cast<const char*>(pair)) *
                                      read<Pack<double, 2>>(in.factors + row + u));
      }
    }
    for (; row < end; ++row) products[row] = convert<double>(value(row)) * in.factors[row];
    return row;
  };
  // 16 products from `row` on, of which the first `left` count, as 8 sums.
  const auto take = [&](Sum<V>(&sums)[U], i64 row, i64 left) __attribute__((always_inline)) {
    FX_UNROLL for (int u = 0; u < 2 * U; ++u) {
      const auto counts = iota<Vector<i32>>() / 2 + u * N < i32(left);
      sums[u % U].update(read<V>(products + row + u * N), V{}, Vector<i64>(counts) < 0);
    }
  };
  for (i64 k = 0, listed = 0; k < in.count;) {
    const i64 last = least(k + kRunsAtOnce, in.count), end = least(in.bounds[last] + kLead, n);
    listed = in.singles.scale == sizeof(T) ? list(listed, end, sizeof(T))
                                           : list(listed, end, in.singles.scale);
    for (; k < last; ++k) {
      Sum<V> sums[U];
      FX_UNROLL for (int u = 0; u < U; ++u)
        sums[u] = Sum<V>::identity();
      const i64 first = in.bounds[k], stop = in.bounds[k + 1];
      take(sums, first, stop - first);
      for (i64 row = first + 2 * step; __builtin_expect(row < stop, false); row += 2 * step)
        take(sums, row, stop - row);
      FX_UNROLL for (int half = U / 2; half > 0; half /= 2) {
        FX_UNROLL for (int u = 0; u < half; ++u)
          sums[u].merge(sums[u + half]);
      }
      write(states + k * sizeof(double), merge_lanes<Sum<double>, double, N>(sums[0]));
    }
  }
}

// The same for rows that fill no vector, each with a factor.
template <class T, int Width>
__attribute__((noinline)) void sum_narrow_rows(const RowRuns& runs, char* states) {
  const RowRuns in = runs;
  for (i64 k = 0; k < in.count; ++k, states += Width * sizeof(double)) {
    double sums[Width];
    FX_UNROLL for (int j = 0; j < Width; ++j)
      sums[j] = -0.0;
    for (i64 row = in.bounds[k], end = in.bounds[k + 1]; row < end; ++row) {
      ask_for_next_block(in, row);
      prefetch_line(in.rows[row + in.ahead]);
      FX_UNROLL for (int j = 0; j < Width; ++j)
        sums[j] += load<double, 1, T>(in.rows[row] + j * sizeof(T)) * in.factors[row];
    }
    write(states, sums);
  }
}

// Returns whether the rows suit one of those three. Rows narrower than a vector take narrower ones.
template <class T, int N = kLanes<double>, int U = 2>
FX_INLINE bool sum_if_whole(const RowRuns& runs, char* states) {
  if (runs.width < N) {
    if constexpr (N > 4) return sum_if_whole<T, 4>(runs, states);
    if (!runs.factors) return false;
    constexpr void (*narrow[])(const RowRuns&, char*) = {
        sum_single_values<T>, sum_narrow_rows<T, 2>, sum_narrow_rows<T, 3>};
    return narrow[runs.width - 1](runs, states), true;
  }
  if (runs.width > U * N) {
    if constexpr (U < 16 && N == kLanes<double>)
      return sum_if_whole<T, N, U / 4 * 4 + 4>(runs, states);
    return false;
  }
  (runs.factors ? sum_whole_rows<T, N, U, true> : sum_whole_rows<T, N, U, false>)(runs, states);
  return true;
}

// The states of means, from those sums. They are put in the second half of the room, and so are
// read before the states reach them.
template <class T> bool mean_if_whole(const RowRuns& runs, char* states) {
  using V = Pack<double, 4>;
  const i64 width = runs.width;
  char* totals = states + runs.count * width * sizeof(double);
  if (!sum_if_whole<T>(runs, totals)) return false;
  for (i64 k = 0; k < runs.count; ++k) {
    const i64 rows = runs.bounds[k + 1] - runs.bounds[k];
    i64 left = width;
    for (; left >= 4; left -= 4, totals += sizeof(V), states += sizeof(Mean<V>))
      unpack<double, 4>(states, Mean<V>::of_total(read<V>(totals), rows));
    for (; left > 0; --left, totals += sizeof(double), states += sizeof(Mean<double>))
      write(states, Mean<double>::of_total(read<double>(totals), rows));
  }
  return true;
}

template <template <class> class Op, class A, class T>
void reduce_centred_rows(const RowRuns& runs, char* states) {
  constexpr int N = kLanes<A>;
  constexpr i64 item = sizeof(T), size = sizeof(Op<A>), widest = kRowStateBytes / size;
  const auto reduce = [&] {
    if constexpr (kVectorBytes == 64) {
      if (runs.width < N && runs.width >= N / 2)
        return reduce_rows_by<DraftColumns<Op, A, T, N / 2>, 2, item, size, N>(runs, states);
    }
    if (runs.width < N)
      return reduce_rows_by<DraftColumns<Op, A, T, 1>, 4, item, size, N>(runs, states);
    if constexpr (!Op<A>::skips_nan) {
      if (!same<A, T> || !runs.mask_gap)
        return reduce_rows_by<DraftColumns<Op, A, T, N, true>, 2, item, size, widest>(runs, states);
    }
    return reduce_rows_by<DraftColumns<Op, A, T, N>, 2, item, size, widest>(runs, states);
  };
  [[maybe_unused]] const bool doubts = reduce();
  if constexpr (has_wide_range<T>) {
    if (doubts) redo_columns<Op, A, T>(runs, states);
  }
}

template <template <class> class Op, class A, class T>
void reduce_rows(const RowRuns& runs, char* states) {
  using Wide = std::conditional_t<sums_narrow<Op<A>, T>, IntegerColumns<Op, A, T>,
                                  OpColumns<Op, A, T, kLanes<A>>>;
  constexpr i64 size = sizeof(Op<A>), widest = least(kMaxRowWidth, kRowStateBytes / size);
  constexpr int U = sizeof(Wide) > 2 * kVectorBytes ? 2 : 4;
  if constexpr (takes_factors<Op, A, T>) {
    if (!runs.mask_gap && sum_if_whole<T>(runs, states)) return;
  }
  if constexpr (Op<A>::adds && same<A, double> && std::is_floating_point_v<T>) {
    if (runs.width >= kManySets * Wide::columns && !runs.mask_gap && !runs.factors) {
      reduce_rows_by<FloatColumns<Op, T>, kManySets, sizeof(T), size, widest>(runs, states);
      return;
    }
    if constexpr (same<Op<A>, Mean<A>>) {
      if (!runs.mask_gap && mean_if_whole<T>(runs, states)) return;
    }
  }
  constexpr bool narrow_seeker = Op<A>::seeks != 0 && !Op<A>::skips_nan && sizeof(T) < 8;
  if constexpr (narrow_seeker) {
    constexpr int N = kVectorBytes / sizeof(T), M = 16 / sizeof(T);
    if (runs.width >= N)
      return void(
          reduce_rows_by<SeekColumns<Op, A, T, N>, 4, sizeof(T), size, widest>(runs, states));
    if (N > M && runs.width >= M)
      return void(reduce_rows_by<SeekColumns<Op, A, T, M>, 2, sizeof(T), size, N>(runs, states));
  }
  if constexpr (Op<A>::centred) {
    reduce_centred_rows<Op, A, T>(runs, states);
  } else {
    if constexpr (!narrow_seeker) {
      if constexpr (Wide::columns == 64) {
        if (runs.width >= 64 && runs.width <= 128)
          return void(reduce_rows_by<Wide, 2, sizeof(T), size, 128>(runs, states));
      }
      if (runs.width >= Wide::columns)
        return void(reduce_rows_by<Wide, U, sizeof(T), size, widest>(runs, states));
    }
    // A row that is narrower than the widest vectors may still fill narrower ones.
    constexpr int bytes = sizeof(T) < 4 && (Op<A>::associative || sums_narrow<Op<A>, T>) ? 16 : 32;
    if constexpr (kVectorBytes > bytes && !narrow_seeker) {
      using Narrower = std::conditional_t<sums_narrow<Op<A>, T>, IntegerColumns<Op, A, T, bytes>,
                                          OpColumns<Op, A, T, bytes / sizeof(Scalar<A>)>>;
      if (runs.width >= Narrower::columns)
        return void(reduce_rows_by<Narrower, 2, sizeof(T), size, Wide::columns>(runs, states));
    }
    // An extreme of floats takes several steps for each value, so even pairs of columns pay.
    constexpr bool extreme = Op<A>::seeks != 0 || (Op<A>::associative && !Op<A>::positional);
    if constexpr (extreme && std::is_floating_point_v<A>) {
      if (same<A, float> && runs.width >= 4)
        return void(reduce_rows_by<OpColumns<Op, A, T, 16 / sizeof(A)>, 2, sizeof(T), size, 8>(
            runs, states));
      if (runs.width >= 2)
        return void(reduce_rows_by<OpColumns<Op, A, T, 2>, 2, sizeof(T), size, 4>(runs, states));
    }
    reduce_rows_by<OpColumns<Op, A, T, 1>, 4, sizeof(T), size, 64>(runs, states);
  }
}

}  // namespace FX_ISA
}  // namespace fx
