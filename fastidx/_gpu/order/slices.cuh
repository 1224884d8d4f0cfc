// The slices that are ranked: some ranges of the entries, in each of some lines.
#pragma once
#include "../ranges/ranges.cuh"
#include "spec.cuh"

namespace fx {

struct Slice {
  Offsets line;
  i64 start, length;  // among the listed entries
  i64 out;
};

struct Slices {
  Axes lines, entries, slots;
  Ranges ranges;
  i64 count;  // of the ranges; without `Ranged` there is one, which has all the entries

  template <bool Ranged> FX_INLINE Slice of(i64 range, i64 line) const {
    const Offsets at = lines.locate(line);
    if constexpr (!Ranged) return {at, 0, entries.size, at[Operand::out]};
    const i64 start = ranges.start(range), out = slots.locate(ranges.target(range))[Operand::out];
    return {at, start, ranges.stop(range) - start, at[Operand::out] + out};
  }

  // As `read_keys`, for a slice's entries from `first` on, `gap` apart, and before `end`.
  template <class A, class F, int U, bool Ranged>
  FX_INLINE int read(Unsigned<A>* keys, const Slice& slice, i64 first, int gap, i64 end,
                     const Source& source, const Keying& keying) const {
    const int left = int(least(most(end - first, 0), U * gap));
    const auto locate = [&](int u) {
      const i64 listed = slice.start + first + u * gap;
      return entries.locate(Ranged ? ranges.place(listed) : listed, slice.line);
    };
    if (left == U * gap && !F::sparse && !Ranged)
      return read_keys<A, F, U>(keys, source, keying, locate, [](int) { return true; });
    return read_keys<A, F, U>(keys, source, keying, locate, [&](int u) { return u * gap < left; });
  }
};

}  // namespace fx
