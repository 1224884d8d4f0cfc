// Kernels for a mask as the index.
#include "../core/labels.h"

namespace fx {
namespace {

// A block of a mask, from its entry `first` on. `rank` true entries precede it.
struct MaskBlock {
  const u8* flags;
  i64 first, count, rank;
  i64 most;  // true entries that may be taken from it

  // Lists the places of those in scratch.picks, and returns how many.
  i64 list(Scratch& s) const {
    return min(microkernels->index.nonzero(s.picks, flags, count), most);
  }
};

// Calls visit(block, scratch) in parallel, which returns how many true entries it took. Should
// another thread change the mask, there are still `capacity` in all.
template <class Visit>
void for_each_block(const Array& mask, i64 capacity, i64 bytes_each, Visit visit) {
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
      if (rank < end) rank += visit(MaskBlock{bytes, at, n, rank, end - rank}, s);
    });
    for (const u8 yes = 1; rank < end; ++rank) visit(MaskBlock{&yes, 0, 1, rank, 1}, s);
  });
}

}  // namespace

void list_nonzero(i64* out, i64 capacity, const Array& mask) {
  for_each_block(mask, capacity, 8, [=](const MaskBlock& block, Scratch& s) {
    const i64 count = block.list(s);
    for (i64 i = 0; i < count; ++i) out[block.rank + i] = block.first + s.picks[i];
    return count;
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
  for_each_block(mask, capacity, 2 * row, [&](const MaskBlock& block, Scratch& s) {
    const Columns all{0, to.width()};
    const auto [flags, first, n, rank, most] = block;
    if (words && row >= 4) {
      return microkernels->move.compress(to.in_place({rank, 1}, all), most,
                                         from.in_place({first, 1}, all), flags, n, row);
    }
    const i64 count = block.list(s);
    if (words) {
      const char* slots = reinterpret_cast<const char*>(s.picks);
      return microkernels->move.pick(
          to.in_place({rank, 1}, all),
          {slots, 4, count, kMaskBlock, kMaskBlock, from.in_place({first, 1}, all), row, false,
           count, max(count, 8), Picks::streamed});
    }
    std::copy_n(s.picks, count, s.list);
    if (count) copy_rows(to, {rank, count}, from, {first, count, s.list}, all, s);
    return count;
  });
}

}  // namespace fx
