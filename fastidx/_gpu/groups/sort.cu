// A stable radix sort, such as of entries by their cell. It reads only as many bits as the keys
// have. K, the type of both keys and entry numbers, is u32 where they fit, or else i64.
#include "../index.cuh"

namespace fx {

constexpr int kDigitBits = 8;  // so that a block has a thread for each digit
constexpr int kKeysPerThread = 8;
constexpr int kTileKeys = kBlock * kKeysPerThread;

// A dropped entry gets the key `cells`, and so comes last.
template <class I, class K>
FX_KERNEL make_keys(FX_FIXED Axes entries, FX_FIXED Index index, i64 unit, i64 cells, K* keys) {
  FX_EACH_BATCH(start, entries) {
    const Entries<I> e(entries, index, start);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      const i64 key = e.slot[u] < 0 ? cells : e.at[u][Operand::cell] + e.slot[u] * unit;
      if (e.count[u]) keys[e.number(start, u)] = K(key);
    }
  }
}

// One pass: each block has `span` keys, and sorts by the digit of `bits` bits from `shift` on.
struct Pass {
  i64 keys, span, shift, bits;

  FX_INLINE i64 begin() const { return blockIdx.x * span; }
  FX_INLINE i64 end() const { return least(begin() + span, keys); }
  template <class K> FX_INLINE u32 digit(K key) const { return key >> shift & ((1 << bits) - 1); }
  FX_INLINE bool has_digit() const { return threadIdx.x < 1u << bits; }
  // The place of this thread's digit in the counts, which have a row for each digit.
  FX_INLINE i64 count() const { return i64(threadIdx.x) * gridDim.x + blockIdx.x; }
};

template <class K> FX_KERNEL count_digits(FX_FIXED Pass pass, const K* keys, K* counts) {
  u32* const bins = shared<u32>();
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (i64 first = pass.begin() + threadIdx.x; first < pass.end(); first += kTileKeys) {
    K own[kKeysPerThread];
    FX_UNROLL for (int k = 0; k < kKeysPerThread; ++k) {
      own[k] = keys[least(first + k * kBlock, pass.keys - 1)];
    }
    FX_UNROLL for (int k = 0; k < kKeysPerThread; ++k) {
      if (first + k * kBlock < pass.end()) atomicAdd(bins + pass.digit(own[k]), 1u);
    }
  }
  __syncthreads();
  if (pass.has_digit()) counts[pass.count()] = bins[threadIdx.x];
}

template <class K> struct SortRoom {
  K keys[kTileKeys], order[kTileKeys];
  K shifts[kBlock];  // from a digit's place in the tile to its place in the result
  K sums[kBlock / kWarp];
  u32 counts[kBlock / kWarp][kBlock];
};

// `counts` holds how many keys of each digit the earlier blocks have, and is null if there is only
// one. A null `order` stands for the entries' own numbers. A tile is sorted in shared memory first,
// so that its writes are coalesced.
template <class K>
FX_KERNEL place_keys(FX_FIXED Pass pass, const K* keys, const K* order, const K* counts,
                     const K* totals, K* sorted_keys, K* sorted_order) {
  SortRoom<K>& room = *shared<SortRoom<K>>();
  K total;
  K next = sum_before(pass.has_digit() ? totals[threadIdx.x] : K(0), total, room.sums);
  if (counts && pass.has_digit()) next += counts[pass.count()];

  for (i64 tile = pass.begin(); tile < pass.end(); tile += kTileKeys) {
    const int size = int(least(pass.end() - tile, kTileKeys));
    const int first = warp() * kWarp * kKeysPerThread + lane();
    K key[kKeysPerThread], entry[kKeysPerThread];
    u32 rank[kKeysPerThread];  // among the warp's keys of the same digit
    FX_UNROLL for (int k = 0; k < kKeysPerThread; ++k) {
      const i64 number = tile + least(first + k * kWarp, size - 1);
      key[k] = keys[number], entry[k] = order ? order[number] : K(number);
    }
    for (int digit = lane(); digit < kBlock; digit += kWarp) room.counts[warp()][digit] = 0;
    __syncwarp();
    FX_UNROLL for (int k = 0; k < kKeysPerThread; ++k) {
      if (first - lane() + k * kWarp >= size) break;
      const bool present = first + k * kWarp < size;
      const u32 peers = lanes_with(pass.digit(key[k]), int(pass.bits), present);
      u32& count = room.counts[warp()][pass.digit(key[k])];
      rank[k] = count + __popc(peers & earlier_lanes());
      __syncwarp();
      if (present && peers >> lane() == 1) count = rank[k] + 1;
      __syncwarp();
    }
    __syncthreads();

    K own = 0;
    FX_UNROLL for (int w = 0; w < kBlock / kWarp; ++w)
      own += room.counts[w][threadIdx.x];
    K place = sum_before(own, total, room.sums);
    room.shifts[threadIdx.x] = next - place;
    next += own;
    FX_UNROLL for (int w = 0; w < kBlock / kWarp; ++w) {
      const u32 count = room.counts[w][threadIdx.x];
      room.counts[w][threadIdx.x] = u32(place);
      place += count;
    }
    __syncthreads();

    FX_UNROLL for (int k = 0; k < kKeysPerThread; ++k) {
      if (first + k * kWarp >= size) break;
      const u32 at = room.counts[warp()][pass.digit(key[k])] + rank[k];
      room.keys[at] = key[k], room.order[at] = entry[k];
    }
    __syncthreads();
    for (int at = threadIdx.x; at < size; at += kBlock) {
      const K to = room.shifts[pass.digit(room.keys[at])] + K(at);
      sorted_keys[to] = room.keys[at], sorted_order[to] = room.order[at];
    }
  }
}

// Where each of the cells starts among the sorted keys, and then where the last one ends.
template <class K> FX_KERNEL find_starts(const K* keys, i64 n, i64 cells, i64* offsets) {
  for (i64 cell = thread_number(); cell <= cells; cell += thread_count()) {
    offsets[cell] = count_up_to(keys, n, cell - 1);
  }
}

// A group for each sorted key, so that their number is known without waiting for the device. The
// first of a run of equal keys gets the whole run; the others are empty, and have the cell -1.
// `is_group` may be null.
template <class K>
FX_KERNEL find_runs(const K* keys, i64 n, i64 cells, i64* unique, i64* offsets, u8* is_group) {
  for (i64 k = thread_number(); k < n; k += thread_count()) {
    const i64 key = keys[k];
    const bool first = k == 0 || i64(keys[k - 1]) != key;
    i64 reach = 1;
    while (!first && k + reach < n && i64(keys[k + reach]) == key) reach *= 2;
    unique[k] = first && key < cells ? key : -1;
    if (is_group) is_group[k] = first && key < cells;
    offsets[k] = first ? k : k + count_up_to(keys + k, least(reach, n - k), key);
    if (k == n - 1) offsets[n] = n;
  }
}

// Leaves the empty groups of find_runs out. `unique` first holds the numbers of the others.
template <class T>
FX_KERNEL keep_groups(T* unique, T* offsets, i64 groups, const T* all_unique,
                      const T* all_offsets) {
  if (thread_number() == 0) offsets[0] = 0;
  for (i64 k = thread_number(); k < groups; k += thread_count()) {
    offsets[k + 1] = all_offsets[unique[k] + 1];
    unique[k] = all_unique[unique[k]];
  }
}

}  // namespace fx
