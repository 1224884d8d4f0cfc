// What the pads of an axis hold.
#pragma once
#include "threads.cuh"

namespace fx {

// As `Border` in _model/windows.py, whose `folded_places` this follows.
enum class Border { none, edge, reflect, symmetric, wrap };

FX_OUTLINE i64 fold_pad(i64 place, i64 length, int border) {
  if (Border(border) == Border::edge || length == 1) return place < 0 ? 0 : length - 1;
  const i64 twice = Border(border) == Border::symmetric;  // whether an end is repeated in its image
  const i64 period = Border(border) == Border::wrap ? length : 2 * (length - 1 + twice);
  const i64 at = (place % period + period) % period;
  return at < length ? at : period - twice - at;
}

// The place of an axis whose value a place repeats; or -1 in a pad without a border.
FX_INLINE i64 folded(i64 place, i64 length, i64 border) {
  if (u64(place) < u64(length)) return place;
  return Border(border) == Border::none ? -1 : fold_pad(place, length, int(border));
}

// How many of the `size` places from `first` on are in an axis of this length.
FX_INLINE i64 places_inside(i64 first, i64 size, i64 length) {
  return most(least(first + size, length) - most(first, 0), 0);
}

}  // namespace fx
