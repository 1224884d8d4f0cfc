// The CUDA language, as far as the kernels use it, in terms of runtime.cpp.
#pragma once

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __noinline__ __attribute__((noinline, unused))
#define __launch_bounds__(...)
#define UNWATCHED __attribute__((no_sanitize("thread", "alignment")))

extern "C" {
unsigned emulator_builtin(int which) __attribute__((const));
void emulator_sync_block();
void emulator_sync_warp();
void emulator_fence();
void emulator_trap();
unsigned emulator_shuffle(unsigned mask, unsigned value, int lane);
unsigned emulator_ballot(unsigned mask, bool vote);
bool emulator_atomic(void* place, int size);  // returns whether it is in global memory
}

struct Builtin {
  unsigned x;
};
#define threadIdx (Builtin{emulator_builtin(0)})
#define blockIdx (Builtin{emulator_builtin(1)})
#define blockDim (Builtin{emulator_builtin(2)})
#define gridDim (Builtin{emulator_builtin(3)})
#define __syncthreads emulator_sync_block
#define __syncwarp emulator_sync_warp
#define __threadfence emulator_fence
#define __trap emulator_trap
#define __shfl_sync emulator_shuffle
#define __ballot_sync emulator_ballot
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

inline int __dp4a(int a, int b, int sum) {
  for (int k = 0; k < 32; k += 8) sum += (signed char)(a >> k) * (signed char)(b >> k);
  return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int k = 0; k < 32; k += 8) sum += (a >> k & 255) * (b >> k & 255);
  return sum;
}

// A cached load of a word that others change with atomics.
template <class T> inline T __ldca(const T* place) {
  return *static_cast<const volatile T*>(place);
}

// Only for the types that have them on a device.
#define ATOMIC(name, T, result)            \
  UNWATCHED inline T name(T* place, T x) { \
    emulator_atomic(place, sizeof(T));     \
    const T old = *place;                  \
    *place = result;                       \
    return old;                            \
  }
#define ORDERED_ATOMICS(T) \
  ATOMIC(atomicMin, T, x < old ? x : old) ATOMIC(atomicMax, T, x > old ? x : old)
#define UNSIGNED_ATOMICS(T)                                 \
  ORDERED_ATOMICS(T)                                        \
  ATOMIC(atomicAdd, T, old + x)                             \
  ATOMIC(atomicAnd, T, x& old)                              \
  ATOMIC(atomicOr, T, old | x)                              \
  ATOMIC(atomicXor, T, old ^ x)                             \
  UNWATCHED inline T atomicCAS(T* place, T expected, T x) { \
    emulator_atomic(place, sizeof(T));                      \
    const T old = *place;                                   \
    if (old == expected) *place = x;                        \
    return old;                                             \
  }
ORDERED_ATOMICS(int)
ORDERED_ATOMICS(long long)
UNSIGNED_ATOMICS(unsigned)
UNSIGNED_ATOMICS(unsigned long long)
ATOMIC(atomicAdd, double, old + x)

// In global memory the hardware flushes subnormals, whatever the compiler was told.
UNWATCHED inline float atomicAdd(float* place, float x) {
  const bool flushes = emulator_atomic(place, sizeof(float));
  const auto flushed = [=](float y) {
    return flushes && __builtin_fabsf(y) < 0x1p-126f ? y * 0 : y;
  };
  const float old = *place;
  *place = flushed(flushed(old) + flushed(x));
  return old;
}

// Describes a parameter as 4 * size + kind: an integer, a struct, a pointer to that size, or else.
template <class T> constexpr int parameter = 4 * sizeof(T) + (__is_class(T) ? 1 : 3);
template <> constexpr int parameter<long long> = 4 * 8;
template <class T> constexpr int parameter<T*> = 4 * sizeof(T) + 2;
template <> constexpr int parameter<void*> = 2;
template <> constexpr int parameter<const void*> = 2;

template <class... P> UNWATCHED int describe(void (*)(P...), int* parameters) {
  int count = 0;
  ((parameters[count++] = parameter<P>), ...);
  return count;
}

template <int... K> struct Numbers {};
template <class... P, int... K>
UNWATCHED void call(void (*kernel)(P...), void** arguments, Numbers<K...>) {
  kernel(*static_cast<P*>(arguments[K])...);
}
template <class... P> UNWATCHED void call(void (*kernel)(P...), void** arguments) {
  call(kernel, arguments, Numbers<__integer_pack(int(sizeof...(P)))...>{});
}

#define EXPORT_KERNEL(...)                                                                  \
  extern "C" UNWATCHED int kernel_parameters(int* to) { return describe(__VA_ARGS__, to); } \
  extern "C" UNWATCHED void kernel_run(void** arguments) { call(__VA_ARGS__, arguments); }
