// A scatter that sets. Unless all entries have the same value, this only finds the last entry of
// each cell, and gather/move.cu copies it.
#include "../index.cuh"
#include "../source.cuh"
#include "hashing.cuh"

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

// Where every entry has the same row of values, it does not matter which one writes last. T is a
// Word.
template <class T, class I>
FX_KERNEL write_all(FX_FIXED Axes elements, FX_FIXED Index index, FX_FIXED Axes slots,
                    FX_FIXED Data values, FX_FIXED Target out) {
  FX_EACH_BATCH(start, elements) {
    Entries<I> e(elements, index, start);
    e.enter(slots);
    T own[kBatch];
    FX_UNROLL for (int u = 0; u < kBatch; ++u)
      own[u] = *reinterpret_cast<const T*>(values.data + e.at[u][Operand::values]);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.slot[u] >= 0) publish(*reinterpret_cast<T*>(out.data + e.at[u][Operand::out]), own[u]);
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
