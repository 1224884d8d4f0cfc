// Listing the true entries of a mask, by running sums that the sort uses too.
#include "axes.cuh"

namespace fx {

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
