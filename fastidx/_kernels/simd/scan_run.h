// The scans whose vectors run along a line.
#pragma once
#include "scan.h"

namespace fx {
inline namespace FX_ISA {

// Lane i gets lane From::of(i, the number of lanes).
template <class From, class V, int... I>
FX_INLINE V permuted(V x, std::integer_sequence<int, I...>) {
  return shuffled<From::of(I, sizeof...(I))...>(x, x);
}
template <class From, class V> FX_INLINE V permuted(V x) {
  return permuted<From>(x, std::make_integer_sequence<int, Lanes<V>::count>());
}
// The lane that is `By` earlier, or the nearest to that.
template <int By> struct Earlier {
  static constexpr int of(int i, int n) { return i - By < 0 ? 0 : least(i - By, n - 1); }
};
// The last of the first `Half` lanes, in each group of twice as many.
template <int Half> struct EndOfHalf {
  static constexpr int of(int i, int) { return i / (2 * Half) * 2 * Half + Half - 1; }
};
struct Mirrored {
  static constexpr int of(int i, int n) { return n - 1 - i; }
};
template <int By, class V> FX_INLINE V shifted(V x) { return permuted<Earlier<By>>(x); }

template <class State, class A>
constexpr bool merges_cheaply = !is_complex<A> && sizeof(State) <= 16 && !State::positional &&
                                !State::decays && (State::associative || has_total<State>);

// Within a group of places, the upper half of each 2, 4 and 8 takes in the last state of the lower.
// That order is the same for any width of vectors, and a sum of positive values never falls in it.
template <template <class> class Op, class A> struct RunScan {
  static constexpr int N = kLanes<A>, U = kScanGroup / N, kWords = sizeof(Op<A>) / 8;
  using V = Vector<A>;
  using State = Op<V>;
  using Result = typename Scans<Op, A, N>::Result;
  struct Words {
    Vector<u64> at[kWords];
  };

  static FX_INLINE State merged(State earlier, const State& later) {
    return earlier.merge(later), earlier;
  }
  template <class From> static FX_INLINE State moved(const State& state) {
    Words words = bit_cast<Words>(state);
    FX_UNROLL for (int w = 0; w < kWords; ++w)
      words.at[w] = permuted<From>(words.at[w]);
    return bit_cast<State>(words);
  }
  static FX_INLINE State last_of(const State& state) { return moved<Earlier<-N>>(state); }
  static FX_INLINE State in_every_lane(const char* state) {
    Words words;
    FX_UNROLL for (int w = 0; w < kWords; ++w)
      words.at[w] = splat<Vector<u64>>(read<u64>(state + 8 * w));
    return bit_cast<State>(words);
  }

  template <int Half = 1> static FX_INLINE State prefixes(const State& state) {
    if constexpr (Half == N) {
      return state;
    } else {
      const Words both = bit_cast<Words>(merged(moved<EndOfHalf<Half>>(state), state));
      Words own = bit_cast<Words>(state);
      FX_UNROLL for (int w = 0; w < kWords; ++w)
        own.at[w] = (iota<Vector<u64>>() & Half) != 0 ? both.at[w] : own.at[w];
      return prefixes<2 * Half>(bit_cast<State>(own));
    }
  }

  // Takes in the first `count` places of a group, and writes all of its results.
  static FX_INLINE void scan_group(const ScanRun& in, char* to, const char* from, i64 count,
                                   State& before, const State& base) {
    State own[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      V x = read<V>(from + (in.reverse ? U - 1 - u : u) * sizeof(V));
      if (in.reverse) x = permuted<Mirrored>(x);
      own[u] = State::identity();
      if (count == kScanGroup) own[u].update(x, V{}, Always{});
      else own[u].update(x, V{}, iota<V>() + A(u * N) < A(count));
      own[u] = prefixes(own[u]);
    }
    FX_UNROLL for (int half = 1; half < U; half *= 2) {
      FX_UNROLL for (int u = 0; u < U; ++u) {
        if (u & half) own[u] = merged(last_of(own[(u & -half) - 1]), own[u]);
      }
    }
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (!in.results) break;
      State state = merged(base, merged(before, own[u]));
      if (in.reverse) state = moved<Mirrored>(state);
      write_window<A, N>(to + (in.reverse ? U - 1 - u : u) * N * sizeof(Result), state, in.how);
    }
    before.merge(last_of(own[U - 1]));
  }

  // Takes in the whole groups lane by lane, for an op that no order changes. Returns their places.
  static FX_INLINE i64 take_unordered(const ScanRun& in, State& before) {
    const i64 count = in.count - in.count % kScanGroup;
    const char* const values = in.values + 8 * (in.reverse ? in.count - count : 0);
    State own[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      own[u] = State::identity();
    for (i64 i = 0; i < count; i += kScanGroup) {
      prefetch<1>(values + 8 * i + kStreamAhead);
      FX_UNROLL for (int u = 0; u < U; ++u)
        own[u].update(read<V>(values + 8 * (i + u * N)), V{}, Always{});
    }
    FX_UNROLL for (int u = 0; u < U; ++u)
      before.merge(last_of(prefixes(own[u])));
    return count;
  }

  static void scan(const ScanRun& run) {
    const ScanRun in = run;  // a local copy, which the stores cannot alias
    const State base = in_every_lane(in.base);
    State before = in_every_lane(in.state);
    const i64 rest = in.count % kScanGroup, ahead = in.reverse ? -kStreamAhead : kStreamAhead;
    i64 first = 0;
    if constexpr (!is_float<A> && (State::adds || extreme_sign<Op<A>, A> != 0))
      first = in.results ? 0 : take_unordered(in, before);
    for (i64 k = first; k + kScanGroup <= in.count; k += kScanGroup) {
      const i64 i = in.reverse ? in.count - kScanGroup - k : k;
      prefetch<1>(in.values + 8 * i + ahead);
      scan_group(in, in.results ? in.results + i * sizeof(Result) : nullptr, in.values + 8 * i,
                 kScanGroup, before, base);
    }
    if (rest) {
      const i64 i = in.reverse ? 0 : in.count - rest, skipped = in.reverse ? kScanGroup - rest : 0;
      A values[kScanGroup] = {};
      Result results[kScanGroup];
      __builtin_memcpy(values + skipped, in.values + 8 * i, 8 * rest);
      scan_group(in, reinterpret_cast<char*>(results), reinterpret_cast<char*>(values), rest,
                 before, base);
      if (in.results)
        __builtin_memcpy(in.results + i * sizeof(Result), results + skipped, rest * sizeof(Result));
    }
    const Words words = bit_cast<Words>(before);
    FX_UNROLL for (int w = 0; w < kWords; ++w)
      write<u64>(in.state + 8 * w, words.at[w][0]);
  }
};

// `Step` is 1, or -1 to go backwards.
template <class A, int Step> A fill_gaps_by(char* to, const char* from, i64 n, A before) {
  using V = Vector<A>;
  constexpr int N = kLanes<A>;
  V last = splat<V>(before);
  i64 k = 0;
  for (; k + N <= n; k += N) {
    const i64 at = 8 * (Step > 0 ? k : n - N - k);
    prefetch<1>(from + at + Step * kStreamAhead);
    V x = read<V>(from + at);
    x = where(is_number(x), x, shifted<Step>(x));
    if constexpr (N > 2) x = where(is_number(x), x, shifted<2 * Step>(x));
    if constexpr (N > 4) x = where(is_number(x), x, shifted<4 * Step>(x));
    x = where(is_number(x), x, last);
    write(to + at, x), last = shifted<-N * Step>(x);
  }
  for (before = last[0]; k < n; ++k) {
    const i64 at = 8 * (Step > 0 ? k : n - 1 - k);
    const A x = read<A>(from + at);
    write(to + at, before = is_number(x) ? x : before);
  }
  return before;
}

template <class A> u64 fill_gaps(char* to, const char* from, i64 n, bool reverse, u64 last) {
  return bit_cast<u64>(
      (reverse ? fill_gaps_by<A, -1> : fill_gaps_by<A, 1>)(to, from, n, bit_cast<A>(last)));
}

}  // namespace FX_ISA
}  // namespace fx
