// Order statistics: keys, sorting networks, sorted windows and interpolation.
#include <limits>

#include "../ops/quantiles.h"
#include "histograms.h"
#include "selection.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <int N> struct FixedNetwork {
  Comparator at[N * N] = {};
  int count = 0;
  constexpr FixedNetwork() {
    merge_exchange(N, [&](int low, int high) { at[count++] = {u16(low), u16(high)}; });
  }
};
template <int N> constexpr FixedNetwork<N> kNetwork{};

template <class K> struct Loops {
  using V = Vector<K>;
  static constexpr int kRowVectors = kKeyRow / kVectorBytes;
  static constexpr K kHighest =
      is_float<K> ? std::numeric_limits<K>::infinity() : std::numeric_limits<K>::max();

  static FX_INLINE V smaller(V a, V b) { return a < b ? a : b; }
  static FX_INLINE V larger(V a, V b) { return a > b ? a : b; }
  static FX_INLINE void order(V& low, V& high) {
    const V least = smaller(low, high);
    high = larger(low, high), low = least;
  }

  // Writes change(x) for each of n items, as vectors and then one by one.
  template <class Change>
  static FX_INLINE void map(char* to, const char* from, i64 n, Change change) {
    const i64 bytes = n * sizeof(K);
    i64 at = 0;
    for (; at + kVectorBytes <= bytes; at += kVectorBytes) {
      prefetch<1>(from + at + kStreamAhead), prefetch<1>(to + at + kStreamAhead);
      write(to + at, change(read<V>(from + at)));
    }
    for (; at < bytes; at += sizeof(K)) write(to + at, change(splat<V>(read<K>(from + at)))[0]);
  }

  // The key of a float is its magnitude with its sign, so both zeros have the same.
  static bool encode(char* keys, const char* values, i64 n, const Coding& coding) {
    Bits<V> missing{};
    const auto note = [&](auto mask) { missing |= Bits<V>(mask); };
    if constexpr (is_float<K>) {
      map(keys, values, n, [&](V x) { return note(x != x), x + 0.0; });
    } else if (const K infinity = K(coding.infinity), bias = K(coding.bias); infinity) {
      map(keys, values, n, [&](V x) {
        const V size = x & kHighest, nan = V(size > infinity), sign = V(x < 0);
        return note(nan), (((size ^ sign) - sign) & ~nan) | (nan & kHighest);
      });
    } else {
      map(keys, values, n, [&](V x) { return x += bias, note(x == kHighest), x; });
    }
    return coding.has_missing && or_lanes(missing);
  }

  static void decode(char* values, const char* keys, i64 n, const Coding& coding) {
    if constexpr (is_float<K>) {
      __builtin_memmove(values, keys, n * sizeof(K));
    } else if (const K bias = K(coding.bias); coding.infinity) {
      map(values, keys, n, [](V x) { return x < 0 ? V(-x | K(~kHighest)) : x; });
    } else {
      map(values, keys, n, [=](V x) { return x - bias; });
    }
  }

  static void hide(char* __restrict keys, u8* __restrict flags, i64 n, Flag missing,
                   const Coding& coding) {
    const u8 mark = coding.has_missing ? missing : kPresent;
    for (i64 i = 0; i < n; ++i) {
      const K x = read<K>(keys + i * sizeof(K));
      const u8 own = flags[i], found = (is_float<K> ? x != x : x == kHighest) ? mark : u8(0);
      const u8 flag = own ? own : found;
      flags[i] = flag;
      write(keys + i * sizeof(K), flag ? kHighest : x);
    }
  }

  static void sort_rows(char* rows, i64 row_bytes, const Comparator* list, i64 count) {
    const auto compare = [](char* first, char* second) {
      FX_UNROLL for (int at = 0; at < kKeyRow; at += kVectorBytes) {
        V low = read<V>(first + at), high = read<V>(second + at);
        order(low, high);
        write(first + at, low), write(second + at, high);
      }
    };
    for (i64 k = 0; row_bytes == kKeyRow && k < count; ++k)
      compare(rows + list[k].low * kKeyRow, rows + list[k].high * kKeyRow);
    for (i64 k = 0; row_bytes != kKeyRow && k < count; ++k) {
      char *const low = rows + list[k].low * row_bytes, *const high =
                                                            rows + list[k].high * row_bytes;
      for (i64 at = 0; at < row_bytes; at += kKeyRow) compare(low + at, high + at);
    }
  }

  static FX_INLINE void ask_for(const char* memory, i64 at) {
    if (memory) __builtin_prefetch(memory + at, 0, 2);
  }

  // The compiler drops all of the network that does not lead to the middle.
  template <int N, int... I>
  static FX_INLINE void median_of(char* to, const char* const* taps, i64 bytes, Upcoming upcoming,
                                  std::integer_sequence<int, I...>) {
    const char* own[N];
    __builtin_memcpy(own, taps, sizeof own);
    for (i64 at = 0; at < bytes; at += kVectorBytes) {
      V x[N];
      ask_for(upcoming.values, at), ask_for(upcoming.results, at);
      _Pragma("GCC unroll 25") for (int j = 0; j < N; ++j) x[j] = read<V>(own[j] + at);
      (order(x[kNetwork<N>.at[I].low], x[kNetwork<N>.at[I].high]), ...);
      write(to + at, x[N / 2]);
    }
  }

  // The bytes from each column to the next if the taps are a square of this side, or else 0.
  static i64 gap_in_square(const char* const* taps, int side) {
    const i64 gap = taps[1] - taps[0];
    for (int j = 0; j < side * side; ++j) {
      if (gap <= 0 || gap > kMostGap || taps[j] != taps[j / side * side] + j % side * gap) return 0;
    }
    return gap;
  }
  static constexpr i64 kMostGap = 256;

  // Calls visit(offset) on vectors that cover so many bytes, the last overlapping those before it.
  template <class Visit> static FX_INLINE void cover(i64 bytes, Visit visit) {
    for (i64 at = 0; at < bytes; at += kVectorBytes) visit(least(at, bytes - kVectorBytes));
  }

  // Batcher's merge of two sorted lists, whose items lie `Step` apart.
  template <int M, int N, int Step = 1> static FX_INLINE void merge(V* to, const V* a, const V* b) {
    if constexpr (M == 0 || N == 0 || M + N == 2) {
      FX_UNROLL for (int i = 0; i < M + N; ++i)
        to[i] = i < M ? a[i * Step] : b[(i - M) * Step];
      if constexpr (M == 1 && N == 1) order(to[0], to[1]);
    } else {
      constexpr int odds = M / 2 + N / 2, evens = M + N - odds;
      V even[evens], odd[odds];
      merge<(M + 1) / 2, (N + 1) / 2, 2 * Step>(even, a, b);
      merge<M / 2, N / 2, 2 * Step>(odd, a + Step, b + Step);
      to[0] = even[0], to[M + N - 1] = even[evens - 1];
      FX_UNROLL for (int i = 0; i < odds; ++i) {
        to[2 * i + 1] = odd[i];
        if (i + 1 < evens) order(to[2 * i + 1], to[2 * i + 2] = even[i + 1]);
      }
    }
  }

  // Each column of a 5 x 5 window is sorted once, and merged once with the next. A window is two
  // such pairs and a column, and only the middle six of the pairs' twenty can be its median.
  template <int... I>
  static void median_of_5_by_5(char* to, const char* const* taps, i64 gap, i64 bytes,
                               Upcoming upcoming, std::integer_sequence<int, I...>) {
    constexpr i64 kPiece = 512;
    alignas(64) char columns[5][kPiece + 4 * kMostGap], pairs[10][kPiece + 2 * kMostGap];
    const char* const rows[] = {taps[0], taps[5], taps[10], taps[15], taps[20]};
    for (i64 first = 0; first < bytes; first += kPiece) {
      const i64 n = least(kPiece, (bytes - first + kVectorBytes - 1) / kVectorBytes * kVectorBytes);
      cover(n + 4 * gap, [&](i64 at) __attribute__((always_inline)) {
        V x[5];
        ask_for(upcoming.values, first + at);
        FX_UNROLL for (int r = 0; r < 5; ++r)
          x[r] = read<V>(rows[r] + first + at);
        (order(x[kNetwork<5>.at[I].low], x[kNetwork<5>.at[I].high]), ...);
        FX_UNROLL for (int r = 0; r < 5; ++r)
          write(columns[r] + at, x[r]);
      });
      cover(n + 2 * gap, [&](i64 at) __attribute__((always_inline)) {
        V left[5], right[5], both[10];
        FX_UNROLL for (int r = 0; r < 5; ++r)
          left[r] = read<V>(columns[r] + at), right[r] = read<V>(columns[r] + at + gap);
        merge<5, 5>(both, left, right);
        FX_UNROLL for (int r = 0; r < 10; ++r)
          write(pairs[r] + at, both[r]);
      });
      for (i64 at = 0; at < n; at += kVectorBytes) {
        V left[10], right[10], all[20];
        ask_for(upcoming.results, first + at);
        FX_UNROLL for (int r = 0; r < 10; ++r)
          left[r] = read<V>(pairs[r] + at), right[r] = read<V>(pairs[r] + at + 2 * gap);
        merge<10, 10>(all, left, right);
        V middle = all[12];
        FX_UNROLL for (int r = 0; r < 5; ++r)
          middle = smaller(middle, larger(all[11 - r], read<V>(columns[r] + at + 4 * gap)));
        write(to + first + at, middle);
      }
    }
  }

  // Each column of a 3 x 3 window is sorted once, for the three windows that have it. The median is
  // then that of the highest low, the middle middle and the lowest high.
  static void median_of_3_by_3(char* to, const char* const* taps, i64 gap, i64 bytes,
                               Upcoming upcoming) {
    constexpr i64 kPiece = 2048;
    const auto middle = [](V a, V b, V c) {
      return larger(smaller(a, b), smaller(larger(a, b), c));
    };
    const char* const rows[] = {taps[0], taps[3], taps[6]};
    alignas(64) char sorted[3][kPiece + 2 * kMostGap];
    for (i64 first = 0; first < bytes; first += kPiece) {
      const i64 n = least(kPiece, (bytes - first + kVectorBytes - 1) / kVectorBytes * kVectorBytes);
      cover(n + 2 * gap, [&](i64 at) __attribute__((always_inline)) {
        V a = read<V>(rows[0] + first + at), b = read<V>(rows[1] + first + at),
          c = read<V>(rows[2] + first + at);
        ask_for(upcoming.values, first + at);
        order(a, b), order(b, c), order(a, b);
        write(sorted[0] + at, a), write(sorted[1] + at, b), write(sorted[2] + at, c);
      });
      for (i64 at = 0; at < n; at += kVectorBytes) {
        ask_for(upcoming.results, first + at);
        const auto x = [&](int rank, int column) {
          return read<V>(sorted[rank] + at + column * gap);
        };
        write(to + first + at,
              middle(larger(larger(x(0, 0), x(0, 1)), x(0, 2)), middle(x(1, 0), x(1, 1), x(1, 2)),
                     smaller(smaller(x(2, 0), x(2, 1)), x(2, 2))));
      }
    }
  }

  template <int... N>
  static bool median(char* to, const char* const* taps, i64 n, i64 bytes, Upcoming upcoming) {
    if (const i64 gap = n == 9 ? gap_in_square(taps, 3) : 0)
      return median_of_3_by_3(to, taps, gap, bytes, upcoming), true;
    if (const i64 gap = n == 25 ? gap_in_square(taps, 5) : 0; gap && bytes >= 8 * gap) {
      constexpr auto comparators = std::make_integer_sequence<int, kNetwork<5>.count>();
      return median_of_5_by_5(to, taps, gap, bytes, upcoming, comparators), true;
    }
    return ((n == N && (median_of<N>(to, taps, bytes, upcoming,
                                     std::make_integer_sequence<int, kNetwork<N>.count>()),
                        true)) ||
            ...);
  }

  // One pass closes the gap of the value that leaves, and opens one for the value that enters.
  static void slide(const SortedWindows& windows) {
    const SortedWindows in = windows;
    for (i64 offset = 0; offset < in.steps * kKeyRow; offset += kKeyRow) {
      V leaving[kRowVectors], entering[kRowVectors], own[kRowVectors], before[kRowVectors];
      FX_UNROLL for (int u = 0; u < kRowVectors; ++u) {
        const i64 at = u * kVectorBytes;
        leaving[u] = in.leaving ? read<V>(in.leaving + offset + at) : splat<V>(kHighest);
        entering[u] = read<V>(in.entering + offset + at);
        own[u] = read<V>(in.sorted + at), before[u] = lowest<V>();
      }
      const i64 rows = in.leaving ? in.size : least(in.size, offset / kKeyRow + 1);
      for (char* row = in.sorted; row < in.sorted + rows * kKeyRow; row += kKeyRow) {
        FX_UNROLL for (int u = 0; u < kRowVectors; ++u) {
          const V next = read<V>(row + kKeyRow + u * kVectorBytes);
          const V kept = own[u] < leaving[u] ? own[u] : next;
          write(row + u * kVectorBytes, larger(before[u], smaller(kept, entering[u])));
          own[u] = next, before[u] = kept;
        }
      }
      for (i64 k = 0; k < in.outputs; ++k)
        __builtin_memcpy(in.to[k] + offset, in.sorted + in.ranks[k] * kKeyRow, kKeyRow);
    }
  }

  template <bool Above> static FX_INLINE i64 list_as(u32* to, const char* keys, i64 n, K limit) {
    constexpr int N = kLanes<K>;
    const auto is_beyond = [=](auto x) { return Above ? x > limit : x < limit; };
    const auto list = [&](i64 count, i64 begin, i64 end) {
      for (i64 i = begin; i < end; ++i)
        to[count] = u32(i), count += is_beyond(read<K>(keys + i * sizeof(K)));
      return count;
    };
    i64 count = 0, i = 0;
    for (; i + N <= n; i += N) {
      for (u32 lanes = lane_bits(is_beyond(read<V>(keys + i * sizeof(K)))); lanes;
           lanes &= lanes - 1)
        to[count++] = u32(i + __builtin_ctz(lanes));
    }
    return list(count, i, n);
  }
  static i64 list_beyond(u32* to, const char* keys, i64 n, u64 limit, bool above) {
    const K own = read<K>(&limit);
    return above ? list_as<true>(to, keys, n, own) : list_as<false>(to, keys, n, own);
  }

  // It goes up to kCountedBytes beyond the last lane.
  static void count_below(u32* below, u32* up_to, const char* own, const char* const* taps, i64 n,
                          i64 lanes) {
    constexpr int N = kLanes<K>, U = 4;
    using Counts = decltype(V{} < V{});
    for (i64 lane = 0; lane < lanes; lane += U * N) {
      const i64 at = lane * sizeof(K);
      V x[U];
      Counts less[U] = {}, not_more[U] = {};
      FX_UNROLL for (int u = 0; u < U; ++u)
        x[u] = read<V>(own + at + u * kVectorBytes);
      for (i64 j = 0; j < n; ++j) {
        FX_UNROLL for (int u = 0; u < U; ++u) {
          const V other = read<V>(taps[j] + at + u * kVectorBytes);
          less[u] = other < x[u] ? less[u] + 1 : less[u];
          not_more[u] = other <= x[u] ? not_more[u] + 1 : not_more[u];
        }
      }
      FX_UNROLL for (int u = 0; u < U; ++u) {
        write(below + lane + u * N, __builtin_convertvector(less[u], Pack<u32, N>));
        write(up_to + lane + u * N, __builtin_convertvector(not_more[u], Pack<u32, N>));
      }
    }
  }

  static constexpr KeyLoops table() {
    constexpr u64 top = 1ull << (8 * sizeof(K) - 1), infinity = 0x7ffull << 52;
    KeyLoops loops{};
    loops.size = sizeof(K);
    loops.highest = is_float<K> ? infinity : top - 1,
    loops.lowest = is_float<K> ? top | infinity : top;
    loops.encode = encode, loops.decode = decode, loops.hide = hide;
    loops.sort_rows = sort_rows, loops.median = median<3, 5, 7, 9, 25>, loops.slide = slide;
    if constexpr (sizeof(K) >= 4) {
      loops.select = Selection<K>::select, loops.sort = Selection<K>::sort;
      loops.list_beyond = list_beyond, loops.count_below = count_below;
      loops.split = Selection<K>::split, loops.bracket = Selection<K>::bracket;
    }
    return loops;
  }
};

void interpolate_all(char* to, const char* low, const char* high, const double* shares, i64 n,
                     bool rounds) {
  const auto at = [=](auto lanes, i64 i) {
    using V = decltype(lanes);
    const V x = interpolate(read<V>(low + 8 * i), read<V>(high + 8 * i), read<V>(shares + i));
    write(to + 8 * i, rounds ? displaced(Bits<V>{}, x) : bit_cast<Bits<V>>(x));
  };
  i64 i = 0;
  for (; i + kLanes<double> <= n; i += kLanes<double>) at(Vector<double>{}, i);
  for (; i < n; ++i) at(0.0, i);
}

}  // namespace

const OrderMicrokernels order_microkernels = {
    Histograms<u8, u16>::table(),
    Histograms<u16, u32>::table(),
    {Loops<i8>::table(), Loops<i16>::table(), Loops<i32>::table(), Loops<i64>::table()},
    Loops<double>::table(),
    interpolate_all};

}  // namespace FX_ISA
}  // namespace fx
