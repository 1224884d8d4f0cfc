// Counting a dense index into few cells. Each lane has counts of its own where they fit, in its own
// bank, so the time does not depend on the index. The table is that of few_cells.cu.
#include "totals.cuh"

namespace fx {

FX_OUTLINE i64 resolved(const Index& index, i64 entry) { return index.resolve(entry); }

// A cell has 2^`spread` counts in shared memory.
template <class Sums, class I>
FX_KERNEL tally(FX_FIXED Index index, i64 entries, i64 spread, u32* table) {
  constexpr int N = sizeof(Word16) / sizeof(I), U = N > 4 ? 1 : 2;
  const u32 cells = u32(index.extent), words = cells << spread, size = u32(entries);
  u32* const counts = shared<u32>();
  for (u32 k = threadIdx.x; k < words; k += kLargeBlock) counts[k] = 0;
  __syncthreads();

  u32* const own = counts + (lane() & ((1 << spread) - 1));
  const auto slot_of = [&] {
    if constexpr (is_binned<I>) {
      const auto* const bins = static_cast<const typename I::Table*>(index.binning.tables[0]);
      return [bins, guess = bins->guess](I x) { return I::find(bins, guess, x.value); };
    } else {
      return [](I x) { return convert<i64>(x); };
    }
  }();
  const auto count = [&](i64 slot) {
    if (u64(slot) >= cells && (is_binned<I> || (slot = resolved(index, slot)) < 0)) return;
    atomicAdd(own + (u32(slot) << spread), 1u);
  };

  // The first block takes what lies before and after the aligned words.
  const I* const items = reinterpret_cast<const I*>(index.data);
  const u32 head = u32(least(-reinterpret_cast<u64>(items) % sizeof(Word16) / sizeof(I), size));
  const u32 whole = (size - head) / N, step = gridDim.x * kLargeBlock;
  if (thread_number() < size - whole * N)
    count(slot_of(items[threadIdx.x + (threadIdx.x < head ? 0 : whole * N)]));
  FX_ROLLED for (u32 first = u32(thread_number()); first < whole; first += U * step) {
    struct Items {
      I at[N];
    };
    Word16 loaded[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      loaded[u] = reinterpret_cast<const Word16*>(items + head)[least(first + u * step, whole - 1)];
    FX_UNROLL for (int u = 0; u < U && first + u * step < whole; ++u) {
      FX_UNROLL for (const I x : bit_cast<Items>(loaded[u]).at)
        count(slot_of(x));
    }
  }
  __syncthreads();

  for (u32 cell = threadIdx.x; cell < cells; cell += kLargeBlock) {
    u32 total = 0;
    for (u32 k = 0; k < 1u << spread; ++k)
      total += counts[cell << spread | ((k + cell) & ((1 << spread) - 1))];
    if (total) Sums::for_any_values().take({table + cell, int(cells)}, i32(total), [](int, i32) {});
  }
}

}  // namespace fx
