// Reading an index. Every kernel checks each entry as it reads it, so an index that another stream
// changes can give wrong values, but never an access outside the arrays.
#pragma once
#include "axes.cuh"
#include "elements.cuh"

namespace fx {

struct Index {
  const char* data;
  Type type;
  i64 bounds, extent;
  u32* bad;  // set to 1 by an entry that `bounds` does not allow; may be null

  static constexpr i64 kDropped = -1, kBad = -2;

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
    if (bad && !look_at(*bad)) atomicOr(bad, 1u);
    return kBad;
  }
};

// The slot of an entry of any integer type. Without `decode`, and as one call, it compiles quickly.
FX_OUTLINE i64 slot_of_any_type(Index index, const char* entry) {
  const int spare = 64 - 8 * int(index.type.size);
  const u64 bits = read_bytes(entry, index.type.size, index.type.flip).low;
  const bool is_signed = Kind(index.type.kind) < Kind::uint8;
  return index.resolve(is_signed ? i64(bits << spare) >> spare : i64(bits));
}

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
    if constexpr (same<I, Dynamic>) {
      FX_UNROLL for (int u = 0; u < kBatch; ++u) {
        if (count[u]) slot[u] = slot_of_any_type(index, index.data + at[u][Operand::index]);
      }
    } else if constexpr (!same<I, void>) {
      Pack<I, 1> values[kBatch];
      FX_UNROLL for (int u = 0; u < kBatch; ++u) {
        values[u].load(index.data + at[u][Operand::index], 0, 1);
      }
      FX_UNROLL for (int u = 0; u < kBatch; ++u) {
        if (count[u]) slot[u] = index.resolve(values[u].template get<i64>(0, index.type));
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
