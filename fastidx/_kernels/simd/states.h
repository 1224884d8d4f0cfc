// Loops over arrays of an op's states.
#pragma once
#include "../ops/pairs.h"
#include "exponentials.h"
#include "extremes.h"

namespace fx {
inline namespace FX_ISA {

// Flags the states that differ from `identity`. All ops whose states have this size share it.
template <class Word, int Words>
FX_NOINLINE void flag_changed(const char* __restrict states, i64 n, u8* __restrict flags,
                              const void* __restrict identity) {
  for (i64 i = 0; i < n; ++i) {
    Word bits = 0;
    FX_UNROLL for (int w = 0; w < Words; ++w) {
      bits |= read<Word>(states + (i * Words + w) * sizeof(Word)) ^
              read<Word>(static_cast<const char*>(identity) + w * sizeof(Word));
    }
    flags[i] = bits != 0;
  }
}

template <class State, class A> struct States {
  using Finished = decltype(std::declval<State>().finish({}));
  using Result = std::conditional_t<State::integral, i64, Finished>;

  static FX_INLINE State* cast(char* states) { return reinterpret_cast<State*>(states); }
  static FX_INLINE const State* cast(const char* states) {
    return reinterpret_cast<const State*>(states);
  }

  static void clear(char* states, i64 n) {
    for (i64 i = 0; i < n; ++i) cast(states)[i] = State::identity();
  }

  static void merge(char* __restrict states, const char* __restrict others, i64 n, i64 shift) {
    for (i64 i = 0; i < n; ++i) {
      std::conditional_t<State::rounds_once, const State&, State> other = cast(others)[i];
      if constexpr (State::positional) other.shift(Real<A>(shift));
      cast(states)[i].merge(other);
    }
  }

  static void include(char* __restrict states, const char* __restrict values, i64 n) {
    for (i64 i = 0; i < n; ++i) include_value(cast(states)[i], read<A>(values + i * sizeof(A)));
  }

  static FX_INLINE bool is_short(const State& state, const FinishOptions& how) {
    if constexpr (State::weighted) return is_weightless(state);
    else if constexpr (State::counts) return either(state.n == 0, state.n < how.min_count);
    else return is_empty(state);
  }

  static bool finish(const char* __restrict states, i64 n, const FinishOptions& options,
                     char* __restrict results, u8* __restrict empty) {
    const FinishOptions how = options;
    u64 any = 0, rooted = 0;
    if constexpr (State::centred) {  // the checks would keep this loop from being vectorised
      for (i64 i = 0; i < n; ++i) {
        write(results + i * sizeof(Result), cast(states)[i].finish_unchecked(how));
        any |= is_short(cast(states)[i], how), rooted |= cast(states)[i].rooted();
      }
    }
    for (i64 i = 0; (!State::centred || rooted) && i < n; ++i) {
      write(results + i * sizeof(Result), Result(cast(states)[i].finish(how)));
      any |= is_short(cast(states)[i], how);
    }
    for (i64 i = 0; any && i < n; ++i) empty[i] = is_short(cast(states)[i], how);
    return any;
  }

  static void get_positions(i64* __restrict to, const char* __restrict states, i64 n) {
    for (i64 i = 0; i < n; ++i) {
      if constexpr (State::positional) to[i] = i64(cast(states)[i].position);
      else to[i] = -i64(is_empty(cast(states)[i]));
    }
  }

  static void set_positions(char* __restrict states, const i64* __restrict positions, i64 n) {
    for (i64 i = 0; i < n; ++i) {
      if (positions[i] == -1) cast(states)[i] = State::identity();
      else if constexpr (State::positional) cast(states)[i].position = Real<A>(positions[i]);
    }
  }

  template <class T> static bool settled(const char* state) {
    if constexpr (State::settles) return cast(state)->settled();
    else if constexpr (same<T, Bool>)
      return !cast(state)->empty() && cast(state)->value == (State::seeks > 0);
    else
      return !cast(state)->empty() &&
             cast(state)->value == (State::seeks > 0 ? highest<T>() : lowest<T>());
  }

  template <class T>
  static FX_INLINE void finish_one(State state, const FinishOptions& how, char* result,
                                   bool include) {
    if (include) state.update(load<A, 1, T>(result), {}, Always{});
    write(result, convert<T>(state.finish(how)));
  }

  template <class T>
  static void finish_into(const char* __restrict states, i64 n, const FinishOptions& options,
                          char* __restrict results, bool include) {
    const FinishOptions how = options;
    for (i64 i = 0; i < n; ++i)
      finish_one<T>(cast(states)[i], how, results + i * sizeof(T), include);
  }

  template <class T>
  static void finish_picked(const char* __restrict states, const u32* picks, i64 n,
                            const FinishOptions& how, char* __restrict results, bool include) {
    const FinishOptions own = how;
    for (i64 i = 0; i < n; ++i) {
      char* const result = results + picks[i] * sizeof(T);
      prefetch<1>(result + kStreamAhead);
      finish_one<T>(cast(states)[picks[i]], own, result, include);
    }
  }

  template <class T>
  static void finish_changed(const char* __restrict states, i64 n, const FinishOptions& options,
                             char* __restrict results) {
    using Word = Unsigned<State>;
    typedef T Item __attribute__((aligned(1)));
    const FinishOptions how = options;
    for (i64 first = 0; first < n; first += 64) {
      prefetch<64 * sizeof(T)>(results + first * sizeof(T) + kStreamAhead);
      for (i64 i = first; i < least(n, first + 64); ++i) {
        Item& result = reinterpret_cast<Item*>(results)[i];
        State state = cast(states)[i];
        const bool differs = bit_cast<Word>(state) != bit_cast<Word>(State::identity());
        state.update(convert<A>(T(result)), {}, Always{});
        if (differs) result = convert<T>(state.finish(how));
      }
    }
  }

  static void changed(const char* __restrict states, i64 n, u8* __restrict flags) {
    using Word = Unsigned<Scalar<A>>;
    const State identity = State::identity();
    flag_changed<Word, sizeof(State) / sizeof(Word)>(states, n, flags, &identity);
  }

  // The last vector may overlap the others, so it is read before they are written.
  template <class T> static FX_INLINE void add_row(State* totals, const char* row, i64 width) {
    constexpr int N = least(kLanes<double>, 4);
    const auto sum = [=](i64 j) {
      return read<Pack<double, N>>(totals + j) + load<double, N, T>(row + j * sizeof(T));
    };
    const auto last = sum(width - N);
    for (i64 j = 0; j + N < width; j += N) write(totals + j, sum(j));
    write(totals + width - N, last);
  }

  // The scalar update of nanmin and nanmax branches on the values, and no compiler vectorises it.
  // This updates as much of a row as fills vectors, and returns how much that is.
  template <class T> static FX_INLINE i64 update_extremes(State* own, const char* row, i64 width) {
    constexpr int sign = extreme_sign<State, A>;
    i64 j = 0;
    if constexpr (sign != 0 && State::skips_nan && std::is_floating_point_v<A>) {
      constexpr int N = least(kLanes<A>, 4);
      using V = Pack<A, N>;
      for (; j + N <= width; j += N) {
        auto lanes = SkipNan<V, Extremum<V, sign>>::identity();
        FX_UNROLL for (int k = 0; k < N; ++k)
          lanes.best[k] = own[j + k].best, lanes.n[k] = own[j + k].n;
        lanes.update(load<A, N, T>(row + j * sizeof(T)), V{}, Always{});
        FX_UNROLL for (int k = 0; k < N; ++k)
          own[j + k].best = lanes.best[k], own[j + k].n = lanes.n[k];
      }
    }
    return j;
  }

  // These two update a whole state as one vector, with the bits of its own update. They rely on the
  // order of its fields.
  static_assert(Mean<double>{{{{}, 1}, 2}}.n == 2 && sizeof(Mean<double>) == 16);
  static_assert(Var<double>{{{}, 1, 2, 3}, 4}.second == 2 && Var<double>{{{}, 1, 2, 3}, 4}.n == 3 &&
                sizeof(Var<double>) == 32);
  static constexpr bool kCountsSum = std::is_base_of_v<Counted<double, Sum<double>>, State>;
  static FX_INLINE void count_and_add(State& state, double x) {
    using Pair = Pack<double, 2>;
    Pair own{x, 1};
    if constexpr (State::skips_nan) own = is_number(Pair{x, x}) ? own : Pair{-0.0, 0};
    write(&state, read<Pair>(&state) + own);
  }

  static FX_INLINE void add_deviation(Var<double>& state, double x) {
    using Four = Pack<double, 4>;
    if (__builtin_expect(state.is_due(), false)) return state.template update_in_series<false>(x);
    const Four d = splat<Four>(x) - splat<Four>(state.centre);
    write(&state, read<Four>(&state) +
                      shuffled<0, 1, 6, 7>(shuffled<0, 5, 2, 3>(d, d * d), Four{0, 0, 1, -0.0}));
  }

  static constexpr bool kOnlyAdds = std::is_base_of_v<Sum<double>, State> ||
                                    std::is_base_of_v<WeightedMean<Complex<double>>, State>;

  // Makes the updates from number `i` on. Width is 0 if it is not known at compile time, and
  // kVectors for add_row. Slot is void if the slots' type is not known then. Otherwise rows of
  // one value are taken four at a time, and the last few are left.
  static constexpr int kVectors = -1;
  template <class T, class Slot, int Width, bool Checked = false>
  static FX_INLINE i64 update_as(const Updates in, State* states, ExponentialsFor<State>& pending,
                                 i64 i = 0) {
    const i64 width = Width > 0 ? Width : in.width, row = width * sizeof(State);
    const auto slot_at = [&](i64 i) -> u64 {
      if constexpr (!same<Slot, void>) return read<Slot>(in.slots + i * sizeof(Slot));
      else return in.long_slots ? read<i64>(in.slots + i * 8) : read<i32>(in.slots + i * 4);
    };
    const i64 slot_size = same<Slot, i64> || (same<Slot, void> && in.long_slots) ? 8 : 4;
    const auto ask = [&](i64 i) {
      const char* state =
          reinterpret_cast<const char*>(reinterpret_cast<u64>(states) + slot_at(i) * row);
      prefetch_line(state);
      if (Width != 1 || 64 % sizeof(State)) prefetch_line(state + row - 1);
    };
    const auto apply = [&](i64 i) __attribute__((always_inline)) {
      const u64 slot = pinned(slot_at(i));
      if (__builtin_expect(slot >= u64(in.extent), false)) return false;
      Real<A> at{};
      if constexpr (State::positional) at = Real<A>(in.position + (in.places ? in.places[i] : i));
      if (!State::counts && !State::positional && in.marks) in.marks[slot] = 1;
      const char* const values = in.values + i * width * sizeof(T);
      if constexpr (Width == kVectors) add_row<T>(states + slot * width, values, width);
      i64 j = 0;
      if constexpr (Width == 0) j = update_extremes<T>(states + slot * width, values, width);
      for (; Width != kVectors && j < width; ++j) {
        State& state = states[slot * width + j];
        const A x = load<A, 1, T>(in.values + (i * width + j) * sizeof(T));
        if constexpr (State::seeks != 0 && !State::counts) {
          if (__builtin_expect(State::seeks < 0 ? x > state.value : x < state.value, true))
            continue;
        }
        if constexpr (State::exponential) pending.update(state, x);
        else if constexpr (kCountsSum) count_and_add(state, x);
        else if constexpr (!State::centred) state.update(x, at, Always{});
        else if (State::skips_nan && !is_number(x)) continue;
        else if constexpr (same<A, double> && !Checked && kVectorBytes > 16)
          add_deviation(state, x);
        else state.template update_in_series<Checked>(x);
      }
      return true;
    };
    constexpr int U = Width == 1 && !same<Slot, void> ? 4 : 1;
    // Updates of one slot each wait for the store before. So if a sample shows runs, U updates of
    // one slot are made in registers.
    constexpr i64 kSample = 32;
    i64 repeats = 0;
    for (i64 k = 0; U > 1 && kOnlyAdds && k < kSample && in.count >= 16 * kSample; ++k)
      repeats += slot_at(k) == slot_at(k + 1);
    const auto took_run = [&](i64 i) __attribute__((always_inline)) {
      const u64 slot = pinned(slot_at(i));
      u64 differs = slot >= u64(in.extent);
      FX_UNROLL for (int u = 1; u < U; ++u)
        differs |= slot ^ slot_at(i + u);
      if (differs) return false;
      State state = states[slot];
      FX_UNROLL for (int u = 0; u < U; ++u)
        state.update(load<A, 1, T>(in.values + (i + u) * sizeof(T)), {}, Always{});
      states[slot] = state;
      if (!State::counts && in.marks) in.marks[slot] = 1;
      return true;
    };
    for (; i + U <= in.count; i += U) {
      prefetch<1>(in.slots + i * slot_size + kStreamAhead);
      prefetch<1>(in.values + i * width * sizeof(T) + kStreamAhead);
      if (i + kSlotsAhead + U <= in.prefetched) {
        FX_UNROLL for (int u = 0; u < U; ++u)
          ask(i + kSlotsAhead + u);
      }
      if constexpr (U > 1 && kOnlyAdds) {
        if (__builtin_expect(repeats >= kSample / 8 * 7, false) && took_run(i)) continue;
      }
      FX_UNROLL for (int u = 0; u < U; ++u) {
        if (!apply(i + u)) return i + u;
      }
    }
    return i;
  }

  // Makes those of the updates that have a loop of their own, and returns how many.
  template <class T, class Slot>
  static FX_INLINE i64 update_common(const Updates& in, State* states,
                                     ExponentialsFor<State>& pending) {
    if (in.width == 1) return update_as<T, Slot, 1>(in, states, pending);
    if constexpr (State::adds && same<A, double> && std::is_floating_point_v<T>) {
      if (in.width == 2) return update_as<T, Slot, 2>(in, states, pending);
      if (in.width == 3) return update_as<T, Slot, 3>(in, states, pending);
      if constexpr (!State::counts) return update_as<T, Slot, kVectors>(in, states, pending);
      if (in.width == 4) return update_as<T, Slot, 4>(in, states, pending);
    }
    return 0;
  }

  template <class T> static i64 update(const Updates& in, char* states) {
    if constexpr (State::centred && has_wide_range<T>) return update_spreads<T>(in, states);
    else return update_unchecked<T>(in, states);
  }

  // A check of each update would cost a third more. So vectors look through the values first, in
  // pieces that the updates before have prefetched.
  template <class T> static FX_INLINE i64 update_spreads(const Updates& in, char* states) {
    const i64 row = in.width * sizeof(T), each = (kStreamAhead + row - 1) / row;
    Updates piece = in;
    for (i64 at = 0; at < in.count; at += each) {
      piece.slots = in.slots + at * (in.long_slots ? 8 : 4), piece.values = in.values + at * row;
      piece.count = least(each, in.count - at), piece.prefetched = in.prefetched - at;
      *in.extreme = *in.extreme || has_extreme_values(piece.values, piece.count * row / 8);
      const i64 done =
          *in.extreme ? update_checked<T>(piece, states) : update_unchecked<T>(piece, states);
      if (done < piece.count) return at + done;
    }
    return in.count;
  }

  template <class T> static FX_NOINLINE i64 update_checked(const Updates& in, char* states) {
    ExponentialsFor<State> pending;
    return update_as<T, void, 0, true>(in, cast(states), pending);
  }

  // Such an update hides the cost of its loop, and takes long to compile.
  static constexpr bool kHasLongUpdate =
      State::spreads || (State::rounds_once && (State::associative || is_complex<A>)) ||
      std::is_base_of_v<ComplexProd<Complex<double>>, State>;

  template <class T> static FX_INLINE i64 update_unchecked(const Updates& in, char* states) {
    ExponentialsFor<State> pending;
    i64 done = 0;
    if constexpr (kHasLongUpdate) {
      if (in.width == 1) return update_as<T, void, 1>(in, cast(states), pending);
    } else {
      done = in.long_slots ? update_common<T, i64>(in, cast(states), pending)
                           : update_common<T, i32>(in, cast(states), pending);
    }
    if (done < in.count) done = update_as<T, void, 0>(in, cast(states), pending, done);
    pending.flush();
    return done;
  }
};

}  // namespace FX_ISA
}  // namespace fx
