// The first half of a scatter that sets: finding the last entry of each cell. gather.cu copies it.
#include "hashing.cuh"
#include "index.cuh"
#include "source.cuh"

namespace fx {

// Raises each cell's winner, which starts as -1, to its last entry. With `cells` the winners are a
// hash table.
template <class I, class P>
FX_KERNEL claim(FX_FIXED Axes entries, FX_FIXED Index index, i64 unit, FX_FIXED Data values,
                P* winners, i64* cells, i64 bits) {
  constexpr i64 kStretch = kBlock * kBatch;
  FX_EACH_BATCH(forwards, entries) {
    // The last entries go first, so that most others find a later winner and need no atomic.
    const i64 start = (entries.size - 1) / kStretch * kStretch - forwards;
    const Entries<I> e(entries, index, start);
    FX_UNROLL for (int u = kBatch - 1; u >= 0; --u) {
      u32 kept = e.slot[u] >= 0;
      values.find<true>(0, e.at[u][Operand::value_rows], kept);
      if (!kept) continue;
      const i64 cell = e.at[u][Operand::cell] + e.slot[u] * unit;
      P* const winner = winners + (cells ? place_of(cell, cells, bits) : cell);
      const P entry = P(e.number(start, u));
      if (look_at(*winner) < entry) atomicMax(winner, entry);
    }
  }
}

// The same winners from a plan, none of whose groups is empty.
template <class P>
FX_KERNEL last_of_groups(const i64* offsets, const P* order, i64 groups, P* winners) {
  for (i64 k = thread_number(); k < groups; k += thread_count()) {
    winners[k] = order[offsets[k + 1] - 1];
  }
}

}  // namespace fx
