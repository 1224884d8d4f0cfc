// Reading the elements of a scatter: each one's value, and the cell of `out` that it goes to.
#pragma once
#include "../index.cuh"
#include "../source.cuh"

namespace fx {

// An element goes to the cell `cell + slot * unit`, where `cell` is that operand of `axes`.
struct Scatter {
  Axes axes;
  Index index;
  Source source;
  i64 unit;
};

// The layout of most large scatters, whose addresses need no arithmetic: a dense index, and dense
// rows of `Width` values and weights, or a single value for all. A `Width` of 0 stands for any
// other layout.
template <int Width, bool SingleValue> struct Dense {
  static constexpr int width = Width;
  static constexpr bool single_value = SingleValue;
};

// How a scatter is read: its SourceTraits, the type of its index, its Dense, and the type of a
// cell's number.
template <class F_, class I_, class D, class K_ = u32> struct Reading {
  using F = F_;
  using I = I_;
  using K = K_;
  static constexpr K kNoCell = ~K(0);
  static constexpr bool dense = D::width > 0;
  static constexpr int in_flight = F::in_flight;

  // Calls `take(u, cell, batch)` for each of U elements that has a cell and a value. Element u is
  // at `at[u]`, and is passed over unless `counts(u)`. All count if `whole`.
  template <int U, class Counts, class Take>
  static FX_INLINE void read(const Scatter& work, const Offsets (&at)[U], bool whole, Counts counts,
                             Take take) {
    int ones[U];
    FX_UNROLL for (int& one : ones)
      one = 1;
    i64 slots[U];
    FX_UNROLL for (int u = 0; u < U; ++u) { slots[u] = work.index.load<I>(at[u][Operand::index]); }
    const Batch<F, 1, U> batch(work.source, at, ones);

    K cells[U];
    const K unit = dense ? D::width : K(work.unit);
    const auto cell_of = [&](int u, i64 slot) { return K(at[u][Operand::cell]) + K(slot) * unit; };
    FX_UNROLL for (int u = 0; u < U; ++u)
      cells[u] = cell_of(u, slots[u]);
    if (!whole || !work.index.are_slots<sizeof(K) == 4>(slots)) {
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const i64 slot = counts(u) ? work.index.resolve(slots[u]) : -1;
        cells[u] = slot < 0 ? kNoCell : cell_of(u, slot);
      }
    }
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (cells[u] != kNoCell && batch.has(u)) take(u, cells[u], batch);
    }
  }

  // Calls `take(k, cell, batch, u)` for this thread's elements of a tile of `Threads * Each`, where
  // k counts those, and u is the place in the batch. A dense scatter has at least one whole tile.
  template <int Threads, int Each, class Take>
  static FX_INLINE void read_tile(const Scatter& work, K tile, Take take) {
    constexpr int kTile = Threads * Each, U = dense ? Each : least_of<Each, in_flight>;
    const K size = K(work.axes.size), begin = tile * kTile;
    const bool whole = size - begin >= kTile;
    // A dense last tile moves back, so that its loads need no checks.
    const K first = (dense && !whole ? size - kTile : begin) + threadIdx.x;
    FX_UNROLL for (int done = 0; done < Each; done += U) {
      const auto number = [&](int u) { return first + (done + u) * Threads; };
      Offsets at[U] = {};
      i64 numbers[U];
      FX_UNROLL for (int u = 0; u < U; ++u) {
        if constexpr (dense) at[u] = dense_offsets(first, (done + u) * Threads);
        else numbers[u] = number(u) < size ? number(u) : begin;
      }
      if constexpr (!dense) work.axes.locate(numbers, at);
      read(
          work, at, whole, [&](int u) { return dense ? number(u) >= begin : number(u) < size; },
          [&](int u, K cell, const Batch<F, 1, U>& batch) { take(done + u, cell, batch, u); });
    }
  }

  // Of element `first + gap`. Where the gap is a constant, so is most of each offset.
  static FX_INLINE Offsets dense_offsets(K first, int gap) {
    const K near = first + gap % D::width;
    const i64 number = i64(first) + gap;
    Offsets at{};
    at.of[int(Operand::index)] = (i64(near / D::width) + gap / D::width) * sizeof(I);
    at.of[int(Operand::cell)] = near % D::width;
    at.of[int(Operand::values)] = D::single_value ? 0 : number * sizeof(typename F::T);
    if constexpr (F::weighted) at.of[int(Operand::weights)] = number * sizeof(typename F::W);
    return at;
  }
};

}  // namespace fx
