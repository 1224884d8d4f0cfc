// An exact scatter into few cells, in one pass. Each block adds up a stretch of the elements in
// shared memory, with digits for exponents like those of its first tile. At its end, and at once
// for a value that does not fit, it adds to a table in global memory, which has digits for any
// value.
#include "finish.cuh"

namespace fx {

// Later values may have exponents this much lower and higher than those of the first tile.
constexpr int kLower = 16, kHigher = 8;

template <class Sums>
FX_OUTLINE void add_to_table(u32* cell, int pitch, int part, typename Sums::T x) {
  Sums::for_any_values().add({cell, pitch}, part, x);
}

// `room` counts the words of shared memory, after those of a Word16. A cell of `table` has `Words`.
template <class Sums, class Reader, int Words>
FX_KERNEL add_few_cells(FX_FIXED Scatter work, i64 cell_count, i64 tiles_each, i64 count_bits,
                        i64 room, u32* table) {
  static_assert(Sums::for_any_values().words() <= Words, "the table is too small");
  using V = typename Sums::Value;
  constexpr int kTile = kLargeBlock * kBatch;
  const int cells = int(cell_count);
  const u32 first = blockIdx.x * u32(tiles_each);
  const u32 end = u32(least(first + tiles_each, (work.axes.size + kTile - 1) / kTile));
  const auto each_value = [&](u32 tile, auto take) {
    const auto read = [&](int, u32 cell, const auto& batch, int u) {
      V x;
      if (Sums::read(batch, u, x)) take(cell, x);
    };
    Reader::template read_tile<kLargeBlock, kBatch>(work, tile, read);
  };

  Sums sums = Sums::covering({}, int(count_bits));
  if constexpr (Sums::Of::floats && Sums::kParts) {
    Extent extent{};
    if (threadIdx.x == 0) *shared<Extent>() = extent;
    __syncthreads();
    each_value(first, [&](u32, V x) { extent.take(x); });
    extent.add_to(*shared<Extent>());
    __syncthreads();
    sums = Sums::covering(*shared<Extent>(), int(count_bits), kLower, kHigher);
    while (sums.words() * cells >= room)
      sums = {sums.low + Sums::kGrain, sums.high, int(count_bits)};
  }

  // Neighbouring lanes use different copies of the cells, which spreads a busy one.
  const int gap = sums.words() * cells | 1;
  const int copies = 1 << (31 - __clz(int(least(int(room) / gap, kWarp))));
  u32* const words = reinterpret_cast<u32*>(shared<Word16>() + 1);
  const Cells own{words + in_register((threadIdx.x & (copies - 1)) * gap), in_register(cells)},
      all{words, cells};
  clear(words, copies * gap);
  __syncthreads();
  FX_ROLLED for (u32 tile = first; tile < end; ++tile) {
    each_value(tile, [&](u32 cell, V x) {
      sums.take(own.from(cell), x,
                [&](int part, auto y) { add_to_table<Sums>(table + cell, cells, part, y); });
    });
  }

  __syncthreads();
  FX_ROLLED for (int k = threadIdx.x + cells; k < copies * cells; k += kLargeBlock) {
    sums.merge(all.from(k / cells * gap + k % cells), sums, all.from(k % cells));
  }
  __syncthreads();
  FX_ROLLED for (int k = threadIdx.x; k < cells; k += kLargeBlock) {
    sums.merge(all.from(k), Sums::for_any_values(), {table + k, cells});
  }
}

template <class Sums, class To> FX_KERNEL finish_few_cells(u32* table, FX_FIXED Results results) {
  const i64 k = thread_number(), cells = results.cells.size;
  if (k < cells) results.store<To>(k, Sums::for_any_values(), {table + k, int(cells)});
}

}  // namespace fx
