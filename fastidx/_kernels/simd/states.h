// Loops over arrays of an op's states.
#pragma once
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

template <class State> FX_INLINE bool is_empty(const State& state) {
  if constexpr (State::counts) return state.n == 0;
  else if constexpr (State::positional) return state.empty();
  else return false;
}

template <class State, class A> struct States {
  using Finished = decltype(std::declval<State>().finish({}));
  using Result = std::conditional_t<State::integral, i64, Finished>;

  static FX_INLINE State* cast(char* states) { return reinterpret_cast<State*>(states); }
  static FX_INLINE const State* cast(const char* states) { return reinterpret_cast<const State*>(states); }

  static void clear(char* states, i64 n) {
    for (i64 i = 0; i < n; ++i) cast(states)[i] = State::identity();
  }

  static void merge(char* __restrict states, const char* __restrict others, i64 n, i64 shift) {
    for (i64 i = 0; i < n; ++i) {
      State other = cast(others)[i];
      if constexpr (State::positional) other.shift(Real<A>(shift));
      cast(states)[i].merge(other);
    }
  }

  static void include(char* __restrict states, const char* __restrict values, i64 n) {
    for (i64 i = 0; i < n; ++i) cast(states)[i].update(read<A>(values + i * sizeof(A)), {}, Always{});
  }

  static bool finish(const char* __restrict states, i64 n, const Finish& options, char* __restrict results,
                     u8* __restrict empty) {
    const Finish how = options;
    u64 any = 0;
    for (i64 i = 0; i < n; ++i) {
      write(results + i * sizeof(Result), Result(cast(states)[i].finish(how)));
      any |= is_empty(cast(states)[i]);
    }
    for (i64 i = 0; any && i < n; ++i) empty[i] = is_empty(cast(states)[i]);
    return any;
  }

  static bool settled(const char* state) { return cast(state)->settled(); }

  static i64 changed(const char* states, i64 n, i64 width, u32* rows) {
    using Word = Unsigned<Scalar<A>>;
    struct Words { Word at[sizeof(State) / sizeof(Word)]; };
    const auto difference = [&](i64 i) {
      const auto a = read<Words>(states + i * sizeof(State)), b = bit_cast<Words>(State::identity());
      Word bits = 0;
      FX_UNROLL for (unsigned w = 0; w < sizeof(State) / sizeof(Word); ++w) bits |= a.at[w] ^ b.at[w];
      return bits;
    };
    i64 count = 0;
    for (i64 i = 0; i < n; ++i) {
      Word bits = difference(i * width);
      for (i64 j = 1; j < width && !bits; ++j) bits = difference(i * width + j);
      rows[count] = u32(i);
      count += bits != 0;
    }
    return count;
  }

  template <class T> static void update(const Updates& updates, char* __restrict bytes) {
    const Updates in = updates;
    State* __restrict states = cast(bytes);
    const auto apply = [&](i64 i, i64 column, i64 width) {
      Real<A> at{};
      if constexpr (State::positional) at = Real<A>(in.position + (in.places ? in.places[i] : i));
      State& state = states[in.slots[i] * width + column];
      state.tidy();
      state.update(load<A, 1, T>(in.values + (i * width + column) * sizeof(T)), at, Always{});
    };
    if (in.width > 1) {
      for (i64 i = 0; i < in.count; ++i) {
        if (in.prefetch) __builtin_prefetch(states + in.slots[i + kSlotsAhead] * in.width, 1);
        for (i64 j = 0; j < in.width; ++j) apply(i, j, in.width);
      }
    } else if (in.prefetch) {
      for (i64 i = 0; i < in.count; ++i) {
        __builtin_prefetch(states + in.slots[i + kSlotsAhead], 1);
        apply(i, 0, 1);
      }
    } else {
#pragma GCC unroll 2
      for (i64 i = 0; i < in.count; ++i) apply(i, 0, 1);
    }
  }
};

}  // namespace FX_ISA
}  // namespace fx
