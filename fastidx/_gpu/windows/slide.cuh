// The windows along one axis of a tile. slide.py fills the struct.
#pragma once
#include "../borders.cuh"

namespace fx {

// `unit` is what a place counts in a position.
struct Slide {
  i64 length, windows, size, step, before, unit;
  i64 stride, out_stride;

  FX_INLINE i64 start(i64 window) const { return window * step - before; }
};

}  // namespace fx
