// A gather of narrow rows into a dense result, in 32-bit arithmetic. move.cu takes any layout, but
// spends more on finding such a row than on copying it.
#include "../index.cuh"

namespace fx {

constexpr int kRowsBatch = 8;

// The result is `size` words of type T: tables, of entries, of the words of a row. The strides
// count words too, and no table has one beyond the first 2^32.
struct Shape {
  i64 size;
  Divisor entries, row;
  i64 table_stride, slot_stride, zeros;
};

// Where there is no slot, `out` gets 0 if `zeros`, or else keeps its bits.
template <class T, class I, bool ManyTables>
FX_KERNEL take_rows(FX_FIXED Shape shape, FX_FIXED Index index, const void* tables, void* out) {
  const u32 first = blockIdx.x * kBlock * kRowsBatch + threadIdx.x, size = u32(shape.size);
  constexpr u32 kNone = ~0u;
  u32 places[kRowsBatch];
  i64 entries[kRowsBatch];
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    const u32 k = first + u * kBlock < size ? first + u * kBlock : size - 1,
              row = shape.row.quotient(k);
    const u32 table = ManyTables ? shape.entries.quotient(row) : 0;
    entries[u] = index.load<I>(u64(row - table * u32(shape.entries.value)) * sizeof(I));
    places[u] = table * u32(shape.table_stride) + k - row * u32(shape.row.value);
  }
  if (index.are_slots<true>(entries)) {
    FX_UNROLL for (int u = 0; u < kRowsBatch; ++u)
      places[u] += u32(entries[u]) * u32(shape.slot_stride);
  } else {
    FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
      const i64 slot = index.resolve(entries[u]);
      places[u] = slot < 0 ? kNone : places[u] + u32(slot) * u32(shape.slot_stride);
    }
  }
  T words[kRowsBatch] = {};
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    if (places[u] != kNone) words[u] = static_cast<const T*>(tables)[places[u]];
  }
  T* const own = static_cast<T*>(out) + first;
  FX_UNROLL for (int u = 0; u < kRowsBatch; ++u) {
    if (first + u * kBlock < size && (places[u] != kNone || shape.zeros))
      own[u * kBlock] = words[u];
  }
}

}  // namespace fx
