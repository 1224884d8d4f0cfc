// Bringing a scalar, or a few other bytes, from the host to the device.
#include "threads.cuh"

namespace fx {

template <class T> struct Bytes {
  T at[kBlock];
};

template <class T> FX_KERNEL put(FX_FIXED Bytes<T> bytes, i64 size, T* to) {
  if (threadIdx.x < size) to[threadIdx.x] = bytes.at[threadIdx.x];
}

}  // namespace fx
