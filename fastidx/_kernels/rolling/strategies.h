// The strategies of rolling windows.
#pragma once
#include "../kernels.h"

namespace fx {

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

// Each window is a suffix of one block and a prefix of the next, whatever its size.
void roll_by_scans(const Array& out, const Array& a, const Trimmed&, const RollingPass&,
                   const Reduction&);
// These two write nothing, and return false, if the windows do not suit them.
bool roll_by_filter(const Array& out, const Array& a, const Windows&, const Reduction&);
bool roll_by_reducing(const Array& out, const Array& a, const Windows&, const Reduction&);

}  // namespace fx
