// Kernels that work on an index alone.
#include "../core/labels.h"

namespace fx {

void resolve_index(i64* out, const Array& sizes, const Indexing& ix) {
  const IndexLayout layout(sizes, ix, Data(), false);
  const Labels labels(sizes, ix, layout);
  // The cost is set low, for few threads: views often feed BLAS, which waiting threads hold up.
  const ScratchPool pool(workers_for(mul_sat(layout.entries, 3)));
  parallel_ranges(pool, layout.entries, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += tuning.block) {
      const i64 n = min(tuning.block, end - at);
      checkpoint(n);
      if (!labels.decode(at, n, out + at, s).drops) continue;
      for (i64 i = at; i < at + n; ++i) out[i] = max(out[i], -1);
    }
  });
}

void copy_offsets(i64* out, const Array& offsets, i64 length) {
  const Labels labels(offsets, min(length, INT64_MAX - 1) + 1, Bounds::labels);
  const i64 count = offsets.size();
  const ScratchPool pool(workers_for(mul_sat(count, 16)));
  const auto require_rising = [=](i64 begin, i64 end) {
    i64 steps = 0;
    for (i64 i = begin + 1; i < end; ++i) steps |= out[i] - out[i - 1];
    if (steps < 0) throw BadIndex{};
  };
  const i64 blocks = divide_up(count, tuning.block);
  parallel_ranges(pool, blocks, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin * tuning.block; at < end * tuning.block; at += tuning.block) {
      const i64 n = min(tuning.block, count - at);
      labels.decode(at, n, out + at, s), require_rising(at, at + n), checkpoint(n);
    }
  });
  for (i64 at = tuning.block; at < count; at += tuning.block) require_rising(at - 1, at + 1);
}

i64 find_bad_index(const Array& index, i64 extent, Bounds bounds) {
  const Labels labels(index, extent, bounds);
  const ScratchPool pool(1);
  const i64 size = index.size();
  for (i64 at = 0, step = tuning.block; at < size;) {
    try {
      labels.decode(at, min(step, size - at), pool[0].slots, pool[0]);
      at += step;
    } catch (const BadIndex&) {
      if (step == 1) return at;
      step /= 2;
    }
    checkpoint(step);
  }
  return -1;
}

}  // namespace fx
