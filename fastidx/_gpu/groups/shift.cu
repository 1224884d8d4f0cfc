// For each place of a group, the one that is n before it. The others are not written.
#include "../threads.cuh"

namespace fx {

template <class T>
FX_KERNEL shift_places(T* places, const T* offsets, i64 groups, const T* order, i64 count, i64 n) {
  for (i64 k = thread_number(); k < count; k += thread_count()) {
    const T* const group = offsets + count_up_to(offsets, groups + 1, k) - 1;
    if (k - n >= group[0] && k - n < group[1]) places[order[k]] = order[k - n];
  }
}

}  // namespace fx
