// Where the windows by key or by time start and stop. Other kernels then reduce them.
#include "../source.cuh"
#include "ranges.cuh"

namespace fx {

// The window at each listed place, as far as its group goes. `stops` may be null.
template <class T>
FX_KERNEL count_windows(T* starts, T* stops, const T* offsets, i64 groups, i64 length, i64 before,
                        i64 after) {
  for (i64 k = thread_number(); k < length; k += thread_count()) {
    const T* group = offsets + count_up_to(offsets, groups + 1, k) - 1;
    starts[k] = k - least(before, k - group[0]);
    if (stops) stops[k] = k + 1 + least(after, group[1] - k - 1);
  }
}

struct Times {
  Data on;
  i64 stride, has_nat;
  u64 reach;  // the bits of a double for floats
};

// The start of the window that ends at each listed place, by times of type From that are
// compared as T. The search goes back in steps that double, so it reads only nearby times.
template <class From, class T>
FX_KERNEL measure_windows(i64* starts, const i64* offsets, i64 groups, const i64* order, i64 length,
                          FX_FIXED Times times, u32* bad) {
  const auto time = [&](i64 listed) {
    Pack<From, 1> pack;
    pack.load(times.on.data + (order ? order[listed] : listed) * times.stride, 0, 1);
    return pack.template get<T>(0, times.on.type);
  };
  for (i64 k = thread_number(); k < length; k += thread_count()) {
    i64 low = offsets[count_up_to(offsets, groups + 1, k) - 1], high = k;
    const T last = time(k);
    if (last != last || (times.has_nat && last == lowest<T>()) || (k > low && last < time(k - 1)))
      set_flag(bad);
    for (i64 step = 4; low < high; step = least(2 * step, length)) {
      const i64 middle = most(high - step, low + (high - low) / 2);
      bool outside;
      if constexpr (is_float<T>)
        outside = time(middle) <= window_edge(last, bit_cast<double>(times.reach));
      else outside = u64(last) - u64(time(middle)) >= times.reach;
      if (outside) low = middle + 1;
      else high = middle;
    }
    starts[k] = low;
  }
}

// The length of the longest range, and that of all. Both start as 0.
template <class T> FX_KERNEL measure_ranges(T* lengths, FX_FIXED Ranges ranges, i64 count) {
  T longest = 0, total = 0;
  for (i64 k = thread_number(); k < count; k += thread_count()) {
    const i64 length = ranges.stop(k) - ranges.start(k);
    longest = most(longest, length), total += length;
  }
  if (longest > look_at(lengths[0])) atomicMax(lengths, longest);
  total = sum_through_lane(total);
  if (lane() == kWarp - 1) atomicAdd(lengths + 1, total);
}

}  // namespace fx
