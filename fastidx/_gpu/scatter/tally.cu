// Counting a dense index into few cells. Each lane has counts of its own where they fit, in its own
// bank, so the time does not depend on the index. The table is that of few_cells.cu.
#include "totals.cuh"

namespace fx {

template <class I> FX_OUTLINE int slot_at(const Index& index, u32 number) {
  return int(index.resolve(index.load<I>(number * sizeof(I))));
}

// A cell has 2^`spread` counts in shared memory.
template <class Sums, class I>
FX_KERNEL tally(FX_FIXED Index index, i64 entries, i64 spread, u32* table) {
  constexpr int N = sizeof(Word16) / sizeof(I), U = N > 4 ? 1 : 2;
  const u32 cells = u32(index.extent), words = cells << spread, size = u32(entries);
  u32* const counts = shared<u32>();
  for (u32 k = threadIdx.x; k < words; k += kLargeBlock) counts[k] = 0;
  __syncthreads();

  u32* const own = counts + in_register(lane() & ((1 << spread) - 1));
  const auto count = [&](u32 slot) { atomicAdd(own + (slot << spread), 1u); };
  // Whether an item's slot is known without more work.
  const auto is_sure = [&] {
    if constexpr (is_binned<I>) {
      const auto guess = static_cast<const typename I::Table*>(index.binning.tables[0])->guess;
      return [guess](I x, int& slot) { return guess.is_sure(x.value, slot); };
    } else {
      using Wide = typename Choose<sizeof(I) <= 4, u32, u64>::type;
      return [cells](I x, int& slot) { return slot = convert<int>(x), convert<Wide>(x) < cells; };
    }
  }();
  const auto count_entry = [&](u32 number) {
    if (const int slot = slot_at<I>(index, number); slot >= 0) count(slot);
  };

  // The first block takes what lies before and after the aligned words.
  const I* const items = reinterpret_cast<const I*>(index.data);
  const u32 head = u32(least(-reinterpret_cast<u64>(items) % sizeof(Word16) / sizeof(I), size));
  const u32 whole = (size - head) / N, step = gridDim.x * kLargeBlock;
  if (thread_number() < size - whole * N)
    count_entry(threadIdx.x + (threadIdx.x < head ? 0 : whole * N));
  FX_ROLLED for (u32 first = u32(thread_number()); first < whole; first += U * step) {
    struct Items {
      I at[N];
    };
    Word16 loaded[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      loaded[u] = reinterpret_cast<const Word16*>(items + head)[least(first + u * step, whole - 1)];
    FX_UNROLL for (int u = 0; u < U && first + u * step < whole; ++u) {
      const Items word = bit_cast<Items>(loaded[u]);
      int slots[N];
      bool are_sure = true;
      FX_UNROLL for (int k = 0; k < N; ++k)
        are_sure &= is_sure(word.at[k], slots[k]);
      if (are_sure) {
        FX_UNROLL for (const int slot : slots)
          count(slot);
      } else {
        FX_ROLLED for (int k = 0; k < N; ++k) count_entry(head + (first + u * step) * N + k);
      }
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
