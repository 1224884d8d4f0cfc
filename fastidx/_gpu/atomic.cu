// Scatter by atomics on `out` itself, in its own precision. Where the order of the updates cannot
// matter, the deterministic method comes here too.
#include "index.cuh"
#include "source.cuh"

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

template <class Op, class T> FX_INLINE void apply(T* place, const Op& update) {
  using W = Working<T>;
  const W x = value_of<Op, W>(update);
  if constexpr (same<Op, Sum<float>> && same<T, float>) {
    // The native addition flushes subnormals, which cannot show beside an addend this large.
    if (magnitude(x) >= 0x1p-100f) atomicAdd(place, x);
    else swap_in(place, update);
  } else if constexpr (same<Op, Sum<double>>) {
    atomicAdd(place, x);
  } else if constexpr (same<Op, Sum<float>>) {
    // A sum that a warp has merged may need more bits, and is then rounded only with the old value.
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

// Values are read as A and rounded to T, the type of `out`. A complex number is updated as its two
// parts. With `Binned`, each block gathers its updates in shared memory: `bins` numbers all of
// `out`, and an element goes to the bin `cell + slot * unit`.
template <template <class> class Name, class T, class A, class F, class I, bool Binned>
FX_KERNEL scatter_atomic(FX_FIXED Axes elements, FX_FIXED Index index, FX_FIXED Axes slots,
                         FX_FIXED Source source, FX_FIXED Axes bins, i64 unit,
                         FX_FIXED Target out) {
  using Part = Real<T>;
  using W = Working<Part>;
  using Op = Name<W>;
  constexpr int kParts = sizeof(T) / sizeof(Part);
  const auto place = [&](i64 offset, int part) {
    return reinterpret_cast<Part*>(out.data + offset) + part;
  };
  const W nothing = value_of<Op, W>(Op::identity());
  const int held = Binned ? int(bins.size) * kParts : 0, bits = 32 - __clz(int(bins.size) - 1);
  if constexpr (Binned) {
    for (int k = threadIdx.x; k < held; k += kBlock) shared<W>()[k] = nothing;
    __syncthreads();
  }

  FX_EACH_BATCH(start, elements) {
    Entries<I> e(elements, index, start);
    const Batch<F, 1, kBatch> batch(source, e.at, e.count);
    if constexpr (!Binned) e.enter(slots);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.number(start, u) - lane() >= elements.size) break;
      const bool present = e.slot[u] >= 0 && batch.has(u);
      const T x = present ? convert<T>(batch.template value<A>(u)) : T{};
      i64 key;
      u32 peers;
      if constexpr (Binned) {
        key = e.at[u][Operand::cell] + e.slot[u] * unit;
        peers = lanes_with(u32(key), bits, present);
      } else {
        key = e.at[u][Operand::out];
        peers = lanes_like_the_first(key, present);
      }
      FX_UNROLL for (int part = 0; part < kParts; ++part) {
        Op update = Op::identity();
        if constexpr (is_complex<T>) update.update(part ? x.im : x.re, {}, Always{});
        else update.update(convert<W>(x), {}, Always{});
        if (!merge_peers(update, peers) || !present) continue;
        if constexpr (Binned) apply(shared<W>() + key * kParts + part, update);
        else apply(place(key, part), update);
      }
    }
  }

  if constexpr (Binned) {
    __syncthreads();
    for (int k = threadIdx.x; k < held; k += kBlock) {
      const W x = shared<W>()[k];
      if (bit_cast<Unsigned<W>>(x) == bit_cast<Unsigned<W>>(nothing)) continue;
      Op update = Op::identity();
      update.update(x, {}, Always{});
      apply(place(bins.locate(k / kParts)[Operand::out], k % kParts), update);
    }
  }
}

}  // namespace fx
