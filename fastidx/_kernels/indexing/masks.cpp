// Kernels for a mask as the index.
#include "../core/labels.h"

namespace fx {
namespace {

// Calls visit(rank, first, count, scratch) in parallel on blocks of the mask from `first` on, with
// the places of their true entries in scratch.picks. `rank` of those precede the block. Should
// another thread change the mask, there are still `capacity` in all.
template <class Visit>
void for_each_true(const Array& mask, i64 capacity, i64 bytes_each, Visit visit) {
  const Operand flags(mask, Flat(mask));
  const i64 size = mask.size();
  const ScratchPool pool(workers_for(mul_sat(size, 2) + mul_sat(capacity, bytes_each)));
  const i64 tasks = Workers(pool).tasks(size);
  const auto visit_blocks = [&](i64 task, Scratch& s, auto block) {
    const i64 end = share(size, task + 1, tasks);
    for (i64 at = share(size, task, tasks); at < end; at += kMaskBlock) {
      const i64 n = min(kMaskBlock, end - at);
      const char* bytes = flags.read({at, n}, kOneColumn, Kind::boolean, s.values, s);
      block(at, reinterpret_cast<const u8*>(bytes), n);
      checkpoint(n);
    }
  };
  std::vector<i64> starts(tasks + 1, 0);
  starts[tasks] = capacity;
  parallel_for(pool, tasks - 1, [&](i64 task, int worker) {
    i64 total = 0;
    visit_blocks(task, pool[worker], [&](i64, const u8* bytes, i64 n) {
      total += microkernels->index.count_nonzero(bytes, n);
    });
    starts[task + 1] = total;
  });
  for (i64 task = 1; task < tasks; ++task)
    starts[task] = min(capacity, starts[task] + starts[task - 1]);
  parallel_for(pool, tasks, [&](i64 task, int worker) {
    Scratch& s = pool[worker];
    i64 rank = starts[task];
    const i64 end = starts[task + 1];
    visit_blocks(task, s, [&](i64 at, const u8* bytes, i64 n) {
      const i64 found = min(microkernels->index.nonzero(s.picks, bytes, n), end - rank);
      if (found) visit(rank, at, found, s);
      rank += found;
    });
    for (s.picks[0] = 0; rank < end; ++rank) visit(rank, 0, 1, s);
  });
}

}  // namespace

void list_nonzero(i64* out, i64 capacity, const Array& mask) {
  for_each_true(mask, capacity, 8, [=](i64 rank, i64 first, i64 count, Scratch& s) {
    for (i64 i = 0; i < count; ++i) out[rank + i] = first + s.picks[i];
  });
}

void gather_masked(const Array& out, const Array& a, const Array& mask) {
  if (out.size() == 0 || out.type.size == 0) return;
  Matrix rows(a), results(out);
  rows.entries.push_range(0, mask.ndim), rows.columns.push_range(mask.ndim, a.ndim);
  results.entries.push(0), results.columns.push_range(1, out.ndim);
  const Operand to(out, results);
  Operand from(a, rows);
  const i64 size = mask.size(), capacity = out.shape[0], row = to.width() * to.type().size;
  // Where most cache lines are read, they are a stream, which is asked for a block ahead.
  const bool streams =
      row <= 64 && mul_sat(capacity, 128) >= size * row && from.dense_ahead(0) >= size;
  const bool words = streams && row <= 8 && (row & (row - 1)) == 0 &&
                     to.dense_ahead(0) >= capacity && to.reads_as(from.kind()) &&
                     !from.type().swapped;
  if (streams) from.assume_cached();
  for_each_true(mask, capacity, 2 * row, [&](i64 rank, i64 first, i64 count, Scratch& s) {
    const Columns all{0, to.width()};
    if (words) {
      const char* slots = reinterpret_cast<const char*>(s.picks);
      return void(microkernels->move.pick(
          to.in_place({rank, 1}, all),
          {slots, 4, count, kMaskBlock, kMaskBlock, from.in_place({first, 1}, all), row, false,
           count, max(count, 8), Picks::streamed}));
    }
    std::copy_n(s.picks, count, s.list);
    copy_rows(to, {rank, count}, from, {first, count, s.list}, all, s);
  });
}

}  // namespace fx
