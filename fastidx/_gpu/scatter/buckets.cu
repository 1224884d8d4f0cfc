// An exact scatter into many cells. `split` sorts each tile of elements by bucket of cells, in any
// order within a bucket. `add_buckets` then has a block for each bucket, which collects its piece
// of every tile and adds it up in shared memory. A busy bucket is shared among several blocks.
#include "finish.cuh"

namespace fx {

// What the launches hand on. Each tile is written back to its own place, so no pass has to count
// first, and every store is whole.
struct Buckets {
  i64 count, shift;  // a bucket has 2^shift cells
  i64 tiles, tile_size, count_bits;
  i64 sample_shift;  // one tile in 2^this counts towards `sizes`
  void* values;
  u16* places;  // the cell of each value, within its bucket
  u16* starts;  // where each bucket starts in each tile, and where the tile ends
  u32* zeros;   // starts as zeros, and holds the following

  FX_INLINE Extent& extent() const { return *reinterpret_cast<Extent*>(zeros); }
  FX_INLINE u32* sizes() const { return zeros + 2; }  // estimates, which only share out the work
  FX_INLINE u32* arrivals() const { return sizes() + count; }
  FX_INLINE u32* tables() const { return arrivals() + count; }  // where the parts of a bucket meet
};

// Shared memory has the tile's values, its places, 2 * kWarp words, and the counts: as many for
// each thread as cover the buckets and one more.
template <class Sums, class Reader, int Threads, int Each>
FX_KERNEL split(FX_FIXED Scatter work, FX_FIXED Buckets buckets) {
  using V = typename Sums::Value;
  constexpr int kTile = Threads * Each;
  V* const values = shared<V>();
  u16* const places = reinterpret_cast<u16*>(values + kTile);
  u32* const room = reinterpret_cast<u32*>(places + kTile);
  u32* const counts = room + 2 * kWarp;
  Extent& tile_extent = *reinterpret_cast<Extent*>(room + kWarp);
  const int count = int(buckets.count), shift = int(buckets.shift), each = count / Threads + 1;
  FX_ROLLED for (int k = 0; k < each; ++k) counts[k * Threads + threadIdx.x] = 0;
  if (threadIdx.x == 0) tile_extent = {};

  // An element that takes no part goes to a further bucket, which no block adds up.
  u32 cells[Each], ranks[Each / 2];
  V own[Each];
  Extent extent{};
  FX_UNROLL for (int k = 0; k < Each; ++k)
    cells[k] = count << shift, own[k] = {};
  const auto take = [&](int k, u32 cell, const auto& batch, int u) {
    if (Sums::read(batch, u, own[k])) cells[k] = cell, extent.take(own[k]);
  };
  Reader::template read_tile<Threads, Each>(work, blockIdx.x, take);
  __syncthreads();
  if constexpr (Sums::Of::floats && Sums::kParts) extent.add_to(tile_extent);
  FX_UNROLL for (int k = 0; k < Each; k += 2) {
    ranks[k / 2] = atomicAdd(counts + (cells[k] >> shift), 1u);
    ranks[k / 2] |= atomicAdd(counts + (cells[k + 1] >> shift), 1u) << 16;
  }
  __syncthreads();

  if (threadIdx.x == 0) {
    atomicMax(&buckets.extent().below, tile_extent.below);
    atomicMax(&buckets.extent().above, tile_extent.above);
  }
  if (!(blockIdx.x & ((1 << buckets.sample_shift) - 1))) {
    FX_ROLLED for (int k = threadIdx.x; k < count; k += Threads) {
      if (counts[k]) atomicAdd(buckets.sizes() + k, counts[k] << buckets.sample_shift);
    }
  }
  u32* const own_counts = counts + threadIdx.x * each;
  u32 sum = 0, total;
  FX_ROLLED for (int k = 0; k < each; ++k) sum += own_counts[k];
  sum = sum_before<Threads>(sum, total, room);
  FX_ROLLED for (int k = 0; k < each; ++k) {
    sum += own_counts[k], own_counts[k] = sum - own_counts[k];
  }
  __syncthreads();

  FX_UNROLL for (int k = 0; k < Each; ++k) {
    const u32 to = counts[cells[k] >> shift] + (ranks[k / 2] >> k % 2 * 16 & 0xffff);
    if constexpr (Sums::kParts) values[to] = own[k];
    places[to] = u16(cells[k] & ((1 << shift) - 1));
  }
  u16* const starts = buckets.starts + i64(blockIdx.x) * (count + 1);
  FX_ROLLED for (int k = threadIdx.x; k <= count; k += Threads) starts[k] = u16(counts[k]);
  __syncthreads();

  const auto write_back = [&](const auto* from, void* to) {
    constexpr int kWords = kTile * sizeof(*from) / sizeof(Word16);
    FX_UNROLL for (int k = 0; k < kWords; k += Threads) {
      if (kWords % Threads && k + threadIdx.x >= kWords) break;
      static_cast<Word16*>(to)[i64(blockIdx.x) * kWords + threadIdx.x + k] =
          reinterpret_cast<const Word16*>(from)[threadIdx.x + k];
    }
  };
  if constexpr (Sums::kParts) write_back(values, buckets.values);
  write_back(places, buckets.places);
}

// One block's part of a bucket: its piece of every `parts`-th tile. A task of no parts is idle.
struct alignas(16) Task {
  u32 bucket, part, parts, table;
};

// One block shares out the work. `estimate` is at least the total of the sizes.
template <class Sums>
FX_KERNEL plan_tasks(FX_FIXED Buckets buckets, i64 estimate, i64 part_size, i64 table_words,
                     i64 task_count, Task* tasks) {
  const int each = int(buckets.count + kLargeBlock - 1) / kLargeBlock;
  const int first = threadIdx.x * each, end = int(least(first + each, buckets.count));
  // Values of a wide extent leave room for few tables, and only the busiest buckets get one.
  const u32 words = Sums::covering(buckets.extent(), int(buckets.count_bits)).words();
  const u32 busy = u32(estimate) / (u32(table_words >> buckets.shift) / words + 1);
  const auto parts_of = [&](int bucket) {
    const u32 size = buckets.sizes()[bucket];
    return size > busy ? u32(most((size + u32(part_size) / 2) / u32(part_size), 1)) : 1;
  };
  u32 task = 0, table = 0, all_tasks, all_tables;
  for (int k = first; k < end; ++k) task += parts_of(k), table += parts_of(k) > 1;
  task = sum_before<kLargeBlock>(task, all_tasks, shared<u32>());
  table = sum_before<kLargeBlock>(table, all_tables, shared<u32>());
  for (int k = first; k < end; ++k) {
    const u32 parts = parts_of(k);
    for (u32 part = 0; part < parts; ++part) tasks[task++] = {u32(k), part, parts, table};
    table += parts > 1;
  }
  for (u32 k = all_tasks + threadIdx.x; k < task_count; k += kLargeBlock) tasks[k] = {};
}

// Calls `take(place, value)` for the task's elements. A warp takes its pieces of 32 tiles as one
// list, so it is busy whatever their lengths.
template <class Sums, class Take>
FX_INLINE void each_element(const Buckets& buckets, const Task& task, Take take) {
  using V = typename Sums::Value;
  const u32 tiles = u32(buckets.tiles), stride = kLargeBlock * task.parts;
  const auto bounds_of = [&](u32 tile) {
    if (tile >= tiles) return 0u;
    const u16* const at = buckets.starts + tile * (buckets.count + 1) + task.bucket;
    return at[0] | u32(at[1]) << 16;
  };
  u32 tile = (lane() * kWarp + warp()) * task.parts + task.part, next = bounds_of(tile);
  FX_ROLLED for (u32 turn = 0; turn < tiles; turn += stride, tile += stride) {
    const u32 end = sum_through_lane((next >> 16) - (next & 0xffff));
    const u32 total = shuffle(end, kWarp - 1),
              lead = tile * u32(buckets.tile_size) + (next >> 16) - end;
    next = bounds_of(tile + stride);
    FX_ROLLED for (u32 first = 0; first < total; first += kWarp * kBatch) {
      u32 places[kBatch];
      V values[kBatch];
      FX_UNROLL for (int u = 0; u < kBatch; ++u) {
        const u32 k = first + u * kWarp + lane();
        int piece = 0;
        FX_UNROLL for (int gap = kWarp / 2; gap; gap /= 2) {
          if (shuffle(end, piece + gap - 1) <= k) piece += gap;
        }
        const u32 from = shuffle(lead, piece) + k;
        places[u] = ~0u, values[u] = {};
        if (k < total) places[u] = buckets.places[from];
        if (k < total && Sums::kParts) values[u] = static_cast<const V*>(buckets.values)[from];
      }
      FX_UNROLL for (int u = 0; u < kBatch; ++u)
        take(places[u], values[u]);
    }
  }
}

// `room` counts the words of shared memory, after those of a Word16. If the cells of a bucket do
// not fit there, it takes several rounds. The last part of a bucket to arrive finishes it.
template <class Sums, class To>
FX_KERNEL add_buckets(FX_FIXED Buckets buckets, const Task* tasks, i64 room,
                      FX_FIXED Results results) {
  const Task task = tasks[blockIdx.x];
  if (!task.parts) return;
  const Sums sums = Sums::covering(buckets.extent(), int(buckets.count_bits));
  const u32 first = task.bucket << buckets.shift, size = 1 << buckets.shift;
  const u32 cells = u32(least(size, results.cells.size - first));
  const u32 fitting = u32(least(u32(room) / sums.words(), cells));
  const Cells own{reinterpret_cast<u32*>(shared<Word16>() + 1), int(fitting)};
  const Cells table{buckets.tables() + task.table * size * sums.words(), int(size)};

  bool from_table = false;
  FX_ROLLED for (u32 done = 0; done < cells;) {
    const u32 count = u32(least(fitting, cells - done));
    if (from_table) {
      FX_ROLLED for (u32 k = threadIdx.x; k < count * sums.words(); k += kLargeBlock) {
        own.words[k / count * fitting + k % count] =
            table.words[k / count * size + k % count + done];
      }
    } else {
      clear(own.words, fitting * sums.words());
      __syncthreads();
      each_element<Sums>(buckets, task, [&](u32 place, typename Sums::Value x) {
        if (place - done < count) sums.take(own.from(place - done), x);
      });
    }
    __syncthreads();
    const bool merges = task.parts > 1 && !from_table;
    FX_ROLLED for (u32 k = threadIdx.x; k < count; k += kLargeBlock) {
      if (merges) sums.merge(own.from(k), sums, table.from(done + k));
      else results.store<To>(first + done + k, sums, own.from(k));
    }
    done += count;
    __syncthreads();
    if (merges && done == cells &&
        arrives_last(buckets.arrivals() + task.bucket, task.parts, *shared<u32>())) {
      from_table = true, done = 0;
    }
  }
}

}  // namespace fx
