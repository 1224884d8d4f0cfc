// From the number of an element to its place in each operand. layout.py fills these structs.
#pragma once
#include "threads.cuh"

namespace fx {

// Arrays are counted in bytes. `cell` and `position` are plain numbers that a kernel needs.
enum class Operand { values, value_rows, weights, weight_rows, mask, out, index, cell, position };
constexpr int kOperands = 9;
constexpr int kNearAxes = 3;  // that fit in the arguments of a kernel, beside the outermost

// An offset for each operand. The compiler drops the arithmetic for those that a kernel never uses.
struct Offsets {
  i64 of[kOperands];

  FX_INLINE i64 operator[](Operand operand) const { return of[int(operand)]; }
  FX_INLINE void add(const Offsets& strides, i64 times = 1) {
    FX_UNROLL for (int k = 0; k < kOperands; ++k)
      of[k] += strides.of[k] * times;
  }
};

struct Axis {
  u64 length, multiplier, shift;  // to divide by the length without a division
  Offsets strides;

  // Takes this axis's coordinate out of `number`.
  FX_INLINE void consume(i64& number, Offsets& at) const {
    const i64 rest = (__umul64hi(number, multiplier) + number) >> shift;
    at.add(strides, number - rest * i64(length));
    number = rest;
  }
};

// Elements numbered in C order. Loops over axes cost many registers, so a kernel is compiled for
// the greatest `inner` among its arguments: FX_INNER_AXES is 0, 1, or 2 for any number.
struct Axes {
  i64 size, inner;  // the number of elements, and of axes but the outermost
  Offsets outermost;
  Axis near[kNearAxes];  // from the innermost on
  const Axis* far;       // the rest

  // Adds the places of several elements to `at`, and uses up their numbers.
  template <int U> FX_INLINE void locate(i64 (&numbers)[U], Offsets (&at)[U]) const {
    const int count = int(inner);
    if constexpr (FX_INNER_AXES > 1) {
      FX_ROLLED for (int d = 0; d < count && d < kNearAxes; ++d) {
        FX_UNROLL for (int u = 0; u < U; ++u)
          near[d].consume(numbers[u], at[u]);
      }
      FX_ROLLED for (int d = 0; d < count - kNearAxes; ++d) {
        FX_UNROLL for (int u = 0; u < U; ++u)
          far[d].consume(numbers[u], at[u]);
      }
    } else if (FX_INNER_AXES == 1 && count) {
      FX_UNROLL for (int u = 0; u < U; ++u)
        near[0].consume(numbers[u], at[u]);
    }
    FX_UNROLL for (int u = 0; u < U; ++u)
      at[u].add(outermost, numbers[u]);
  }
  // A default for `start` would be loaded from global memory.
  FX_INLINE Offsets locate(i64 number) const {
    Offsets start;
    FX_UNROLL for (i64& offset : start.of)
      offset = 0;
    return locate(number, start);
  }
  FX_INLINE Offsets locate(i64 number, Offsets start) const {
    i64 numbers[] = {number};
    Offsets at[] = {start};
    locate(numbers, at);
    return at[0];
  }
};

}  // namespace fx
