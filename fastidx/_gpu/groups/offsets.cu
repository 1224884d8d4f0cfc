// Offsets: checking them, and turning them into labels.
#include "../index.cuh"

namespace fx {

// A block copies a batch of the offsets, and checks what it has copied. They have the type I.
template <class I>
FX_KERNEL copy_checked(FX_FIXED Index offsets, i64 stride, i64 count, i64* copy) {
  const i64 first = i64(blockIdx.x) * kBlock * kBatch;
  const int size = int(least(count - first, kBlock * kBatch));
  i64* const own = shared<i64>();
  FX_UNROLL for (int u = 0; u < kBatch; ++u) {
    const int k = u * kBlock + threadIdx.x;
    own[k] = offsets.load<I>((first + least(k, size - 1)) * stride);
  }
  __syncthreads();
  for (int k = threadIdx.x; k < size; k += kBlock) {
    copy[first + k] = own[k];
    const bool is_bad = own[k] < (k ? own[k - 1] : 0) || own[k] > offsets.extent;
    if (is_bad && offsets.bad) set_flag(offsets.bad);
  }
}

// Checks the copy where two batches meet.
template <class T> FX_KERNEL check_seams(const T* copy, i64 count, u32* bad) {
  const i64 k = (thread_number() + 1) * kBlock * kBatch;
  if (k < count && copy[k] < copy[k - 1]) set_flag(bad);
}

// The label of place k goes to entry order[k], or to entry k if `order` is null.
template <class T>
FX_KERNEL label_segments(const i64* offsets, i64 segments, const i64* order, T* labels,
                         i64 length) {
  for (i64 k = thread_number(); k < length; k += thread_count()) {
    const i64 segment = count_up_to(offsets, segments + 1, k) - 1;
    labels[order ? order[k] : k] = T(segment < segments ? segment : -1);
  }
}

}  // namespace fx
