// Windows at a step of 1 along one axis, or along each group of it, in one pass over memory. A
// block gives the results of its first runs, and the others only hold the ends of those windows.
#include "../lines.cuh"
#include "../ranges/ranges.cuh"
#include "sliding.cuh"

namespace fx {

struct Window {
  i64 size, runs;  // `runs` counts those of a block's runs that have results
  double min_count;

  template <class Op> FX_INLINE bool lacks_values(const Op& op, int places) const {
    if constexpr (Op::skips_nan) return op.n < min_count;
    else return places < min_count;
  }
};

// A window of under two runs has the size `Rest`. A `Long` one is a suffix of the thread's run,
// some whole runs, whose totals follow the Run's part of shared memory, and a prefix that starts
// with `Rest` places. With `Pads`, some places are outside the array, and have no border.
template <class R, class F, class To, class T, int Rest, bool Long, bool Pads>
FX_KERNEL roll_lines(FX_FIXED Lines lines, FX_FIXED Window window, FX_FIXED Source source,
                     FX_FIXED Sink sink) {
  using S = Sliding<R, typename F::T>;
  using Op = typename R::Op;
  using State = typename S::State;
  using Own = Run<T, F, To, Op>;
  constexpr int N = T::length;
  const Own run(lines, source, sink, blockIdx.x * window.runs);
  run.load(), run.load_border();

  const int size = Long ? int(window.size) : Rest, whole = size / N;
  const i64 first = run.place - lines.before;
  const int begin = int(least(most(-first, 0), size + N)),
            end = int(least(most(run.length - first, begin), size + N));
  const auto read = [&](int k, int later = 0) {
    const auto x = run.template item<typename R::A>(k, later);
    const int place = later * N + k;
    if constexpr (Pads) return S::of(x, place * source.unit, u32(place - begin) < u32(end - begin));
    else return S::of(x, place * source.unit, Always{});
  };

  using Result = typename Choose<same<To, States>, Op, decltype(sink.result(Op{}))>::type;
  typename Choose<Own::kStages, typename Own::Out, Result>::type results[N];
  const auto write = [&](int k, State state) {
    const int places = Pads ? int(places_inside(k - begin, size, end - begin)) : size;
    if constexpr (same<To, States>) S::recentre(state);
    const Op op = S::whole(state, places, k * source.unit);
    if constexpr (same<To, States>) {
      results[k] = op;
    } else if constexpr (T::grouped) {
      const bool lacking = window.lacks_values(op, places);
      if constexpr (Own::kStages) results[k] = run.converted(sink.result(op), lacking);
      else run.put(k, sink.result(op), lacking);
    } else if constexpr (Own::kStages) {
      results[k] = run.converted(window_result(sink, op, window.min_count), false);
    } else {
      run.put(k, window_result(sink, op, window.min_count));
    }
  };

  const bool has_results = run.number < window.runs && run.results && run.exists();
  if constexpr (Long) {
    State* const totals = reinterpret_cast<State*>(shared<char>() + Own::kBytes) + threadIdx.x;
    State suffixes[N];
    if (run.exists()) {
      suffixes[N - 1] = read(N - 1);
      FX_UNROLL for (int k = N - 2; k >= 0; --k)
        suffixes[k] = S::merged(suffixes[k + 1], read(k));
      *totals = suffixes[0];
    }
    __syncthreads();
    if (has_results) {
      const auto total = [&](int later) {
        return S::moved(totals[later * T::width], later * N * source.unit);
      };
      State rest = total(1);
      _Pragma("unroll (sizeof(State) <= 8 ? 4 : 1)") for (int later = 2; later < whole; ++later) {
        if (later % 4 == 2) S::recentre(rest);
        rest = S::merged(rest, total(later));
      }
      FX_UNROLL for (int k = 0; k < Rest; ++k)
        rest = S::merged(rest, read(k, whole));
      FX_UNROLL for (int k = 0; k < N; ++k) {
        write(k, S::merged(rest, suffixes[k]));
        if (k + 1 < N) rest = S::merged(rest, read(Rest + k, whole));
      }
    }
  } else if (has_results) {
    S::template slide<Rest, 1, N>(read, write);
  }

  if constexpr (Own::kStages) __syncthreads();
  if constexpr (Own::kStages || same<To, States>) {
    FX_UNROLL for (int k = 0; k < N; ++k) {
      if (has_results) run.put(k, results[k]);
    }
  }
  run.store(int(window.runs));
}

// Windows by time. The one that ends at a listed place starts at the place that `starts` holds for
// it, and has at most `window.size`. After the Run's part, shared memory has the total of each
// thread's run, and then the states of its windows.
template <class R, class F, class To, class T>
FX_KERNEL roll_by_time(FX_FIXED Lines lines, FX_FIXED Window window, const i64* starts,
                       FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using Own = Run<T, F, To, Op>;
  constexpr int N = T::length;
  const Own run(lines, source, sink, blockIdx.x * window.runs);
  Op* const totals = reinterpret_cast<Op*>(shared<char>() + Own::kBytes) + threadIdx.x;
  Op* const states = totals + T::threads;
  run.load();

  // Places count from the first of the thread's run, and positions from the block's.
  const auto take_one = [&](Op& op, u32 k) {
    const auto x = run.template item<typename R::A>(k % N, k / N);
    feed<typename F::T>(op, x, Real<typename R::A>(run.number * N + k));
  };
  if (run.exists()) {
    Op total = Op::identity();
    FX_UNROLL for (int k = 0; k < N; ++k)
      take_one(total, k);
    *totals = total;
  }
  __syncthreads();

  const int count = run.number < window.runs && run.exists() ? run.results : 0;
  const i64 listed = run.listed + run.place;
  const auto start = [&](int k) { return u32(starts[listed + k] - listed + lines.before); };
  const auto stop = [&](int k) { return u32(window.size) + k; };
  reduce_neighbours<T::threads>(states, count, start, stop, [&](Op& op, u32 next, u32 end) {
    FX_ROLLED while (next < end) {
      if (next % N || next + N > end) take_one(op, next++);
      else op.merge(totals[next / N * T::width]), next += N;
    }
  });
  __syncthreads();
  FX_ROLLED for (int k = 0; k < count; ++k) {
    const Op op = states[k * T::threads];
    auto result = sink.result(op);
    if constexpr (Op::positional && Op::integral) result -= run.number * N + start(k);
    run.put(k, result, window.lacks_values(op, stop(k) - start(k)));
  }
  run.store(int(window.runs));
}

}  // namespace fx
