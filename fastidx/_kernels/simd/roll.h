// Rolling windows down the rows of a tile. A window is a suffix of one block of rows and a prefix
// of the next, so it costs the same whatever its size, and no value is ever subtracted again.
#pragma once
#include "prefetcher.h"
#include "reduce_runs.h"
#include "window_results.h"

namespace fx {
inline namespace FX_ISA {

template <template <class> class Op, class A> struct Roller {
  static constexpr int N = kLanes<A>, U = kRollLanes / N;
  using V = Vector<A>;
  using State = Op<V>;
  using Position = Real<V>;

  template <bool OfStates, bool Backwards>
  static FX_INLINE void take(State& state, const char* from, i64 position, i64 gap) {
    if constexpr (!OfStates && !(Backwards && State::positional)) {
      take_in<A, N, A>(state, from, splat<Position>(position), gap);
    } else {  // an update would prefer the later of two equal values, which it meets first
      State next = State::identity();
      if constexpr (OfStates) next = pack<Scalar<A>, N, State>(from);
      else take_in<A, N, A>(next, from, Position{}, gap);
      if constexpr (State::positional) next.shift(splat<Position>(position));
      state.merge(next);
    }
  }

  // Merges keep a variance's centre near the mean, but updates do not.
  template <bool OfStates> static FX_INLINE void recentre_if_due(State (&states)[U], i64 taken) {
    if constexpr (State::centred && !OfStates) {
      if (taken % 32 != 0) return;
      FX_UNROLL for (int u = 0; u < U; ++u)
        states[u].recentre();
    }
  }

  static FX_INLINE void emit(char* to, State state, i64 start, const RollingTile& in) {
    if constexpr (State::positional) state.shift(splat<Position>(in.origin - start));
    if (in.to_states) return unpack<Scalar<A>, N>(to, state);
    write_window<A, N>(to, state, in.how);
  }

  // A vector at a time: the compiler would copy a large state with a slow string instruction, and
  // so keep it in memory.
  static FX_INLINE void assign(void* to, const void* from) {
    static_assert(sizeof(State) % kVectorBytes == 0);
    FX_UNROLL for (unsigned at = 0; at < sizeof(State); at += kVectorBytes)
      write(static_cast<char*>(to) + at, read<Real<V>>(static_cast<const char*>(from) + at));
  }

  template <bool OfStates>
  static FX_INLINE void scan(const RollingTile& in, i64 lane, Prefetcher& next) {
    using Result = decltype(Op<A>().finish({}));
    const i64 item = OfStates ? sizeof(Op<A>) : sizeof(A), row = in.row;
    const i64 result = in.to_states ? sizeof(Op<A>) : sizeof(Result);
    const auto carry = [=](State& state, const char* states, int u) __attribute__((always_inline)) {
      state = State::identity();
      if (states) assign(&state, states + (lane + u * N) * sizeof(Op<A>));
    };
    const auto keep = [=](char* states, int u, const State& state) __attribute__((always_inline)) {
      if (states) assign(states + (lane + u * N) * sizeof(Op<A>), &state);
    };
    State* suffixes = reinterpret_cast<State*>(in.suffixes);
    char* out = in.out + lane * result;
    i64 due = in.first_output;
    for (i64 begin = 0; begin < in.rows; begin += in.block) {
      const i64 end = least(begin + in.block, in.rows);
      State state[U];
      FX_UNROLL for (int u = 0; u < U; ++u)
        carry(state[u], in.suffix_in, u);
      for (i64 r = begin + in.block - 1; r >= begin; --r) {
        next.ask(1);
        FX_UNROLL for (int u = 0; u < U; ++u) {
          take<OfStates, true>(state[u], in.leading.data + r * row + (lane + u * N) * item,
                               (in.position + r) * in.unit, in.leading.mask_gap);
          assign(&suffixes[(r - begin) * U + u], &state[u]);
        }
        recentre_if_due<OfStates>(state, begin + in.block - r);
      }
      FX_UNROLL for (int u = 0; u < U; ++u)
        keep(in.suffix_out, u, state[u]);
      if (!in.out) continue;
      FX_UNROLL for (int u = 0; u < U; ++u)
        carry(state[u], in.prefix, u);
      for (i64 r = begin; r < end; ++r) {
        if (r == due) {
          FX_UNROLL for (int u = 0; u < U; ++u) {
            State window;
            assign(&window, &suffixes[(r - begin) * U + u]);
            complete(window, state[u], in.size + (in.of_states | in.to_states) * kUncentredValues);
            emit(out + u * N * result, window, (in.position + r) * in.unit, in);
          }
          out += in.out_row, due += in.step;
        }
        next.ask(1);
        FX_UNROLL for (int u = 0; u < U; ++u) {
          take<OfStates, false>(state[u], in.trailing.data + r * row + (lane + u * N) * item,
                                (in.position + in.size + r) * in.unit, in.trailing.mask_gap);
        }
        recentre_if_due<OfStates>(state, r - begin + 1);
      }
      FX_UNROLL for (int u = 0; u < U; ++u)
        keep(in.prefix, u, state[u]);
    }
  }

  // Half of a window in which every value takes part, so that it needs no count. All the windows
  // that start in a block hold its last row; with that as the centre of both halves, a variance
  // merges without a division.
  struct Total {
    Sum<V> sum = Sum<V>::identity();
    FX_INLINE void take(V x, V) { sum.update(x, Position{}, Always{}); }
    FX_INLINE State with(const Total& rest, V, i64 n) const {
      return State::of_total(sum.total + rest.sum.total, n);
    }
  };
  struct Deviations {
    using D = Floating<V>;
    D first{};
    Real<D> second{};
    FX_INLINE void take(V x, V centre) {
      const D deviation = difference(x, centre);
      first = first + deviation, second += dot(deviation, deviation);
    }
    FX_INLINE Moments<D> with(const Deviations& rest, V, i64 n) const {
      return {{}, first + rest.first, second + rest.second, splat<Real<D>>(n)};
    }
  };

  // Calls visit(place of the result, window) for each vector of windows.
  template <class Half, class Visit>
  static FX_INLINE void scan_full(const RollingTile& in, i64 lane, Prefetcher& next, Visit visit) {
    constexpr i64 result = sizeof(Op<A>().finish({}));
    const auto at = [&](const Block& rows, i64 r, int u) {
      return load<A, N, A>(rows.data + r * in.row + (lane + u * N) * sizeof(A));
    };
    Half* suffixes = reinterpret_cast<Half*>(in.suffixes);
    char* out = in.out + lane * result;
    for (i64 begin = 0, due = in.first_output; begin < in.rows; begin += in.size) {
      V centre[U];
      Half suffix[U], prefix[U];
      FX_UNROLL for (int u = 0; u < U; ++u)
        centre[u] = at(in.leading, begin + in.size - 1, u);
      for (i64 r = in.size - 1; r >= 0; --r) {
        next.ask(1);
        FX_UNROLL for (int u = 0; u < U; ++u) {
          suffix[u].take(at(in.leading, begin + r, u), centre[u]);
          suffixes[r * U + u] = suffix[u];
        }
      }
      for (i64 r = begin, end = least(begin + in.size, in.rows); r < end; ++r) {
        if (r == due) {
          FX_UNROLL for (int u = 0; u < U; ++u) {
            const Half& before = suffixes[(r - begin) * U + u];
            visit(out + u * N * result, before.with(prefix[u], centre[u], in.size));
          }
          out += in.out_row, due += in.step;
        }
        next.ask(1);
        FX_UNROLL for (int u = 0; u < U; ++u)
          prefix[u].take(at(in.trailing, r, u), centre[u]);
      }
    }
  }

  // The variances of scan_full() are unchecked, and its centre may be an outlier. If any is in
  // doubt, scan() finds them all, and the others are then put back: which way a window's result
  // is found must not depend on the values outside it.
  using Window = Moments<Floating<V>>;
  using Mask = decltype(Real<V>{} == Real<V>{});
  static FX_INLINE auto is_spoilt(const Window& window) {
    return either(window.second > kMostSquares, window.is_off_centre(128));
  }
  static FX_INLINE auto spread_of(const Window& window, const RollingTile& in) {
    // A standard deviation multiplies by the inverse: its root halves the extra error, and already
    // keeps the processor's divider busy.
    const double divisor = Moments<double>{{}, 0, 0, double(in.size)}.divisor(in.how);
    const auto spread =
        in.how.take_sqrt
            ? Lanes<decltype(window.n)>::square_root(window.scaled_squares() * (1 / divisor))
            : window.scaled_squares() / divisor;
    return where(window.n < in.how.min_count, splat<decltype(window.n)>(not_a_number()), spread);
  }

  static FX_INLINE void scan_spreads(const RollingTile& in, i64 lane, Prefetcher& next) {
    Mask spoilt{};
    auto lowest = highest<Real<Floating<V>>>();
    scan_full<Deviations>(in, lane, next,
                          [&](char* to, const Window& window) __attribute__((always_inline)) {
                            spoilt |= is_spoilt(window);
                            lowest = window.second < lowest ? window.second : lowest;
                            write(to, spread_of(window, in));
                          });
    // Among ordinary values, a sum of squares that is below the range is that of a constant window.
    if (in_any_lane(spoilt) ||
        (in_any_lane(lowest < kLeastSquares) && has_extreme_values(in, lane)))
      redo_spreads(in, lane);
  }

  // For a tile of whole windows, in which the trailing rows follow the leading ones.
  static FX_INLINE bool has_extreme_values(const RollingTile& in, i64 lane,
                                           double huge = kHugeValue) {
    Mask found{};
    if constexpr (is_float<A>) {
      Magnitudes<Real<V>> seen[U];
      for (i64 r = 0; r < in.rows + in.size; ++r) {
        const char* row = in.leading.data + r * in.row + lane * sizeof(A);
        FX_UNROLL for (int u = 0; u < U; ++u)
          seen[u].take(load<A, N, A>(row + u * N * sizeof(A)));
      }
      FX_UNROLL for (int u = 0; u < U; ++u)
        found |= seen[u].extreme(huge);
    }
    return in_any_lane(found);
  }

  __attribute__((noinline)) static void redo_spreads(const RollingTile in, i64 lane) {
    Lookahead nothing;
    Prefetcher next(nothing);
    scan<false>(in, lane, next);
    scan_full<Deviations>(in, lane, next, [&](char* to, const Window& window) {
      const auto doubtful = either(is_spoilt(window), window.second < kLeastSquares);
      write(to, where(doubtful, read<decltype(window.n)>(to), spread_of(window, in)));
    });
  }

  // As scan(), for short windows of pairs that are not extreme. Their states fill the registers, so
  // it takes one vector at a time. Finishing has a loop of its own: its roots and quotients take so
  // long that the processor must be at work on several.
  static FX_INLINE void scan_related(const RollingTile& in, i64 lane, Prefetcher& next) {
    struct Held {  // a state without its two scales, which are 1
      Real<V> n, at_x, at_y, x, y, xx, xy, yy;
      FX_INLINE void keep(const State& s) {
        n = s.n, at_x = s.of_x.at, at_y = s.of_y.at;
        x = s.x, y = s.y, xx = s.xx, xy = s.xy, yy = s.yy;
      }
      FX_INLINE State state() const {
        return {{{}, n}, {at_x, one<Real<V>>()}, {at_y, one<Real<V>>()}, x, y, xx, xy, yy};
      }
    };
    using Fast = typename Unchecked<Op>::template Form<V>;
    Held* const held = reinterpret_cast<Held*>(in.suffixes);
    for (i64 begin = 0, due = in.first_output, done = 0; begin < in.rows; begin += in.size) {
      const i64 count = least(in.size, in.rows - begin);
      const i64 outputs = (begin + count - due + in.step - 1) / in.step;
      for (i64 own = lane; own < lane + kRollLanes; own += N) {
        const auto take = [&](Fast& state, const Block& rows,
                              i64 r) __attribute__((always_inline)) {
          take_in<A, N, A>(state, rows.data + (begin + r) * in.row + own * sizeof(A), Position{},
                           rows.mask_gap);
        };
        Fast part = Fast::identity();
        for (i64 r = in.size - 1; r >= 0; --r) take(part, in.leading, r), held[r].keep(part);
        part = Fast::identity();
        for (i64 r = 0; r < count; ++r) {
          Fast window{held[r].state()};
          window.join(part), held[r].keep(window), take(part, in.trailing, r);
          if (own == lane) next.ask(2);
        }
        for (i64 k = 0; k < outputs; ++k) {
          write_window<A, N>(in.out + (done + k) * in.out_row + own * sizeof(double),
                             Fast{held[due - begin + k * in.step].state()}, in.how);
        }
      }
      due += outputs * in.step, done += outputs;
    }
  }

  static void roll(const RollingTile& tile) {
    const RollingTile in = tile;  // a local copy, which the stores cannot alias
    Prefetcher next(*in.ahead);
    for (i64 lane = 0; lane < in.lanes; lane += kRollLanes) {
      if constexpr ((State::centred || State::adds) && State::counts && !State::skips_nan) {
        if (in.block == in.size && !in.leading.mask_gap && !in.of_states && !in.to_states) {
          if constexpr (State::centred) {
            scan_spreads(in, lane, next);
          } else {
            scan_full<Total>(in, lane, next,
                             [&](char* to, const State& window)
                                 __attribute__((always_inline)) { emit(to, window, 0, in); });
          }
          continue;
        }
      }
      if constexpr (State::centred && same<A, double>) {
        if (in.block == in.size && !in.of_states && !has_extreme_values(in, lane)) {
          Roller<Unchecked<Op>::template Form, A>::template scan<false>(in, lane, next);
          continue;
        }
      }
      if constexpr (relates_doubles<State>) {
        if (in.size <= kUncentredValues && !in.of_states && !in.to_states &&
            !has_extreme_values(in, lane, State::X::kHuge)) {
          scan_related(in, lane, next);
          continue;
        }
      }
      if (in.of_states) scan<true>(in, lane, next);
      else scan<false>(in, lane, next);
    }
  }

  static void clear(char* carries, i64 lanes) {
    for (i64 lane = 0; lane < lanes; lane += N)
      write(carries + lane * sizeof(Op<A>), State::identity());
  }
};

}  // namespace FX_ISA
}  // namespace fx
