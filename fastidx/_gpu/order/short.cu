// Short slices, with a thread for each.
#include "networks.cuh"
#include "slices.cuh"

namespace fx {

constexpr int kShortBlock = 128;

// Slices of N entries. If those lie closer together than the lines do, they are `Staged`: a block
// reads them in their order in memory. Shared memory has an offset for each thread and for each
// entry, and then a row of keys for each thread, of an odd length.
template <class A, class F, class To, int N, bool Staged, bool IsMedian>
FX_KERNEL rank_short(FX_FIXED Slices slices, FX_FIXED Source source, FX_FIXED Ranking how) {
  using K = Unsigned<A>;
  const bool exists = thread_number() < slices.lines.size;
  const Slice slice = slices.of<false>(0, exists ? thread_number() : 0);
  i64 *const of_lines = shared<i64>(), *const of_entries = of_lines + kShortBlock;
  of_lines[threadIdx.x] = slice.line[Operand::values];
  if (threadIdx.x < N)
    of_entries[threadIdx.x] = slices.entries.locate(threadIdx.x)[Operand::values];
  __syncthreads();

  Network<N, K> network;
  const auto item = [](int u) { return u * kShortBlock + threadIdx.x; };
  const auto locate = [&](int u) {
    return Offsets{Staged ? of_lines[item(u) / N] + of_entries[item(u) % N]
                          : slice.line[Operand::values] + of_entries[u]};
  };
  read_keys<A, F, N>(network.keys, source, how.keying, locate, [](int) { return true; });
  if constexpr (Staged) {
    K* const rows = reinterpret_cast<K*>(of_entries + N);
    FX_UNROLL for (int u = 0; u < N; ++u)
      rows[item(u) + (N % 2 ? 0 : item(u) / N)] = network.keys[u];
    __syncthreads();
    FX_UNROLL for (int u = 0; u < N; ++u)
      network.keys[u] = rows[threadIdx.x * (N | 1) + u];
  }
  if (!exists) return;
  bool has_gap = false;
  FX_UNROLL for (const K key : network.keys)
    has_gap |= key == kGap<K>;
  if (IsMedian && !has_gap) network.template store_median<A, To>(how, slice.out);
  else network.template store<A, To>(how, slice.out, N);
}

// The slices that have at most N entries, of which any may be absent.
template <class A, class F, class To, int N, bool Ranged>
FX_KERNEL rank_up_to(FX_FIXED Slices slices, FX_FIXED Source source, FX_FIXED Ranking how) {
  const i64 range = Ranged ? thread_number() / slices.lines.size : 0;
  if (thread_number() >= slices.count * slices.lines.size) return;
  const Slice slice = slices.of<Ranged>(range, thread_number() - range * slices.lines.size);
  if (slice.length > N) return;
  Network<N, Unsigned<A>> network;
  const int inside =
      slices.read<A, F, N, Ranged>(network.keys, slice, 0, 1, slice.length, source, how.keying);
  network.template store<A, To>(how, slice.out, inside);
}

}  // namespace fx
