// Windows of any size, step and layout along one axis. A thread takes a run of neighbouring
// windows: each is a suffix of the run's head, the core that they all share, and a prefix of its
// tail. So no value is ever subtracted again. A long core comes from an earlier launch, which keeps
// the cost the same for any size.
#include "../borders.cuh"
#include "sliding.cuh"

namespace fx {

constexpr int kWindowRun = 8;

// Window k has the places from k * step - before on, as far as they are within 0 .. length - 1.
struct WindowSpec {
  i64 length, windows, size, step, before;
  Offsets along;
  i64 origin, pitch;  // positions in window k count from origin + k * pitch
  double min_count;
};

// `runs` gives each thread its line, and the number of its run of N windows as the operand `cell`.
// `cores` is null, or has a state for each run at the offset of the operand `index`.
template <class R, class F, class To, int N>
FX_KERNEL roll(FX_FIXED Axes runs, FX_FIXED WindowSpec spec, FX_FIXED Source source,
               const void* cores, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  if (thread_number() >= runs.size) return;
  const Offsets line = runs.locate(thread_number());
  const i64 first = line[Operand::cell] * N, step = spec.step, start = first * step - spec.before;
  const auto take = [&](Op& op, i64 place) {
    if (u64(place) >= u64(spec.length)) return;
    Offsets at[1] = {line};
    at[0].add(spec.along, place);
    const Batch<F, 1, 1> batch(source, at, {1});
    if (batch.has(0)) batch.template give<A>(op, 0, 0, place);
  };

  Op ops[N];
  ops[N - 1] = Op::identity();
  if (!cores) {
    const i64 end = least(start + spec.size, spec.length);
    for (i64 place = most(start + (N - 1) * step, 0); place < end; ++place) {
      take(ops[N - 1], place);
    }
  } else if (first < spec.windows) {
    ops[N - 1] =
        *reinterpret_cast<const Op*>(static_cast<const char*>(cores) + line[Operand::index]);
  }
  FX_UNROLL for (int k = N - 2; k >= 0; --k) {
    // An op that has positions takes values in ascending order only.
    ops[k] = Op::positional ? Op::identity() : ops[k + 1];
    FX_ROLLED for (i64 j = 0; j < step; ++j) take(ops[k], start + k * step + j);
    if constexpr (Op::positional) ops[k].merge(ops[k + 1]);
  }
  Op tail = Op::identity();
  FX_UNROLL for (int k = 0; k < N; ++k) {
    if (k > 0) {
      FX_ROLLED for (i64 j = 0; j < step; ++j) {
        take(tail, start + spec.size + (k - 1) * step + j);
      }
      ops[k].merge(tail);
    }
    if constexpr (Op::positional) ops[k].shift(Real<A>(-spec.origin - (first + k) * spec.pitch));
  }

  FX_UNROLL for (int k = 0; k < N; ++k) {
    if (first + k >= spec.windows) break;
    const i64 offset = line[Operand::out] + (first + k) * spec.along[Operand::out];
    if constexpr (same<To, States>) sink.store<To, A>(offset, Partial<Op>{ops[k], 1});
    else sink.out.store<To>(offset, window_result(sink, ops[k], spec.min_count));
  }
}

// A run of a footprint: where its state is, from that of the window's first place, and its
// position.
struct FootprintRun {
  i64 offset, position;
};

// Some runs of one length. Those of other lengths have launches of their own.
struct FootprintRuns {
  const FootprintRun* runs;
  i64 count, are_first, are_last;
  double min_count;
};

// Each window takes in the `states` of these runs. Between two launches, its own state is in
// `totals`, at the operand `index`.
template <class R, class To>
FX_KERNEL merge_runs(FX_FIXED Axes windows, const void* states, FX_FIXED FootprintRuns some,
                     void* totals, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  if (thread_number() >= windows.size) return;
  const Offsets at = windows.locate(thread_number());
  const auto total = [&] {
    return reinterpret_cast<Op*>(static_cast<char*>(totals) + at[Operand::index]);
  };
  Op op = some.are_first ? Op::identity() : *total();
  FX_ROLLED for (i64 k = 0; k < some.count; ++k) {
    const FootprintRun run = some.runs[k];
    Op own = *reinterpret_cast<const Op*>(static_cast<const char*>(states) + at[Operand::values] +
                                          run.offset);
    if constexpr (Op::positional) own.shift(Real<typename R::A>(run.position));
    op.merge(own);
  }
  if (some.are_last) sink.out.store<To>(at[Operand::out], window_result(sink, op, some.min_count));
  else *total() = op;
}

// The place of an axis that each of `count` places repeats, from `first` on.
template <class T> FX_KERNEL list_places(T* places, i64 count, i64 first, i64 length, i64 border) {
  for (i64 k = thread_number(); k < count; k += thread_count())
    places[k] = folded(first + k, length, border);
}

}  // namespace fx
