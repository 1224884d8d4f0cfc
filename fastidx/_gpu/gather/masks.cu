// Masks. Each warp has a stretch of the flags. A first launch counts the true ones; once the counts
// are summed up, a second one knows where each belongs in a dense list, and needs no positions.
#include "../source.cuh"

namespace fx {

constexpr int kFlagsEach = 16;  // that a thread has in flight
constexpr int kWarps = kBlock / kWarp;

struct Mask {
  Axes entries;
  const u8* flags;
  i64 stretch;     // of a warp: a multiple of kWarp * kFlagsEach
  i64* of_blocks;  // how many are true in each block, and later in all before it
  u32* of_warps;

  FX_INLINE i64 begin() const { return thread_number() / kWarp * stretch; }
  FX_INLINE i64 end() const { return least(begin() + stretch, entries.size); }
};

// With `Vectors`, the flags are dense and aligned.
template <bool Vectors> FX_KERNEL count_flags(FX_FIXED Mask mask) {
  constexpr int kRound = kWarp * kFlagsEach;
  i64 start = mask.begin();
  u32 count = 0;
  if constexpr (Vectors) {
    _Pragma("unroll 4") for (; start + kRound <= mask.end(); start += kRound) {
      count += sum_of_bytes<Bool>(reinterpret_cast<const Word16*>(mask.flags + start)[lane()]);
    }
  }
  _Pragma("unroll 8") for (i64 k = start + lane(); k < mask.end(); k += kWarp) {
    count += mask.flags[mask.entries.locate(k)[Operand::mask]] != 0;
  }
  count = sum_through_lane(count);
  if (lane() == kWarp - 1) mask.of_warps[thread_number() / kWarp] = shared<u32>()[warp()] = count;
  __syncthreads();
  if (threadIdx.x == 0) {
    i64 all = 0;
    for (int w = 0; w < kWarps; ++w) all += shared<u32>()[w];
    mask.of_blocks[blockIdx.x] = all;
  }
}

// Replaces each count in the block's row by the sum of those before it. The sort uses this too.
template <class T> FX_KERNEL accumulate(T* counts, i64 width, T* totals) {
  T* row = counts + blockIdx.x * width;
  T sum = 0, total;
  for (i64 k = threadIdx.x; k - threadIdx.x < width; k += kBlock) {
    const T before = sum_before(k < width ? row[k] : T(0), total, shared<T>());
    if (k < width) row[k] = sum + before;
    sum += total;
  }
  if (totals && threadIdx.x == 0) totals[blockIdx.x] = sum;
}

enum class Way { list_positions, compress, expand };

// The array under the mask is at the offsets of the operand `values`. Each of its entries is a row
// of `words` of type T, and so is each of the `capacity` places of the list.
struct Rows {
  char *array, *list;
  i64 words, capacity, list_stride;
};

// With `Dense`, the flags, the array and the list are all dense, and a row is one word.
template <Way What, class T, bool Dense>
FX_KERNEL place_flagged(FX_FIXED Mask mask, FX_FIXED Rows rows) {
  constexpr int U = Dense && sizeof(T) <= 8 ? kFlagsEach : kBatch, kRound = kWarp * U;
  const i64 list_stride = Dense ? sizeof(T) : rows.list_stride;
  i64 next = mask.of_blocks[blockIdx.x];
  for (int w = 0; w < warp(); ++w) next += mask.of_warps[blockIdx.x * kWarps + w];

  // Takes `size` flags, and returns how many of them are true. The list has `room` for all of
  // those, unless another stream changes the mask.
  const auto take = [&](i64 start, int size, u32 room, int word) {
    T values[U], *places[U];
    u32 flags[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      const i64 k = start + lane() + u * kWarp;
      const bool is_inside = size == kRound || u * kWarp + lane() < size;
      const Offsets at = Dense ? Offsets{} : mask.entries.locate(k);
      places[u] =
          reinterpret_cast<T*>(rows.array + (Dense ? k * i64(sizeof(T)) : at[Operand::values])) +
          word;
      flags[u] = is_inside ? mask.flags[Dense ? k : at[Operand::mask]] : 0;
      if constexpr (What == Way::list_positions) values[u] = k;
      else if (What == Way::compress && is_inside) values[u] = *places[u];
    }
    char* const list = rows.list + next * list_stride + word * sizeof(T);
    u32 found = 0;
    FX_UNROLL for (int u = 0; u < U; ++u) {
      const u32 all = __ballot_sync(kWholeWarp, flags[u]),
                rank = found + __popc(all & earlier_lanes());
      found += __popc(all), flags[u] = flags[u] && (room == kRound || rank < room);
      T* const listed = reinterpret_cast<T*>(list + rank * list_stride);
      if (flags[u] && What == Way::expand) values[u] = *listed;
      else if (flags[u]) *listed = values[u];
    }
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (What == Way::expand && flags[u]) *places[u] = values[u];
    }
    return found;
  };

  i64 start = mask.begin();
  if constexpr (Dense) {
    FX_ROLLED for (; start + kRound <= mask.end() && next + kRound <= rows.capacity;
                   start += kRound) {
      next += take(start, kRound, kRound, 0);
    }
  }
  FX_ROLLED for (u32 found = 0; start < mask.end(); start += kRound, next += found) {
    FX_ROLLED for (int word = 0; word < (Dense ? 1 : int(rows.words)); ++word) {
      const u32 room = u32(least(most(rows.capacity - next, 0), kRound));
      found = take(start, int(least(mask.end() - start, kRound)), room, word);
    }
  }
}

}  // namespace fx
