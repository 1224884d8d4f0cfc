// Short slices, with a thread for each.
#include "networks.cuh"
#include "slices.cuh"

namespace fx {

constexpr int kShortBlock = 128;

// A thread reads its slice directly, unless the entries lie closer together than the lines do. Then
// a block stages its slices, in their order in memory, which is simplest where they leave no gaps.
enum class Read { directly, staged, densely };

// Slices of N entries. Shared memory has an offset for each thread and for each entry, and then a
// staged row of keys for each thread, of an odd length.
template <class A, class F, class To, int N, Read Reading, bool IsMedian>
FX_KERNEL rank_short(FX_FIXED Slices slices, FX_FIXED Source source, FX_FIXED OrderSpec how) {
  using K = Unsigned<A>;
  const bool exists = thread_number() < slices.lines.size;
  const Slice slice = slices.of<false>(0, exists ? thread_number() : 0);
  i64 *const of_lines = shared<i64>(), *const of_entries = of_lines + kShortBlock;
  of_lines[threadIdx.x] = slice.line[Operand::values];
  if (threadIdx.x < N)
    of_entries[threadIdx.x] = slices.entries.locate(threadIdx.x)[Operand::values];
  __syncthreads();

  Network<N, K> network;
  const auto read = [&](auto offset_of) {
    const auto locate = [&](int u) { return Offsets{offset_of(u)}; };
    read_keys<A, F, N>(network.keys, source, how.keying, locate, [](int) { return true; });
  };
  if constexpr (Reading == Read::directly) {
    read([&](int u) { return slice.line[Operand::values] + of_entries[u]; });
  } else {
    const auto item = [](int u) { return u * kShortBlock + threadIdx.x; };
    const i64 first = of_lines[0] + threadIdx.x * sizeof(typename F::T);
    if (Reading == Read::densely && blockIdx.x + 1 < gridDim.x) {
      read([&](int u) { return first + u * kShortBlock * i64(sizeof(typename F::T)); });
    } else {
      read([&](int u) { return of_lines[item(u) / N] + of_entries[item(u) % N]; });
    }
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
FX_KERNEL rank_up_to(FX_FIXED Slices slices, FX_FIXED Source source, FX_FIXED OrderSpec how) {
  const i64 range = Ranged ? thread_number() / slices.lines.size : 0;
  if (thread_number() >= slices.count * slices.lines.size) return;
  const Slice slice = slices.of<Ranged>(range, thread_number() - range * slices.lines.size);
  if (slice.length > N) return;
  Network<N, Unsigned<A>> network;
  const int inside =
      slices.read<A, F, N, Ranged>(network.keys, slice, 0, 1, slice.length, source, how.keying);
  network.template store<A, To>(how, slice.out, inside);
}

// The rank of one entry of each slice, which is `own` from its first.
template <class A, class F, class To>
FX_KERNEL rank_own(FX_FIXED Slices slices, FX_FIXED Offsets own, FX_FIXED Source source,
                   FX_FIXED OrderSpec how) {
  using K = Unsigned<A>;
  if (thread_number() >= slices.lines.size) return;
  const Slice slice = slices.of<false>(0, thread_number());
  const auto is_present = [&](K key) { return !how.keying.has_gaps || key != kGap<K>; };
  Offsets at = slice.line;
  at.add(own);
  K ranked, key;
  const bool is_inside = slice.length && read_keys<A, F, 1>(
                                             &ranked, source, how.keying, [&](int) { return at; },
                                             [](int) { return true; });
  if (!is_inside) ranked = 0;
  i64 inside = 0, present = 0, below = 0, equal = 0;
  FX_ROLLED for (i64 k = 0; k < slice.length; ++k) {
    if (!slices.read<A, F, 1, false>(&key, slice, k, 1, slice.length, source, how.keying)) continue;
    ++inside, present += is_present(key), below += key < ranked, equal += key == ranked;
  }
  how.store_rank<To>(slice.out, is_inside && is_present(ranked), below, equal, present, inside);
}

}  // namespace fx
