// Offsets: checking them, and turning them into labels.
#include "threads.cuh"

namespace fx {

template <class T> FX_KERNEL check_offsets(const T* offsets, i64 count, i64 length, u32* bad) {
  for (i64 k = thread_number(); k < count; k += thread_count()) {
    if (offsets[k] < (k ? offsets[k - 1] : 0) || offsets[k] > length) atomicOr(bad, 1u);
  }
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
