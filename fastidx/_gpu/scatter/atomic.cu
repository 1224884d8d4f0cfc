// Scatter by atomics on `out` itself, in its own precision. Where the order of the updates cannot
// matter, the deterministic method comes here too.
#include "elements.cuh"

namespace fx {

// The type that updates of a T are computed in: at least 32 bits, as shuffles and atomics need.
template <class T>
using Working = typename Choose<
    (sizeof(T) >= 4), T,
    typename Choose<is_16_bit_float<T>, float,
                    typename Choose<same<T, i8> || same<T, i16>, i32, u32>::type>::type>::type;

template <class Op, class W> FX_INLINE W value_of(const Op& op) { return op.finish({0, -0.0}); }

// Compare-and-swap, on the 32-bit word around a narrower element. Allocations are whole words.
template <class Op, class T> FX_INLINE void swap_in(T* place, const Op& update) {
  using W = Working<T>;
  using Bits = Unsigned<W>;
  const u64 address = reinterpret_cast<u64>(place), skipped = address % sizeof(Bits);
  Bits* const word = reinterpret_cast<Bits*>(reinterpret_cast<char*>(place) - skipped);
  const int shift = int(skipped) * 8;
  const Bits others = ~(Bits(Unsigned<T>(~0ull)) << shift);
  for (Bits seen = look_at(*word);;) {
    Op op = update;
    op.update(convert<W>(bit_cast<T>(Unsigned<T>(seen >> shift))), {}, Always{});
    const Bits element = bit_cast<Unsigned<T>>(convert<T>(value_of<Op, W>(op)));
    const Bits wanted = (seen & others) | element << shift;
    if (wanted == seen) return;
    const Bits held = atomicCAS(word, seen, wanted);
    if (held == seen) return;
    seen = held;
  }
}

// As integers, floats ascend where their sign is clear and descend where it is set. So the maximum
// is a signed atomicMax for an x with a clear sign, and an unsigned atomicMin for any other x; the
// minimum is the reverse. A NaN is written with the sign that makes it win against both atomics.
// A NaN that `out` had from the start may have the other sign, so no atomic is applied to one.
template <bool Greatest, class T> FX_INLINE void keep_extreme(T* place, T x) {
  using Bits = Unsigned<T>;
  using Signed = typename Choose<sizeof(T) == 4, i32, i64>::type;
  Bits* const word = reinterpret_cast<Bits*>(place);
  const T seen = bit_cast<T>(look_at(*word));
  if (seen != seen || (Greatest ? x < seen : x > seen)) return;
  const Bits bits = x == x ? bit_cast<Bits>(x) : ~Bits(0) >> int(Greatest);
  if (Signed(bits) >= 0) {
    if constexpr (Greatest) atomicMax(reinterpret_cast<Signed*>(word), Signed(bits));
    else atomicMin(reinterpret_cast<Signed*>(word), Signed(bits));
  } else {
    if constexpr (Greatest) atomicMin(word, bits);
    else atomicMax(word, bits);
  }
}

// Adds x with the device's own instruction. Returns false, having done nothing, if there is none.
template <class T> FX_INLINE bool add_16_bits(T* place, T x) {
#ifdef __CUDA_ARCH__
  if constexpr (same<T, Half>) {
    asm volatile("red.add.noftz.f16 [%0], %1;" ::"l"(place), "h"(x.bits) : "memory");
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm volatile("red.add.noftz.bf16 [%0], %1;" ::"l"(place), "h"(x.bits) : "memory");
  }
  return same<T, Half> || __CUDA_ARCH__ >= 900;
#else
  return false;
#endif
}

// The native addition of floats flushes subnormals, which cannot show beside an addend this large.
FX_INLINE bool hides_flushing(float x) { return magnitude(x) >= 0x1p-100f; }

template <class Op, class T> FX_INLINE void apply(T* place, const Op& update) {
  using W = Working<T>;
  const W x = value_of<Op, W>(update);
  if constexpr (same<Op, Sum<float>> && same<T, float>) {
    if (hides_flushing(x)) atomicAdd(place, x);
    else swap_in(place, update);
  } else if constexpr (same<Op, Sum<double>>) {
    atomicAdd(place, x);
  } else if constexpr (same<Op, Sum<float>>) {
    // A sum from the cache may need more bits, and is then rounded only with the old value.
    const T narrow = convert<T>(x);
    if (to_float(narrow) != x || !add_16_bits(place, narrow)) swap_in(place, update);
  } else if constexpr (!same<T, W>) {
    swap_in(place, update);
  } else if constexpr (is_float<T>) {
    keep_extreme<same<Op, Max<T>>>(place, x);
  } else if constexpr (same<Op, Min<T>>) {
    atomicMin(place, x);
  } else if constexpr (same<Op, Max<T>>) {
    atomicMax(place, x);
  } else {  // the launch code makes these unsigned
    if constexpr (same<Op, Sum<T>>) atomicAdd(place, x);
    else if constexpr (same<Op, And<T>>) atomicAnd(place, x);
    else if constexpr (same<Op, Or<T>>) atomicOr(place, x);
    else atomicXor(place, x);
  }
}

template <class Op, class T, class W> FX_INLINE void apply_value(T* place, W x) {
  Op update = Op::identity();
  update.update(x, {}, Always{});
  apply(place, update);
}

// Values are read as A and rounded to T, the type of `out`. A complex number is updated as its two
// parts. `cells` leads from a cell's number to its place in `out`.
//
// A block keeps the first cells that it meets in a cache of 2^Bits lines in shared memory. That
// takes in all of a few cells, and the busy ones of a skewed index. Very few get 2^spread lines
// each, for different lanes.
template <template <class> class Name, class T, class A, class Reader, int Bits>
FX_KERNEL scatter_atomic(FX_FIXED Scatter work, FX_FIXED Axes cells, i64 spread,
                         FX_FIXED Target out) {
  using Part = Real<T>;
  using W = Working<Part>;
  using Op = Name<W>;
  using K = typename Reader::K;
  constexpr int kParts = sizeof(T) / sizeof(Part), kLines = 1 << Bits, kTile = kLargeBlock * kBatch;
  constexpr K kFree = Reader::kNoCell;
  const W nothing = value_of<Op, W>(Op::identity());
  W* const held = shared<W>();
  K* const tags = reinterpret_cast<K*>(held + kLines * kParts);
  const auto in_out = [&](K cell) {
    return reinterpret_cast<Part*>(out.data + cells.locate(cell)[Operand::out]);
  };
  for (int k = threadIdx.x; k < kLines * kParts; k += kLargeBlock) held[k] = nothing;
  for (int k = threadIdx.x; k < kLines; k += kLargeBlock) tags[k] = kFree;
  __syncthreads();

  const u32 copy = in_register(threadIdx.x & ((1 << spread) - 1));
  const K tiles = K((work.axes.size + kTile - 1) / kTile);
  FX_ROLLED for (K tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    Reader::template read_tile<kLargeBlock, kBatch>(
        work, tile, [&](int, K cell, const auto& batch, int u) {
          const T x = convert<T>(batch.template value<A>(u));
          const u32 key = u32(cell) << u32(spread) | copy,
                    line = (key ^ (key >> Bits) * 0x9e3779b1u) & (kLines - 1);
          K tag = look_at(tags[line]);
          if (tag == kFree) tag = atomicCAS(tags + line, kFree, cell);
          FX_UNROLL for (int part = 0; part < kParts; ++part) {
            W own;
            if constexpr (is_complex<T>) own = part ? x.im : x.re;
            else own = convert<W>(x);
            if (tag == cell || tag == kFree) apply_value<Op>(held + line * kParts + part, own);
            else apply_value<Op>(in_out(cell) + part, own);
          }
        });
  }

  __syncthreads();
  FX_ROLLED for (int k = threadIdx.x; k < kLines * kParts; k += kLargeBlock) {
    if (bit_cast<Unsigned<W>>(held[k]) == bit_cast<Unsigned<W>>(nothing)) continue;
    apply_value<Op>(in_out(tags[k / kParts]) + k % kParts, held[k]);
  }
}

// Sums of dense rows of floats. From compute capability 9.0 on, one instruction adds four.
template <class I>
FX_KERNEL add_vectors(FX_FIXED Index index, const void* values, i64 count, FX_FIXED Divisor row,
                      FX_FIXED Target out) {
  const u32 k = blockIdx.x * kBlock + threadIdx.x, entry = row.quotient(k);
  if (k >= u32(count)) return;
  const i64 named = index.load<I>(i64(entry) * sizeof(I));
  const auto x = bit_cast<Pack<float, 4>::Items>(static_cast<const Word16*>(values)[k]);
  const i64 slot = index.resolve(named);
  if (slot < 0) return;
  float* const to = reinterpret_cast<float*>(out.data) +
                    4 * (slot * u32(row.value) + (k - entry * u32(row.value)));
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  if (hides_flushing(x.at[0]) && hides_flushing(x.at[1]) && hides_flushing(x.at[2]) &&
      hides_flushing(x.at[3])) {
    return void(
        atomicAdd(reinterpret_cast<float4*>(to), make_float4(x.at[0], x.at[1], x.at[2], x.at[3])));
  }
#endif
  FX_UNROLL for (int i = 0; i < 4; ++i)
    apply_value<Sum<float>>(to + i, x.at[i]);
}

}  // namespace fx
