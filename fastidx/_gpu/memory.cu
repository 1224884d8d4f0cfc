// Bringing a scalar, or a few other bytes, from the host to the device; and stopping a graph.
#include "threads.cuh"

namespace fx {

constexpr int kArgumentBytes = 3840;  // a kernel's arguments may have 4096 in all

template <class T> struct Bytes {
  T at[kArgumentBytes];
};

template <class T> FX_KERNEL put(FX_FIXED Bytes<T> bytes, i64 size, T* to) {
  for (int k = threadIdx.x; k < size; k += kBlock) to[k] = bytes.at[k];
}

template <class T> FX_KERNEL stop_if_set(const T* flag) {
  if (*flag) __trap();
}

}  // namespace fx
