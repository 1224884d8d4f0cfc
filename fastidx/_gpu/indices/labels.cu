// Checking indices, and combining several into one.
#include "../index.cuh"

namespace fx {

// Lowers *first to the number of the first bad entry. `first` may be null: `index.bad` then
// tells whether there is one.
template <class I> FX_KERNEL find_bad(FX_FIXED Axes entries, FX_FIXED Index index, u64* first) {
  FX_EACH_BATCH(start, entries) {
    const Entries<I> e(entries, index, start);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      const u64 number = e.number(start, u);
      if (first && e.slot[u] == Index::kBad && number < look_at(*first)) atomicMin(first, number);
    }
  }
}

// Writes each entry's slot, or -1. With `extend`, as the last digit of what is there already.
template <class I>
FX_KERNEL resolve(FX_FIXED Axes entries, FX_FIXED Index index, i64* slots, i64 extend) {
  FX_EACH_BATCH(start, entries) {
    const Entries<I> e(entries, index, start);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (!e.count[u]) continue;
      i64& slot = slots[e.number(start, u)];
      const i64 before = extend ? slot : 0;
      slot = before < 0 || e.slot[u] < 0 ? -1 : before * index.extent + e.slot[u];
    }
  }
}

}  // namespace fx
