// The strategies of rolling windows.
#pragma once
#include "../core/operand.h"
#include "../kernels.h"
#include "tuning.h"

namespace fx {

// Windows as further axes of their array.
struct WindowView {
  Input in;
  u64 axes = 0;
  double values = 1, apart = 1;  // in a window, and from the start of one to that of the next

  // `counts` is the shape with the number of windows. Returns false if any has padding.
  bool describe(const i64* counts, const Array& a, const Windows&);
};

// Windows along one axis, without the places that are padding in every one of them.
struct Trimmed : WindowSpec {
  i64 length, count;  // of the axis, and of its windows
  i64 skipped;        // places that were taken from the start of each window

  Trimmed(const WindowSpec& spec, i64 length, i64 count, Border border = Border::none)
      : WindowSpec(spec), length(length), count(count), skipped(0) {
    if (count == 1) step = 1;
    if (border != Border::none) return;
    skipped = clamp(before - (count - 1) * step, 0, size - 1);
    before -= skipped, size = clamp(size - skipped, 1, length + before);
  }
};

// Places of an axis that lie `step` apart: 1, 0 or -1.
struct Stretch {
  i64 first, step, count;
};

// The places that a padded axis holds from `place` on, as far as they are evenly spaced.
inline Stretch stretch_at(i64 place, i64 length, Border border) {
  if (place >= 0 && place < length) return {place, 1, length - place};
  if (border == Border::edge || length == 1)
    return place < 0 ? Stretch{0, 0, -place} : Stretch{length - 1, 0, INT64_MAX};
  const i64 twice = border == Border::symmetric;  // whether an end is repeated in its mirror image
  const i64 period = border == Border::wrap ? length : 2 * (length - 1 + twice);
  const i64 at = (place % period + period) % period;
  return at < length ? Stretch{at, 1, length - at} : Stretch{period - twice - at, -1, period - at};
}

// An array as a matrix with a row for each line along the axis, or else for each place of it.
inline Operand by_line(const Array& a, int axis, bool transposed = false) {
  Matrix matrix(a);
  auto& lines = transposed ? matrix.columns : matrix.entries;
  lines.push_range(0, axis), lines.push_range(axis + 1, a.ndim);
  (transposed ? matrix.entries : matrix.columns).push(axis);
  return Operand(a, matrix);
}
inline Operand by_place(const Array& a, int axis) { return by_line(a, axis, true); }

// Fills the mask of a scan's tile where a place is inside the array. Repeated, it is an ordinary
// nonzero number of any type.
constexpr int kInsideByte = 0x3f;

// The strategies that take a pass find its `min_count` in the reduction.
// Each window is a suffix of one block and a prefix of the next, whatever its size.
void roll_by_scans(const Array& out, const Input&, const Trimmed&, const RollingPass&,
                   const Reduction&);
// These write nothing, and return false, if the windows do not suit them.
bool roll_short_lines(const Array& out, const Array& a, const Trimmed&, const RollingPass&,
                      const Reduction&);
bool roll_along_lines(const Array& out, const Array& a, const Trimmed&, const RollingPass&,
                      const Reduction&);
bool roll_by_rows(const Array& out, const Array& a, const Trimmed&, const RollingPass&,
                  const Reduction&);
bool roll_by_filter(const Array& out, const Array& a, const Windows&, const Reduction&);
bool roll_by_reducing(const Array& out, const Array& a, const Windows&, const Reduction&);

}  // namespace fx
