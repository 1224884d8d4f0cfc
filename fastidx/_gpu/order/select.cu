// Radix selection. Each pass over a slice counts one digit of the keys that agree with the wanted
// one so far, from the top. Q quantiles share the passes.
#include "slices.cuh"

namespace fx {

constexpr int kBinsPerThread = 8;
constexpr int kHeldKeys = 16;  // that a thread can keep in its registers from pass to pass

// What is known after a pass. A key has the digits so far, and a rank counts the keys with those.
template <int Q> struct Search {
  // The keys of each quantile's two neighbours. From the last `count` until the last `narrow`,
  // `highs` holds the complement of `above` instead, so that atomicMax finds the least.
  u64 keys[Q], highs[Q];
  i64 ranks[Q];
  u64 absent;
  i64 present;
};

// A block's selection, in shared memory. Every thread of the block calls each function.
template <class A, int Threads, int Q> struct Selection {
  using K = Unsigned<A>;
  static constexpr int kBins = kBinsPerThread * Threads, kBits = Threads == kWarp ? 8 : 11;
  static_assert(kBins == 1 << kBits, "a block is a warp, or of the usual size");
  alignas(16) u32 counts[Q][kBins];
  Search<Q> search;
  u64 room[kBlock / kWarp];

  struct Digit {
    int shift, end;  // the digit has the bits from `shift` up to `end`
    bool is_first;
    FX_INLINE Digit(const Keying& keying, int pass)
        : shift(int(most(keying.bits - (pass + 1) * kBits, 0))),
          end(int(keying.bits) - pass * kBits),
          is_first(pass == 0) {}
  };

  // `each_key(take)` calls `take` for this thread's keys, and returns how many were absent. The
  // first pass leaves gaps out, and has one row of counts. The last pass also finds `above`:
  // how far the least key beyond the counted span is from its end. That key may be a neighbour.
  template <class EachKey> FX_INLINE void count(Digit digit, EachKey each_key) {
    FX_ROLLED for (int q = 0; q < (digit.is_first ? 1 : Q); ++q) {
      FX_UNROLL for (int k = 0; k < kBinsPerThread / 4; ++k)
        reinterpret_cast<Word16*>(counts[q])[k * Threads + threadIdx.x] = {};
    }
    __syncthreads();
    if (digit.is_first) {
      const u32 absent = each_key([&](K key) {
        if (key != kGap<K>) atomicAdd(counts[0] + (key >> digit.shift), 1u);
      });
      if (absent) atomicAdd(&search.absent, u64(absent));
    } else {
      const K span = K(1) << digit.end;
      K floors[Q], above[Q];
      FX_UNROLL for (int q = 0; q < Q; ++q)
        floors[q] = K(search.keys[q]), above[q] = kGap<K>;
      each_key([&](K key) {
        FX_UNROLL for (int q = 0; q < Q; ++q) {
          const K rest = key - floors[q];
          if (rest < span) atomicAdd(counts[q] + (rest >> digit.shift), 1u);
          above[q] = K(rest - span) < above[q] ? K(rest - span) : above[q];
        }
      });
      FX_UNROLL for (int q = 0; q < Q && digit.shift == 0; ++q) {
        const u64 own = ~u64(above[q]);
        if (own > look_at(search.highs[q])) atomicMax(search.highs + q, own);
      }
    }
    __syncthreads();
  }

  // Finds each quantile's digit from the counts of a whole slice, which have the rows of `counts`.
  template <class Count>
  FX_INLINE void narrow(Digit digit, const Count* all, const OrderSpec& how, i64 first_q,
                        i64 length) {
    FX_ROLLED for (int q = 0; q < Q; ++q) {
      struct alignas(16) Row {
        Count at[kBinsPerThread];
      } own = reinterpret_cast<const Row*>(all + (digit.is_first ? 0 : q * kBins))[threadIdx.x];
      const K floor = digit.is_first ? 0 : K(search.keys[q]);
      const K above = floor + (K(1) << digit.end % (8 * sizeof(K))) + K(~search.highs[q]);
      i64 rank = search.ranks[q];
      Count sum = 0, total;
      FX_UNROLL for (const Count count : own.at)
        sum += count;
      const Count before = sum_before<Threads>(sum, total, reinterpret_cast<Count*>(room));
      if (digit.is_first) {
        const i64 present = how.keying.has_gaps ? i64(total) : length - i64(search.absent);
        rank = how.rank(present, least(first_q + q, how.quantiles - 1)).low;
        if (threadIdx.x == 0) search.present = present;
      }
      // The last thread also stands for whatever lies beyond the counts.
      const auto holds = [&](i64 wanted) {
        return wanted >= i64(before) && (wanted < i64(before + sum) || threadIdx.x == Threads - 1);
      };
      const auto key_at = [&](i64& wanted) {
        int bin = 0;
        wanted -= before;
        FX_UNROLL for (int k = 0; k < kBinsPerThread - 1; ++k) {
          if (bin == k && wanted >= i64(own.at[k])) wanted -= own.at[k], ++bin;
        }
        return K(floor + (K(threadIdx.x * kBinsPerThread + bin) << digit.shift));
      };
      if (i64 next = rank + 1; digit.shift == 0 && holds(next))
        search.highs[q] = next < i64(total) ? key_at(next) : above;
      if (holds(rank)) search.keys[q] = key_at(rank), search.ranks[q] = rank;
    }
    __syncthreads();
  }

  template <class To> FX_INLINE void store(const OrderSpec& how, i64 first_q, const Slice& slice) {
    const int q = threadIdx.x;
    if (q >= Q || first_q + q >= how.quantiles) return;
    how.store<A, To>(slice.out, first_q + q, search.present, slice.length - search.absent,
                     [&](Rank) { return Neighbours<K>{K(search.keys[q]), K(search.highs[q])}; });
  }
};

// A function `each_key` for the entries of a slice from `begin` up to `end`.
template <class A, class F, int Threads, bool Ranged>
FX_INLINE auto streamed(const Slices& slices, const Slice& slice, i64 begin, i64 end,
                        const Source& source, const Keying& keying) {
  return [&, begin, end](auto take) {
    constexpr int U = F::in_flight == 1 ? 1 : 8;
    u32 absent = 0;
    FX_ROLLED for (i64 first = begin + threadIdx.x; first < end; first += U * Threads) {
      Unsigned<A> keys[U];
      const int inside =
          slices.read<A, F, U, Ranged>(keys, slice, first, Threads, end, source, keying);
      if (F::sparse) absent += least((end - first + Threads - 1) / Threads, U) - inside;
      FX_UNROLL for (const auto key : keys)
        take(key);
    }
    return absent;
  };
}

// The ranges that a kernel takes: as many `items` as `count` holds, or all if it is null.
struct List {
  u64* count;
  i64* items;
};

// A block takes a slice. If that is `Held`, it fits in the threads' registers.
template <class A, class F, class To, int Threads, int Q, bool Held, bool Ranged>
FX_KERNEL select(FX_FIXED Slices slices, FX_FIXED List list, FX_FIXED Source source,
                 FX_FIXED OrderSpec how) {
  using Own = Selection<A, Threads, Q>;
  Own& own = *shared<Own>();
  const i64 lines = slices.lines.size, count = (list.count ? *list.count : slices.count) * lines;
  FX_ROLLED for (i64 k = blockIdx.x; k < count; k += gridDim.x) {
    const i64 item = Ranged ? k / lines : 0;
    const Slice slice = slices.of<Ranged>(list.count ? list.items[item] : item, k - item * lines);
    Unsigned<A> keys[kHeldKeys];
    u32 absent = 0;
    if constexpr (Held) {
      const int inside = slices.read<A, F, kHeldKeys, Ranged>(keys, slice, threadIdx.x, Threads,
                                                              slice.length, source, how.keying);
      if (F::sparse) absent = (slice.length - threadIdx.x + Threads - 1) / Threads - inside;
    }
    const auto held = [&](auto take) {
      FX_UNROLL for (const auto key : keys)
        take(key);
      return absent;
    };
    FX_ROLLED for (i64 q = 0; q < how.quantiles; q += Q) {
      __syncthreads();
      if (threadIdx.x < Q) own.search.highs[threadIdx.x] = 0;
      if (threadIdx.x == 0) own.search.absent = 0;
      FX_ROLLED for (int pass = 0; pass * Own::kBits < how.keying.bits; ++pass) {
        const typename Own::Digit digit(how.keying, pass);
        if constexpr (Held) own.count(digit, held);
        else
          own.count(digit, streamed<A, F, Threads, Ranged>(slices, slice, 0, slice.length, source,
                                                           how.keying));
        own.narrow(digit, own.counts[0], how, q, slice.length);
      }
      own.template store<To>(how, q, slice);
    }
  }
}

// Huge slices are cut into pieces of `length` entries. The list has three numbers for each piece:
// its range, how many huge ranges were listed before that one, and its own number within it.
struct Pieces {
  List list;
  u64* ranges;  // how many are huge
  i64 length;
};

// What the blocks of a huge slice share. It starts as 0, and `counts` is left so by each pass.
template <int Q> struct Shared {
  alignas(16) u64 counts[Q][kBinsPerThread * kBlock];
  Search<Q> search;
  u32 arrivals;
};

// One pass, with a block for each piece. The last block of a slice to end finds the digits.
template <class A, class F, class To, int Q, bool Ranged>
FX_KERNEL select_pass(FX_FIXED Slices slices, FX_FIXED Pieces pieces, void* of_slices, i64 first_q,
                      i64 pass, FX_FIXED Source source, FX_FIXED OrderSpec how) {
  using Own = Selection<A, kBlock, Q>;
  Own& own = *shared<Own>();
  const i64 lines = slices.lines.size, item = blockIdx.x / u32(lines),
            line = blockIdx.x - item * lines;
  if (Ranged && item >= i64(*pieces.list.count)) return;
  const i64* const listed = pieces.list.items + 3 * item;
  const Slice slice = slices.of<Ranged>(Ranged ? listed[0] : 0, line);
  Shared<Q>& all = static_cast<Shared<Q>*>(of_slices)[(Ranged ? listed[1] : 0) * lines + line];
  const i64 begin = (Ranged ? listed[2] : item) * pieces.length;
  const typename Own::Digit digit(how.keying, int(pass));
  const int t = threadIdx.x, bins = (digit.is_first ? 1 : Q) * Own::kBins;
  if (t < Q) own.search.keys[t] = all.search.keys[t], own.search.highs[t] = 0;
  if (t == 0) own.search.absent = 0;
  own.count(digit, streamed<A, F, kBlock, Ranged>(slices, slice, begin,
                                                  least(begin + pieces.length, slice.length),
                                                  source, how.keying));

  u64* const counts = all.counts[0];
  for (int k = t; k < bins; k += kBlock) {
    if (const u32 count = own.counts[k / Own::kBins][k % Own::kBins])
      atomicAdd(counts + k, u64(count));
  }
  if (t < Q && own.search.highs[t]) atomicMax(all.search.highs + t, own.search.highs[t]);
  if (t == 0 && own.search.absent) atomicAdd(&all.search.absent, own.search.absent);
  __syncthreads();
  const u32 blocks = u32((slice.length + pieces.length - 1) / pieces.length);
  if (!arrives_last(&all.arrivals, blocks, own.counts[0][0])) return;
  if (t == 0) own.search = all.search;
  __syncthreads();
  own.narrow(digit, counts, how, first_q, slice.length);
  for (int k = t; k < bins; k += kBlock) counts[k] = 0;
  if (t == 0) all.search = digit.shift ? own.search : Search<Q>{}, publish(all.arrivals, 0u);
  if (digit.shift == 0) own.template store<To>(how, first_q, slice);
}

// Lists the ranges that are longer than `thread`: for a warp, for a block, or in pieces.
struct Longest {
  i64 thread, warp, block;
};

template <class T>
FX_KERNEL list_ranges(FX_FIXED Ranges ranges, i64 count, FX_FIXED Longest longest,
                      FX_FIXED List of_warps, FX_FIXED List of_blocks, FX_FIXED Pieces pieces) {
  for (T range = thread_number(); range < count; range += thread_count()) {
    const i64 length = ranges.stop(range) - ranges.start(range);
    if (length <= longest.thread) continue;
    if (length <= longest.warp) {
      of_warps.items[atomicAdd(of_warps.count, u64(1))] = range;
    } else if (length <= longest.block) {
      of_blocks.items[atomicAdd(of_blocks.count, u64(1))] = range;
    } else {
      const i64 n = (length + pieces.length - 1) / pieces.length,
                number = atomicAdd(pieces.ranges, u64(1));
      i64* listed = pieces.list.items + 3 * atomicAdd(pieces.list.count, u64(n));
      for (i64 k = 0; k < n; ++k, listed += 3) listed[0] = range, listed[1] = number, listed[2] = k;
    }
  }
}

}  // namespace fx
