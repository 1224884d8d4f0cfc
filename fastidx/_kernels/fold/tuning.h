// The thresholds of a fold.
#pragma once

#include "../core/tuning.h"

namespace fx {

// The most places, and windows over them, that a fold takes at a time: their states fit the L1
// cache, and their sums stay within the 256 roundings that the error bound allows.
constexpr i64 kFoldWidth = 512, kFoldCovers = 256;
// The cost of an element of a fold whose vectors run along `run` of them, `stride` bytes apart and
// `out` apart in the result: its share of a stretch's set-up, and of cache lines.
inline double fold_cost(i64 run, i64 stride, i64 out, i64 item) {
  return 60.0 / run + (stride == item ? 0.3 : 1 + (stride > 512)) + (out > 64);
}

}  // namespace fx
