// One step of the scans in roll.h for a whole row of lanes, whose states stay in memory.
#pragma once
#include "roll_line.h"

namespace fx {
inline namespace FX_ISA {

template <class State> constexpr bool rolls_by_rows = rolls_along_lines<State> && !State::skips_nan;

template <template <class> class Op> struct RowRoller {
  // A mean need not count, since the driver knows how many rows a window has.
  template <class V> using Part = std::conditional_t<Op<V>::adds, Sum<V>, Op<V>>;

  template <int N> static FX_INLINE void step(const RollingRow& in, i64 at) {
    using V = Pack<double, N>;
    Part<V> part = in.earlier ? read<Part<V>>(in.earlier + at) : Part<V>::identity();
    if (in.results) {
      Part<V> window = read<Part<V>>(in.suffixes + at);
      window.merge(part);
      if constexpr (Op<V>::adds)
        write_window<double, N>(in.results + at, Op<V>::of_total(window.total, in.count), in.how);
      else write_window<double, N>(in.results + at, window, in.how);
    }
    if (in.values) part.update(read<V>(in.values + at), V{}, Always{});
    write(in.states + at, part);
  }

  static void roll(const RollingRow& row) {
    const RollingRow in = row;  // a local copy, which the stores cannot alias
    i64 at = 0;
    for (; at + kVectorBytes <= 8 * in.width; at += kVectorBytes) step<kLanes<double>>(in, at);
    for (; at < 8 * in.width; at += 8) step<1>(in, at);
  }
};

}  // namespace FX_ISA
}  // namespace fx
