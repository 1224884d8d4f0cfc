// Kernels that work on an index alone.
#include <atomic>

#include "core/labels.h"

namespace fx {

bool resolve_index(i64* out, const Array& sizes, const Indexing& ix) {
  const IndexLayout layout(sizes, ix, Data(), false);
  const Labels labels(sizes, ix, layout);
  // Threads are slow to join here: views often feed BLAS, whose threads idle ones would hold up.
  const ScratchPool pool(workers_for(layout.entries));
  std::atomic<bool> any{false};
  parallel_ranges(pool, layout.entries, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += tuning.block) {
      const i64 n = min(tuning.block, end - at);
      checkpoint(n);
      if (!labels.decode(at, n, out + at, s).drops) continue;
      any = true;
      for (i64 i = at; i < at + n; ++i) out[i] = max(out[i], -1);
    }
  });
  return any;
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

void list_nonzero(i64* out, i64 capacity, const Array& mask) {
  const Operand flags(mask, Flat(mask));
  const i64 size = mask.size();
  const ScratchPool pool(workers_for(mul_sat(size, 4)));
  const i64 tasks = Workers(pool).tasks(size);
  const auto visit_blocks = [&](i64 task, Scratch& s, auto visit) {
    const i64 end = share(size, task + 1, tasks);
    for (i64 at = share(size, task, tasks); at < end; at += kTile / 2) {
      const i64 n = min(kTile / 2, end - at);
      visit(
          at,
          reinterpret_cast<const u8*>(flags.read({at, n}, kOneColumn, Kind::boolean, s.values, s)),
          n);
      checkpoint(n);
    }
  };
  std::vector<i64> starts(tasks + 1, 0);
  starts[tasks] = capacity;
  parallel_for(pool, tasks - 1, [&](i64 task, int worker) {
    visit_blocks(task, pool[worker], [&](i64, const u8* bytes, i64 n) {
      u16 count = 0;
      for (i64 i = 0; i < n; ++i) count += bytes[i] != 0;
      starts[task + 1] += count;
    });
  });
  for (i64 task = 1; task < tasks; ++task)
    starts[task] = min(capacity, starts[task] + starts[task - 1]);
  parallel_for(pool, tasks, [&](i64 task, int worker) {
    Scratch& s = pool[worker];
    i64 *to = out + starts[task], *const end = out + starts[task + 1];
    visit_blocks(task, s, [&](i64 at, const u8* bytes, i64 n) {
      const i64 found = min(microkernels->index.nonzero(s.picks, bytes, n), end - to);
      for (i64 i = 0; i < found; ++i) to[i] = at + s.picks[i];
      to += found;
    });
    std::fill(to, end, 0);  // there is room left only if another thread changed the mask
  });
}

}  // namespace fx
