// An exact scatter of few entries, in one launch and with no scratch. Every block reads and checks
// the whole index, so none writes if an entry is bad. It then adds up the rows of its own cells.
#include "finish.cuh"

namespace fx {

struct Ownership {
  Divisor width;  // the elements of an entry, which follow each other, as their cells do
  i64 cells;      // of each block
  i64 room;       // words of shared memory for those
};

struct alignas(16) Notes {
  Extent extent;
  u32 listed, is_bad;
};

// Shared memory has the Notes, the room for the cells, and a u16 for each entry.
template <class Sums, class Reader, class To>
FX_KERNEL add_few_entries(FX_FIXED Scatter work, FX_FIXED Axes entries, FX_FIXED Ownership own,
                          i64 count_bits, FX_FIXED Results results) {
  constexpr int U = Reader::in_flight;
  Notes& notes = *shared<Notes>();
  u32* const room = reinterpret_cast<u32*>(&notes + 1);
  u16* const list = reinterpret_cast<u16*>(room + own.room);
  const u32 first = blockIdx.x * u32(own.cells), width = u32(own.width.value);
  const u32 cells = u32(least(own.cells, results.cells.size - first));
  if (threadIdx.x == 0) notes = {};
  __syncthreads();

  for (i64 start = 0; start < entries.size; start += kLargeBlock * kBatch) {
    const Entries<typename Reader::I> e(entries, work.index, start);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.slot[u] == Index::kBad) atomicOr(&notes.is_bad, 1u);
      if (e.slot[u] >= 0 && u32(e.at[u][Operand::cell] + e.slot[u] * work.unit) - first < cells) {
        list[atomicAdd(&notes.listed, 1u)] = u16(e.number(start, u));
      }
    }
  }
  __syncthreads();
  if (notes.is_bad) return;

  // The first round finds the extent of the values. Each later one adds up as many cells as fit.
  const u32 elements = notes.listed * width;
  Sums sums = Sums::covering({}, int(count_bits));
  bool measures = Sums::Of::floats && Sums::kParts;
  FX_ROLLED for (u32 done = 0; done < cells; measures = false) {
    const u32 count = measures ? 0 : u32(least(u32(own.room) / sums.words(), cells - done));
    const Cells table{room, int(count)};
    clear(room, count * sums.words());
    __syncthreads();
    Extent extent{};
    FX_ROLLED for (u32 start = threadIdx.x; start < elements; start += U * kLargeBlock) {
      const auto counts = [&](int u) { return start + u * kLargeBlock < elements; };
      Offsets at[U] = {};
      i64 numbers[U];
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const u32 k = counts(u) ? start + u * kLargeBlock : start, row = own.width.quotient(k);
        numbers[u] = (list[row] - row) * width + k;
      }
      work.axes.locate(numbers, at);
      Reader::read(work, at, false, counts, [&](int u, u32 cell, const auto& batch) {
        typename Sums::Value x;
        if (!Sums::read(batch, u, x)) return;
        extent.take(x);
        if (cell - first - done < count) sums.take(table.from(cell - first - done), x);
      });
    }
    if (measures) extent.add_to(notes.extent);
    __syncthreads();
    if (measures) sums = Sums::covering(notes.extent, int(count_bits));
    for (u32 k = threadIdx.x; k < count; k += kLargeBlock) {
      results.store<To>(first + done + k, sums, table.from(k));
    }
    done += count;
    __syncthreads();
  }
}

}  // namespace fx
