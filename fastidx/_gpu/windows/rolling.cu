// Rolling windows. A thread takes a run of neighbouring windows: each is a suffix of the run's
// head, the core that they all share, and a prefix of its tail. So no value is ever subtracted
// again. A long core comes from an earlier launch, which keeps the cost the same for any size.
#include "../sink.cuh"

namespace fx {

constexpr int kWindowRun = 8;

// Window k has the places from k * step - before on, as far as they are within 0 .. length - 1.
struct WindowSpec {
  i64 length, windows, size, step, before;
  i64 stride, out_stride;
  i64 origin, pitch;  // positions in window k count from origin + k * pitch
  double min_count;
};

// Item k in shared memory. A gap after each run puts neighbouring threads on different banks.
template <class T> FX_INLINE T& staged(int k) { return shared<T>()[k + k / kWindowRun]; }

// `runs` gives each thread its line, and the number of its run of N windows as the operand `cell`.
// `cores` is null, or has a state for each run at the offset of the operand `weights`.
// With `Staged` the step is 1 and a block has the runs of one line, which it reads and writes by
// way of shared memory: otherwise its threads would each ask for a different cache line.
template <class R, class F, class To, int N, bool Staged>
FX_KERNEL roll(FX_FIXED Axes runs, FX_FIXED WindowSpec spec, FX_FIXED Source source,
               const void* cores, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  constexpr int kSpan = kBlock * N;
  if (thread_number() >= runs.size) return;
  const Offsets line = runs.locate(thread_number());
  const i64 first = line[Operand::cell] * N, step = Staged ? 1 : spec.step;
  const i64 start = first * step - spec.before, block_start = start - threadIdx.x * N;
  const i64 skipped = cores ? spec.size - kSpan : 0;  // between the staged heads and tails

  const auto read = [&](i64 place) {
    Offsets at[1] = {line};
    at[0].of[int(Operand::values)] += place * spec.stride;
    return Batch<F, 1, 1>(source, at, {1});
  };
  if constexpr (Staged) {
    const int count = kSpan + (cores ? kSpan : int(spec.size));
    _Pragma("unroll 4") for (int k = threadIdx.x; k < count; k += kBlock) {
      const i64 place = block_start + k + (k < kSpan ? 0 : skipped);
      staged<A>(k) = read(least(most(place, 0), spec.length - 1)).template value<A>(0);
    }
    __syncthreads();
  }
  const auto take = [&](Op& op, i64 place, i64 gap) {
    if (u64(place) >= u64(spec.length)) return;
    if constexpr (Staged) {
      op.update(staged<A>(int(place - block_start - gap)), Real<A>(place * source.unit), Always{});
    } else {
      read(place).template give<A>(op, 0, 0, place);
    }
  };

  Op ops[N];
  ops[N - 1] = Op::identity();
  if (!cores) {
    const i64 end = least(start + spec.size, spec.length);
    for (i64 place = most(start + (N - 1) * step, 0); place < end; ++place) {
      take(ops[N - 1], place, 0);
    }
  } else if (first < spec.windows) {
    ops[N - 1] =
        *reinterpret_cast<const Op*>(static_cast<const char*>(cores) + line[Operand::weights]);
  }
  FX_UNROLL for (int k = N - 2; k >= 0; --k) {
    // An op that has positions takes values in ascending order only.
    ops[k] = Op::positional ? Op::identity() : ops[k + 1];
    FX_ROLLED for (i64 j = 0; j < step; ++j) take(ops[k], start + k * step + j, 0);
    if constexpr (Op::positional) ops[k].merge(ops[k + 1]);
  }
  Op tail = Op::identity();
  FX_UNROLL for (int k = 0; k < N; ++k) {
    if (k > 0) {
      FX_ROLLED for (i64 j = 0; j < step; ++j) {
        take(tail, start + spec.size + (k - 1) * step + j, skipped);
      }
      ops[k].merge(tail);
    }
    if constexpr (Op::positional) ops[k].shift(Real<A>(-spec.origin - (first + k) * spec.pitch));
  }

  const auto offset = [&](i64 window) { return line[Operand::out] + window * spec.out_stride; };
  if constexpr (same<To, States>) {
    FX_UNROLL for (int k = 0; k < N; ++k) {
      if (first + k < spec.windows) sink.store<To, A>(offset(first + k), Partial<Op>{ops[k], 1});
    }
  } else {
    using Result = decltype(sink.result(tail));
    if constexpr (Staged) __syncthreads();
    FX_UNROLL for (int k = 0; k < N; ++k) {
      Result result = sink.result(ops[k]);
      if constexpr (Op::counts && (Op::integral || is_float<Result>)) {
        if (ops[k].n < spec.min_count) result = splat<Result>(Op::integral ? -1 : not_a_number());
      } else if constexpr (Op::skips_nan) {
        if (ops[k].n < spec.min_count) result = lowest<Result>();  // NaT
      }
      if constexpr (Staged) staged<Result>(threadIdx.x * N + k) = result;
      else if (first + k < spec.windows) sink.out.store<To>(offset(first + k), result);
    }
    if constexpr (Staged) {
      __syncthreads();
      FX_UNROLL for (int k = threadIdx.x; k < kSpan; k += kBlock) {
        const i64 window = first - threadIdx.x * N + k;
        if (window < spec.windows) sink.out.store<To>(offset(window), staged<Result>(k));
      }
    }
  }
}

}  // namespace fx
