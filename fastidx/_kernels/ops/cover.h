// Which elements of an array of windows cover a place of a fold's result.
#pragma once
#include "numbers.h"

namespace fx {

// The elements that cover one place of one axis, in the order of their windows.
struct Cover {
  i64 offset, stride, count;
  i64 tap;  // of the first
};

// An axis of the result. One that is not windowed has a window of size 1 at each place.
struct WindowedAxis {
  i64 length = 1, windows = 1, size = 1, step = 1, dilation = 1, before = 0;
  i64 common = 1;  // the greatest common divisor of the step and the dilation
  i64 window_stride = 0, tap_stride = 0;

  FX_INLINE Cover cover(i64 place) const {
    const i64 at = place + before, beyond = at - (size - 1) * dilation, latest = at / step;
    const i64 last = latest < windows ? latest : windows - 1;
    i64 k = beyond > 0 ? (beyond + step - 1) / step : 0;
    if (dilation == 1) {
      const i64 tap = at - k * step;
      if (k > last) return {};
      return {k * window_stride + tap * tap_stride, window_stride - step * tap_stride, last - k + 1,
              tap};
    }
    if (at % common) return {};
    while (k <= last && (at - k * step) % dilation) ++k;
    if (k > last) return {};
    const i64 skip = dilation / common, taps = step / common, tap = (at - k * step) / dilation;
    return {k * window_stride + tap * tap_stride, skip * window_stride - taps * tap_stride,
            (last - k) / skip + 1, tap};
  }
};

}  // namespace fx
