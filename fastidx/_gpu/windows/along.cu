// Windows at a step of 1 along one axis, or along each group of it, in one pass over memory. A
// block gives the results of its first runs, and the others only hold the ends of those windows.
#include "../lines.cuh"
#include "sliding.cuh"

namespace fx {

struct Window {
  i64 size, runs;  // the latter is how many of a block's have results
  double min_count;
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
      bool lacking = places < window.min_count;
      if constexpr (Op::skips_nan) lacking = op.n < window.min_count;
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

}  // namespace fx
