// Checking and combining indices, and making them from masks.
#include "index.cuh"

namespace fx {

// Lowers *first to the number of the first bad entry. `first` may be null: `index.bad` then
// tells whether there is one.
template <class I> FX_KERNEL find_bad(FX_FIXED Axes entries, FX_FIXED Index index, u64* first) {
  FX_EACH_BATCH(start, entries) {
    const Entries<I> e(entries, index, start);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      const u64 number = e.number(start, u);
      if (first && e.slot[u] == Index::kBad && number < *static_cast<volatile u64*>(first)) {
        atomicMin(first, number);
      }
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

// Each block has `span` entries of the mask. A first launch, without a list, counts the true ones;
// once the counts have been summed up, a second one lists them.
template <class T>
FX_KERNEL nonzero(FX_FIXED Axes entries, const void* mask, i64 span, i64* counts, T* list,
                  i64 capacity) {
  const i64 begin = blockIdx.x * span, end = least(begin + span, entries.size);
  i64 found = list ? counts[blockIdx.x] : 0, total;
  for (i64 start = begin; start < end; start += kBlock) {
    const i64 number = start + threadIdx.x;
    const bool set =
        number < end && static_cast<const u8*>(mask)[entries.locate(number)[Operand::mask]];
    if (list) {
      const i64 place = found + sum_before<i64>(set, total, shared<i64>());
      if (set && place < capacity) list[place] = number;
      found += total;
    } else {
      found += set;
    }
  }
  if (!list) {
    sum_before(found, total, shared<i64>());
    if (threadIdx.x == 0) counts[blockIdx.x] = total;
  }
}

// Replaces each count in the block's row by the sum of those before it.
template <class T> FX_KERNEL accumulate(T* counts, i64 width, T* totals) {
  T* row = counts + blockIdx.x * width;
  T sum = 0, total;
  for (i64 k = threadIdx.x; k - threadIdx.x < width; k += kBlock) {
    const T before = sum_before(k < width ? row[k] : T(0), total, shared<T>());
    if (k < width) row[k] = sum + before;
    sum += total;
  }
  if (totals && threadIdx.x == 0) totals[blockIdx.x] = sum;
}

}  // namespace fx
