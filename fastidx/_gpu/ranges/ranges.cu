// Scans, and reductions over ranges that may overlap. Both use a tree of states, in which a node
// has merged kFanOut of the level below. A range is covered by nodes and values that lie wholly
// within it, in their order, so its result depends on nothing else and is the same in every run.
#include "../../_kernels/ops/decaying.h"
#include "../sink.cuh"
#include "ranges.cuh"

namespace fx {

constexpr int kFanOutBits = 3;
constexpr int kFanOut = 1 << kFanOutBits;

enum class Origin { axis, start, window };  // as in _model/ranges.py

struct RangeSpec {
  i64 count, length;  // of the ranges, and of the listed places
  i64 run;            // how many ranges a thread takes
  i64 reverse;        // a scan from the last listed place, for which `starts` has the groups' ends
  i64 origin, before, min_count;
  double factor;  // by which a decaying op ages at each place
  Offsets along;  // the strides of the axis, with that of the nodes as the operand `index`
};

// Level l, from 1 on, has length >> l * kFanOutBits nodes, which follow those of the level below.
struct Tree {
  char* nodes;
  i64 levels;  // that are complete
  i64 grows;   // the ranges are the nodes of the next level
};

// `runs` gives each thread its line, and the number of its run as the operand `cell`.
template <class R, class F, class To>
FX_KERNEL reduce_ranges(FX_FIXED Axes runs, FX_FIXED Ranges ranges, FX_FIXED RangeSpec spec,
                        FX_FIXED Tree tree, FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  if (thread_number() >= runs.size) return;
  const Offsets line = runs.locate(thread_number());
  const auto turned = [&](i64 k) { return spec.reverse ? spec.length - 1 - k : k; };
  const auto node = [&](int level, i64 k) {
    FX_ROLLED for (int below = 1; below < level; ++below) k += spec.length >> below * kFanOutBits;
    return reinterpret_cast<Op*>(tree.nodes + line[Operand::index] +
                                 k * spec.along[Operand::index]);
  };

  Op op = Op::identity();
  i64 from = -1, next = -1;  // `op` has the places between these
  const i64 first = line[Operand::cell] * spec.run, end = least(first + spec.run, spec.count);
  FX_ROLLED for (i64 k = first; k < end; ++k) {
    const int grown = int(tree.levels + 1) * kFanOutBits;
    i64 start = k << grown, stop = (k + 1) << grown;
    if (!tree.grows) {
      start = ranges.start(turned(k)), stop = ranges.stop(k);
      if (spec.reverse && ranges.starts) start = spec.length - start;
    }
    if (start != from || stop < next) op = Op::identity(), from = next = start;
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
        at[0].add(spec.along, ranges.place(turned(next)));
        const Batch<F, 1, 1> batch(source, at, {1});
        if constexpr (Op::decays) op.update(batch.template value<A>(0), spec.factor, Always{});
        else batch.template give<A>(op, 0, 0, next);
      }
      next += span;
    }
    if (tree.grows) {
      *node(int(tree.levels) + 1, k) = op;
      continue;
    }

    bool lacking = stop - start < spec.min_count;
    if constexpr (Op::weighted) lacking = is_weightless(op);
    else if constexpr (Op::skips_nan) lacking = i64(op.n) < spec.min_count;
    const i64 offset = line[Operand::out] + ranges.target(turned(k)) * spec.along[Operand::out];
    if (lacking) {
      sink.out.store_bytes<To>(offset, sink.fill.low, sink.fill.high);
      continue;
    }
    auto result = sink.result(op);
    if constexpr (Op::positional && Op::integral) {
      if (Origin(spec.origin) == Origin::axis) result = ranges.place(turned(result));
      else result -= Origin(spec.origin) == Origin::start ? start : k - spec.before;
    }
    sink.out.store<To>(offset, result);
  }
}

}  // namespace fx
