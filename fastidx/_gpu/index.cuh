// Reading an index. Every kernel checks each entry as it reads it, so an index that another stream
// changes can give wrong values, but never an access outside the arrays.
#pragma once
#include "axes.cuh"
#include "bins.cuh"

namespace fx {

// An integer of any type. Without `decode`, and as one call, it compiles quickly.
FX_OUTLINE i64 read_integer(const char* from, int kind, int size, int flip) {
  const int spare = 64 - 8 * size;
  const u64 bits = read_bytes(from, size, flip).low;
  return Kind(kind) < Kind::uint8 ? i64(bits << spare) >> spare : i64(bits);
}

struct Index {
  const char* data;
  Type type;
  i64 bounds, extent;
  Binning binning;
  u32* bad;  // set to 1 by an entry that `bounds` does not allow; may be null

  static constexpr i64 kDropped = -1, kBad = -2;

  // The entry at this offset, as it is. I is its type.
  template <class I> FX_INLINE i64 load(i64 offset) const {
    if constexpr (same<I, Dynamic>)
      return read_integer(data + offset, type.kind, type.size, type.flip);
    else if constexpr (is_binned<I>)
      return binning.slot(static_cast<I*>(nullptr), data, offset, type);
    else return convert<i64>(*reinterpret_cast<const I*>(data + offset));
  }

  FX_INLINE i64 resolve(i64 value) const {
    if (u64(value) < u64(extent)) return value;
    const bool negative = value < 0 && Kind(type.kind) != Kind::uint64;
    const Bounds mode = Bounds(bounds);
    if (mode == Bounds::drop) return kDropped;
    if (mode == Bounds::raise && negative && value >= -extent) return value + extent;
    if (mode == Bounds::clip && extent) return negative ? 0 : extent - 1;
    if (mode == Bounds::wrap && extent) {
      const i64 rest = u64(negative ? ~value : value) % u64(extent);
      return negative ? extent - 1 - rest : rest;
    }
    if (bad) set_flag(bad);
    return kBad;
  }

  // Whether all of these entries are slots as they stand. With `Narrow`, the extent is below 2^32.
  template <bool Narrow, int U> FX_INLINE bool are_slots(const i64 (&entries)[U]) const {
    using K = typename Choose<Narrow, u32, u64>::type;
    u32 high = 0;
    K greatest = 0;
    FX_UNROLL for (const i64 x : entries)
      high |= u32(x >> 32), greatest = K(x) > greatest ? K(x) : greatest;
    return greatest < K(extent) && !(Narrow && high);
  }
};

// A block takes kBatch * blockDim.x elements at a time; these are one thread's. I is the index's
// type, or void if there is none.
template <class I> struct Entries {
  Offsets at[kBatch];
  i64 slot[kBatch];   // negative if there is none
  int count[kBatch];  // 1, or 0 past the end

  static FX_INLINE i64 first() { return i64(blockIdx.x) * blockDim.x * kBatch; }
  static FX_INLINE i64 stride() { return thread_count() * kBatch; }
  static FX_INLINE i64 number(i64 start, int u) { return start + u * blockDim.x + threadIdx.x; }

  FX_INLINE Entries(const Axes& axes, const Index& index, i64 start) {
    i64 numbers[kBatch];
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      count[u] = number(start, u) < axes.size;
      numbers[u] = count[u] ? number(start, u) : start;
      at[u] = {}, slot[u] = count[u] - 1;
    }
    axes.locate(numbers, at);
    if constexpr (!same<I, void>) {
      i64 values[kBatch];
      FX_UNROLL for (int u = 0; u < kBatch; ++u)
        values[u] = index.load<I>(at[u][Operand::index]);
      FX_UNROLL for (int u = 0; u < kBatch; ++u) {
        if (count[u]) slot[u] = index.resolve(values[u]);
      }
    }
  }

  // Moves each element on to its slot, or to slot 0 if it has none.
  FX_INLINE void enter(const Axes& slots) {
    i64 numbers[kBatch];
    FX_UNROLL for (int u = 0; u < kBatch; ++u)
      numbers[u] = most(slot[u], 0);
    slots.locate(numbers, at);
  }
};

}  // namespace fx

// A loop over the batches of `axes` that fall to this block. Its threads all go round together.
#define FX_EACH_BATCH(start, axes) \
  for (i64 start = Entries<void>::first(); start < (axes).size; start += Entries<void>::stride())
