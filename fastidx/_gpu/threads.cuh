// What all kernels share. A function here that shuffles, votes or has a barrier must be called by
// every thread of the warp or the block.
#pragma once
#include "../_kernels/ops/numbers.h"

// compiler.py defines FX_BOUNDS: a block's threads, and perhaps the blocks of a multiprocessor.
#define FX_KERNEL __global__ void __launch_bounds__(FX_BOUNDS)
#define FX_OUTLINE static __device__ __noinline__
#define FX_UNROLL _Pragma("unroll")
#define FX_ROLLED _Pragma("unroll 1")
// A struct argument that stays in constant memory, even where it is indexed at run time.
#define FX_FIXED const __grid_constant__

namespace fx {

constexpr int kBlock = 256;
constexpr int kLargeBlock = 1024;  // for a kernel whose threads share a large table
constexpr int kWarp = 32;
constexpr int kBatch = 4;  // loads that a thread has in flight at once
constexpr u32 kWholeWarp = 0xffffffff;

struct alignas(16) Word16 {
  u64 low, high;
};
template <int Bytes> struct WordOf : UnsignedOf<Bytes> {};
template <> struct WordOf<16> {
  using type = Word16;
};
template <int Bytes> using Word = typename WordOf<Bytes>::type;
template <int N> struct Words {
  u32 at[N];
};

extern __shared__ Word16 shared_memory[];
template <class T> FX_INLINE T* shared() { return reinterpret_cast<T*>(shared_memory); }

template <int A, int B> constexpr int least_of = A < B ? A : B;
FX_INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
FX_INLINE i64 most(i64 a, i64 b) { return a > b ? a : b; }
FX_INLINE int lane() { return threadIdx.x % kWarp; }
FX_INLINE int warp() { return threadIdx.x / kWarp; }
FX_INLINE u32 earlier_lanes() { return (1u << lane()) - 1; }
FX_INLINE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
FX_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

// Reads a word that other threads may be changing with atomics.
template <class T> FX_INLINE T look_at(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

// Writes a word that other threads may be writing too.
template <class T> FX_INLINE void publish(T& word, T value) {
  *static_cast<volatile T*>(&word) = value;
}
// The flag is in the host's memory, where an atomic may not be possible.
FX_INLINE void set_flag(u32* flag) { publish(*flag, 1u); }

// Another lane's value.
template <class T> FX_INLINE T shuffle(T value, int from) {
  auto words = bit_cast<Words<sizeof(T) / 4>>(value);
  FX_UNROLL for (u32& word : words.at)
    word = __shfl_sync(kWholeWarp, word, from);
  return bit_cast<T>(words);
}

// The value itself, in a form that the assembler keeps in a register. It would rather compute it
// again wherever it is used.
template <class T> FX_INLINE T in_register(T value) { return shuffle(value, lane()); }

// Leaves the value as it is, but keeps the compiler from working on it any earlier than here.
template <class T> FX_INLINE void hide_from_compiler(T& value) {
  auto words = bit_cast<Words<sizeof(T) / 4>>(value);
  FX_UNROLL for (u32& word : words.at)
    asm volatile("" : "+r"(word));
  value = bit_cast<T>(words);
}

// A mask of the lanes that have this lane's key of `bits` bits, or of itself if not `present`.
// A ballot for each bit costs the same for any keys; __match_any_sync is slow when they differ.
FX_INLINE u32 lanes_with(u32 key, int bits, bool present) {
  u32 peers = __ballot_sync(kWholeWarp, present);
  for (int bit = 0; bit < bits; ++bit) {
    const bool set = key >> bit & 1;
    const u32 ones = __ballot_sync(kWholeWarp, set);
    peers &= set ? ones : ~ones;
  }
  return present ? peers : 1u << lane();
}

// Merges the states of each set of peers into its first lane, in a tree that depends on nothing
// but the sets. Returns whether this lane is such a first one.
template <class State> FX_INLINE bool merge_peers(State& state, u32 peers) {
  int rank = __popc(peers & earlier_lanes());
  const bool first = rank == 0;
  for (u32 later = peers & ~earlier_lanes() << 1; __ballot_sync(kWholeWarp, later); rank >>= 1) {
    const State other = shuffle(state, later ? __ffs(later) - 1 : lane());
    if (later) state.merge(other);
    later &= __ballot_sync(kWholeWarp, rank % 2 == 0);  // the others have just been taken in
  }
  return first;
}

// The sum of this lane's value and those of the earlier lanes.
template <class T> FX_INLINE T sum_through_lane(T value) {
  FX_UNROLL for (int gap = 1; gap < kWarp; gap *= 2) {
    const T other = shuffle(value, (lane() - gap) & (kWarp - 1));
    if (lane() >= gap) value += other;
  }
  return value;
}

// The sum of the earlier threads' values, and of all. `room` is shared, with a place for each warp.
template <int Threads = kBlock, class T> FX_INLINE T sum_before(T value, T& total, T* room) {
  constexpr int kWarps = Threads / kWarp;
  const T through = sum_through_lane(value);
  if (lane() == kWarp - 1) room[warp()] = through;
  __syncthreads();
  T before = through - value;
  if constexpr (kWarps <= 8) {
    total = 0;
    FX_UNROLL for (int w = 0; w < kWarps; ++w) {
      if (w < warp()) before += room[w];
      total += room[w];
    }
  } else {
    const T of_warp = lane() < kWarps ? room[lane()] : 0, warps = sum_through_lane(of_warp);
    total = shuffle(warps, kWarp - 1), before += shuffle(T(warps - of_warp), warp());
  }
  __syncthreads();
  return before;
}

// Whether this block is the last of `blocks` to count itself in `arrivals`. If so, it can read all
// that the others wrote before their last barrier. `room` is shared.
FX_INLINE bool arrives_last(u32* arrivals, u32 blocks, u32& room) {
  if (threadIdx.x == 0) {
    __threadfence();
    room = atomicAdd(arrivals, 1u);
    __threadfence();
  }
  __syncthreads();
  return room + 1 == blocks;
}

// Divides numbers below 2^31 by a constant, without a division. layout.py fills it.
struct Divisor {
  i64 value, multiplier, shift;

  FX_INLINE u32 quotient(u32 n) const { return (__umulhi(n, u32(multiplier)) + n) >> u32(shift); }
};

// How many of n ascending values are at most `limit`.
template <class T> FX_INLINE i64 count_up_to(const T* values, i64 n, i64 limit) {
  i64 low = 0;
  while (low < n) {
    const i64 middle = low + (n - low) / 2;
    if (i64(values[middle]) <= limit) low = middle + 1;
    else n = middle;
  }
  return low;
}

}  // namespace fx
