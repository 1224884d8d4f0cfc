// The loops of scans and of ranges, for single values and for lanes.
#pragma once
#include "../core/threads.h"
#include "../ops/decaying.h"
#include "../scan/microkernels.h"
#include "extremes.h"
#include "reduce_runs.h"
#include "type_sets.h"
#include "window_results.h"

namespace fx {
inline namespace FX_ISA {

template <class State, class = void> constexpr bool has_total = false;
template <class State> constexpr bool has_total<State, std::void_t<decltype(State::total)>> = true;

// With N lanes of A.
template <template <class> class Op, class A, int N> struct Scans {
  using V = Pack<A, N>;
  using State = Op<V>;
  using R = Real<V>;
  using Finished = decltype(Op<A>().finish({}));
  using Result = std::conditional_t<State::integral, i64, Finished>;
  static constexpr bool adds = has_total<Op<A>> && is_float<A> && !State::decays;
  static constexpr int kWords = sizeof(Op<A>) / 8;
  // Vectors of states that go side by side, to hide each other's latency while they fit registers.
  static constexpr int U =
      kWords > 3 || is_complex<A> ? 1 : least(kScanLanes / N, 4 / (kWords / 2 + 1));

  static FX_INLINE void finish(char* to, State state, const State* base, const FinishOptions& how) {
    if constexpr (adds) {
      if (base) {
        State sum = *base;
        sum.merge(state), state = sum;
      }
    }
    write_window<A, N>(to, state, how);
  }

  static void scan_tile(const ScanTile& tile) {
    const ScanTile in = tile;  // a local copy, which the stores cannot alias
    struct Words {
      Pack<u64, N> at[kWords];
    };
    const auto word = [&](int w, i64 lane) { return in.states + (w * in.lanes + lane) * 8; };
    const bool relative = adds && in.relative;
    for (i64 lane = 0; lane < in.lanes; lane += N * U) {
      State states[U], bases[U];
      R at[U];
      FX_UNROLL for (int u = 0; u < U; ++u) {
        Words words;
        FX_UNROLL for (int w = 0; w < kWords; ++w)
          words.at[w] = read<Pack<u64, N>>(word(w, lane + u * N));
        bases[u] = bit_cast<State>(words), states[u] = relative ? State::identity() : bases[u];
        at[u] = State::decays ? splat<R>(in.options.decay)
                              : R((iota<R>() + splat<R>(lane + u * N)) * splat<R>(in.lane_gap) +
                                  splat<R>(in.position));
      }
      const i64 step = in.reverse ? -in.lanes : in.lanes;
      for (i64 r = 0, i = lane + in.reverse * (in.rows - 1) * in.lanes; r < in.rows;
           ++r, i += step) {
        FX_UNROLL for (int u = 0; u < U; ++u) {
          take_in<A, N, A>(states[u], in.values.data + (i + u * N) * sizeof(A), at[u],
                           in.values.mask_gap);
          if constexpr (State::positional) at[u] += one<R>();
          if constexpr (State::centred)
            if ((in.position + r) % 32 == 31) states[u].recentre();
        }
        if (!in.results) continue;
        FX_UNROLL for (int u = 0; u < U; ++u)
          finish(in.results + (i + u * N) * sizeof(Result), states[u],
                 relative ? bases + u : nullptr, in.options.how);
      }
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const Words words = bit_cast<Words>(relative ? bases[u] : states[u]);
        FX_UNROLL for (int w = 0; w < kWords; ++w)
          write(word(w, lane + u * N), words.at[w]);
      }
    }
  }

  template <bool Single> static FX_INLINE bool scan_rows(const ScanEntries in) {
    State* const states = reinterpret_cast<State*>(in.states);
    const State* const bases = reinterpret_cast<const State*>(in.bases);
    const i64 width = Single ? 1 : in.width, step = in.reverse ? -1 : 1;
    const auto take = [&](State& state, const State* base, i64 i,
                          i64 k) __attribute__((always_inline)) {
      const char* const from = in.values.data + i * sizeof(A);
      const i64 gap = Single ? 0 : in.values.mask_gap;
      if constexpr (State::centred) {
        const A x = read<A>(from);
        if ((!State::skips_nan || is_number(x)) && !(gap && is_zero(read<A>(from + gap))))
          state.template update_in_series<true>(x);
      } else {
        take_in<A, 1, A>(state, from, State::decays ? R(in.options.decay) : R(in.position + k),
                         gap);
      }
      if (in.results) finish(in.results + i * sizeof(Result), state, base, in.options.how);
    };
    i64 row = in.reverse ? in.count - 1 : 0;
    if (Single && !in.slots) {  // the state can stay in registers
      State state = *states;
      for (i64 k = 0; k < in.count; ++k, row += step) take(state, bases, row, k);
      *states = state;
      return false;
    }
    bool skipped = false;
    i64 k = 0;
    // A sum costs less than the tests below, so they are made once for a cache line of entries.
    if constexpr (Single && adds) {
      const auto take_lines = [&](auto has_results) __attribute__((always_inline)) {
        for (; k + 8 <= in.count; k += 8) {
          prefetch<1>(in.values.data + k * sizeof(A) + kStreamAhead);
          prefetch<1>(in.slots + k * 8 + kStreamAhead);
          FX_UNROLL for (int u = 0; u < 8; ++u) {
            const u64 slot = pinned(read<i64>(in.slots + 8 * (k + u)));
            if (__builtin_expect(slot >= u64(in.extent), 0)) {
              skipped = true;
              continue;
            }
            State state = states[slot];
            take_in<A, 1, A>(state, in.values.data + (k + u) * sizeof(A), R(0), 0);
            states[slot] = state;
            if constexpr (has_results)
              finish(in.results + (k + u) * sizeof(Result), state, bases + slot, in.options.how);
          }
        }
        row = k;
      };
      if (!in.reverse && !in.prefetch) {
        if (!in.results) take_lines(std::false_type());
        else if (bases) take_lines(std::true_type());
      }
    }
    for (; k < in.count; ++k, row += step) {
      const i64 slot = Single || in.slots ? pinned(read<i64>(in.slots + 8 * row)) : 0;
      if (in.prefetch && k + kSlotsAhead < in.count)
        prefetch_line(reinterpret_cast<const char*>(
            reinterpret_cast<u64>(states) +
            read<u64>(in.slots + 8 * (row + kSlotsAhead * step)) * width * sizeof(State)));
      if constexpr (Single) {
        prefetch<1>(in.values.data + row * sizeof(A) + step * kStreamAhead);
        prefetch<1>(in.slots + row * 8 + step * kStreamAhead);
      }
      if (u64(slot) >= u64(in.extent)) {
        skipped = true;
        continue;
      }
      for (i64 j = 0, cell = slot * width; j < width; ++j, ++cell)
        take(states[cell], bases ? bases + cell : nullptr, row * width + j, k);
    }
    return skipped;
  }

  static bool scan_entries(const ScanEntries& in) {
    if constexpr (!State::centred && !is_complex<A>)
      if (in.width == 1 && !in.values.mask_gap) return scan_rows<true>(in);
    return scan_rows<false>(in);
  }

  static void clear(char* states, i64 n) {
    for (i64 i = 0; i < n; ++i) write(states + i * sizeof(State), State::identity());
  }

  static void merge(char* to, const char* earlier, const char* later, i64 n) {
    for (i64 at = 0; at < n * i64(sizeof(State)); at += sizeof(State)) {
      State state = read<State>(earlier + at);
      state.merge(read<State>(later + at));
      write(to + at, state);
    }
  }

  // The ranges that start before the first of them stops are each a suffix of that one, and a
  // prefix of what follows it. So each value is taken in at most twice, and none is ever taken out.
  template <int Lanes> static void reduce_ranges(const RangeTile& tile) {
    const bool is_long = tile.stops[tile.count - 1] - tile.first > kWorkPerCheck;
    if constexpr (relates_doubles<State>) {
      const i64 doubles = 2 * Lanes * (tile.stops[tile.count - 1] - tile.first);
      if (!is_long && tile.longest <= kUncentredValues &&
          !has_extreme_values(tile.values.data, doubles, State::X::kHuge))
        return Scans<Unchecked<Op>::template Form, A, N>::template reduce_ranges_as<Lanes, false>(
            tile);
    }
    (is_long ? reduce_ranges_as<Lanes, true> : reduce_ranges_as<Lanes, false>)(tile);
  }

  // A tile spans several ranges, however long they are. With `Long`, it looks for Ctrl-C.
  template <int Lanes, bool Long> static void reduce_ranges_as(const RangeTile& tile) {
    const RangeTile in = tile;
    State* const suffixes = reinterpret_cast<State*>(in.suffixes);
    for (int lane = 0; lane < Lanes; lane += N) {
      const auto take = [&](State& state, i64 place, i64 taken,
                            bool backwards) __attribute__((always_inline)) {
        if (Long) checkpoint_at(place);
        const char* const from = in.values.data + ((place - in.first) * Lanes + lane) * sizeof(A);
        if (State::positional && backwards) {  // an update takes the places in order
          State own = State::identity();
          take_in<A, N, A>(own, from, splat<R>(place), in.values.mask_gap);
          return state.merge(own);
        }
        take_in<A, N, A>(state, from, splat<R>(place), in.values.mask_gap);
        if constexpr (State::centred)
          if (taken % 32 == 0) state.recentre();
      };
      for (i64 k = 0, end = 0; k < in.count; k = end) {
        const i64 low = in.starts[k], middle = in.stops[k];
        for (++end; end < in.count && in.starts[end] < middle;) ++end;
        const i64 last = in.starts[end - 1] - low;
        State state = suffixes[0] = State::identity();
        for (i64 place = middle - 1; place >= low; --place) {
          take(state, place, middle - place, true);
          suffixes[least(place - low, last)] = state;
        }
        state = State::identity();
        for (i64 place = middle; k < end; ++k) {
          for (; place < in.stops[k]; ++place) take(state, place, place - middle + 1, false);
          if (Long) checkpoint_at(k);
          State range = suffixes[in.starts[k] - low];
          complete(range, state, in.stops[k] - in.starts[k]);
          write_window<A, N>(in.results + (k * Lanes + lane) * sizeof(Result), range, in.how);
          mark(in.lacking + k * Lanes + lane, range, in.stops[k] - in.starts[k], in.how.min_count);
        }
      }
    }
  }

  static FX_INLINE void mark(u8* lacking, const State& range, i64 length, double min_count) {
    FX_UNROLL for (int i = 0; i < N; ++i) {
      if constexpr (State::weighted) lacking[i] = is_weightless(range);
      else if constexpr (!State::skips_nan) lacking[i] = double(length) < min_count;
      else if constexpr (N == 1) lacking[i] = double(range.n) < min_count;
      else lacking[i] = double(range.n[i]) < min_count;
    }
  }
};

// Whether scans take an op. The others in the lists are for ranges alone, or for neither.
template <class State, class A>
constexpr bool can_scan =
    (!State::paired || State::relates || State::decays) &&
    (State::rolls || State::positional || State::exponential || State::decays) &&
    is_complex<A> >= is_complex<decltype(State().finish({}))>;

// Has `Derived::describe<Op, A>(item, name)` fill an item for each op with a 64-bit accumulator.
template <class Derived, class Item> struct ScannerList : TypeSets<ScannerList<Derived, Item>> {
  static constexpr int kCapacity = 128;
  Item items[kCapacity] = {};
  int count = 0;

  ScannerList() {
    ScannerList& builder = *this;
    FX_OPS_0(FX_ADD)
    FX_OPS_1(FX_ADD)
    FX_OPS_2(FX_ADD)
    FX_OPS_3(FX_ADD) FX_OPS_4(FX_ADD) FX_OPS_7(FX_ADD) FX_OPS_8(FX_ADD) FX_DECAYING_OPS(FX_ADD)
  }
  template <template <class> class Op, class A, class T> void add(const char* name) {
    if constexpr (same<A, T> && sizeof(Scalar<A>) == 8) {
      if (count == kCapacity) __builtin_trap();
      Derived::template describe<Op, A>(items[count++], name);
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
