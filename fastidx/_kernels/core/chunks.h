// Cutting ranges into chunks that can each be worked on alone.
#pragma once
#include "../kernels.h"
#include "operand.h"

namespace fx {

// The entries at the places start .. stop - 1 of the list, in the batch that begins at `base`.
inline Entries entries_between(const Ranges& ranges, i64 base, i64 start, i64 stop) {
  return ranges.order ? Entries{base, stop - start, ranges.order + start}
                      : Entries{base + start, stop - start};
}

// Ranges of which neither the starts nor the stops decrease, and the places that they cover.
struct Chunk {
  i64 first, count, low, high;
  i64 longest, total;  // of their lengths

  Entries entries(const Ranges& ranges, i64 base) const {
    return entries_between(ranges, base, low, high);
  }
};

// The slots of n ranges, from the k-th on.
inline Entries slots_of(const Ranges& ranges, i64 base, i64 k, i64 n) {
  return ranges.targets ? Entries{base, n, ranges.targets + k} : Entries{base + k, n};
}

// Each covers at least `least` places, and several times its longest range, unless the next range
// does not continue it. They depend on the ranges alone, and are in the order of their entries, so
// that those which share cache lines are near each other.
std::vector<Chunk> chunks_of(const Ranges&, i64 least);

}  // namespace fx
