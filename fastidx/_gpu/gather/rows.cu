// A gather of narrow rows into a dense result, in 32-bit arithmetic. move.cu takes any layout, but
// spends more on finding such a row than on copying it.
#include "../index.cuh"

namespace fx {

constexpr int kRowsBatch = 8;

// The result is `size` words of type T: tables, of entries, of the words of a row.
struct Shape {
  i64 size;
  Divisor entries, row;
  i64 table_stride, slot_stride, zeros;
};

// Where there is no slot, `out` gets 0 if `zeros`, or else keeps its bits.
template <class T, class I, bool ManyTables>
FX_KERNEL take_rows(FX_FIXED Shape shape, FX_FIXED Index index, const void* tables, void* out) {
  const u32 first = blockIdx.x * kBlock * kRowsBatch + threadIdx.x, size = u32(shape.size);
  const char* from[kRowsBatch];
  i64 slots[kRowsBatch];
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    const u32 k = first + u * kBlock < size ? first + u * kBlock : 0, row = shape.row.quotient(k);
    const u32 table = ManyTables ? shape.entries.quotient(row) : 0;
    slots[u] = index.load<I>(u64(row - table * u32(shape.entries.value)) * sizeof(I));
    from[u] = static_cast<const char*>(tables) + table * shape.table_stride +
              (k - row * u32(shape.row.value)) * u32(sizeof(T));
  }
  bool ordinary = true;
  FX_UNROLL for (const i64 slot : slots)
    ordinary &= u64(slot) < u64(index.extent);
  if (!ordinary) {
    FX_UNROLL for (i64& slot : slots)
      slot = index.resolve(slot);
  }
  T words[kRowsBatch] = {};
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    if (slots[u] >= 0)
      words[u] = *reinterpret_cast<const T*>(from[u] + slots[u] * shape.slot_stride);
  }
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    if (first + u * kBlock < size && (slots[u] >= 0 || shape.zeros))
      static_cast<T*>(out)[i64(first) + u * kBlock] = words[u];
  }
}

}  // namespace fx
