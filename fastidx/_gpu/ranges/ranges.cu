// Reductions over ranges that may overlap in any way. A range is covered by values and by the nodes
// of a tree, in which a node has merged kFanOut of the level below. They lie wholly within the
// range, so its result depends on nothing else.
#include "../sink.cuh"
#include "ranges.cuh"

namespace fx {

constexpr int kFanOutBits = 3;
constexpr int kFanOut = 1 << kFanOutBits;

enum class Origin { axis, start, window };  // as in _model/ranges.py

struct RangeWork {
  i64 count, length;  // of the ranges, and of the listed places
  i64 origin, before, min_count;
  Offsets along;  // the strides of the axis, with that of the nodes as the operand `index`
};

// Level l, from 1 on, has length >> l * kFanOutBits nodes, which follow those of the level below.
struct Tree {
  char* nodes;
  i64 levels;  // that are complete
  i64 grows;   // the ranges are the nodes of the next level
};

// A thread takes N ranges of a line, which `runs` gives it, with their number as the operand
// `cell`. If N is more than 1, they are as `reduce_neighbours` takes them.
template <class R, class F, class To, int N>
FX_KERNEL reduce_ranges(FX_FIXED Axes runs, FX_FIXED Ranges ranges, FX_FIXED RangeWork spec,
                        FX_FIXED Tree tree, FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  if (thread_number() >= runs.size) return;
  const Offsets line = runs.locate(thread_number());
  const auto node = [&](int level, i64 k) {
    FX_ROLLED for (int below = 1; below < level; ++below) k += spec.length >> below * kFanOutBits;
    return reinterpret_cast<Op*>(tree.nodes + line[Operand::index] +
                                 k * spec.along[Operand::index]);
  };
  // Takes in the listed places from `next` up to `stop`, which come after any that `op` has.
  const auto take = [&](Op& op, i64 next, i64 stop) {
    while (next < stop) {
      int level = 0;
      i64 span = 1;
      while (level < tree.levels && (next & (span * kFanOut - 1)) == 0 &&
             next + span * kFanOut <= stop) {
        ++level, span *= kFanOut;
      }
      if (level) {
        op.merge(*node(level, next >> level * kFanOutBits));
      } else {
        Offsets at[1] = {line};
        at[0].add(spec.along, ranges.place(next));
        const Batch<F, 1, 1> batch(source, at, {1});
        if (batch.has(0)) batch.template give<A>(op, 0, 0, next);
      }
      next += span;
    }
  };
  const auto store = [&](i64 k, const Op& op) {
    const i64 start = ranges.start(k),
              offset = line[Operand::out] + ranges.target(k) * spec.along[Operand::out];
    bool lacking = ranges.stop(k) - start < spec.min_count;
    if constexpr (Op::weighted) lacking = is_weightless(op);
    else if constexpr (Op::skips_nan) lacking = i64(op.n) < spec.min_count;
    else if constexpr (Op::positional) lacking = lacking || op.empty();
    if (lacking) return sink.out.store_bytes<To>(offset, sink.fill.low, sink.fill.high);
    auto result = sink.result(op);
    if constexpr (Op::positional && Op::integral) {
      if (Origin(spec.origin) == Origin::axis) result = ranges.place(result);
      else result -= Origin(spec.origin) == Origin::start ? start : k - spec.before;
    }
    sink.out.store<To>(offset, result);
  };

  const i64 first = line[Operand::cell] * N;
  if constexpr (N == 1) {
    const int grown = int(tree.levels + 1) * kFanOutBits;
    Op op = Op::identity();
    take(op, tree.grows ? first << grown : ranges.start(first),
         tree.grows ? (first + 1) << grown : ranges.stop(first));
    if (tree.grows) *node(int(tree.levels) + 1, first) = op;
    else store(first, op);
  } else {
    const auto start = [&](int k) { return ranges.start(first + k); };
    const auto stop = [&](int k) { return ranges.stop(first + k); };
    const int count = int(least(spec.count - first, N));
    Op* const states = shared<Op>() + threadIdx.x;  // N for each thread
    reduce_neighbours<kBlock>(states, count, start, stop, take);
    FX_ROLLED for (int k = 0; k < count; ++k) store(first + k, states[k * kBlock]);
  }
}

}  // namespace fx
