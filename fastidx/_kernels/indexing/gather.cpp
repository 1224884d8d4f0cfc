// Gather: copies the rows that an index names.
#include "../core/along.h"
#include "../core/strips.h"

namespace fx {
namespace {

// Copies single items between dense arrays straight from a direct index, without decoding it.
struct Picker {
  const Labels::DirectIndex direct;
  const bool shared;
  const i64 line, size;
  const Operand &to, &from;
  const Picks::Reads reads;

  // Returns the first entry that it has not copied: one that needs the bounds mode, or `end`.
  i64 run(i64 at, i64 end) const {
    const i64 slot_size = size_of(direct.kind);
    const bool is_signed = direct.kind <= Kind::int64;
    const i64 limit = is_signed && slot_size < 8 ? min(direct.extent, i64(1) << (8 * slot_size - 1))
                                                 : direct.extent;
    for (bool more = direct.count > 0; more && at < end;) {
      const i64 n = min(end - at, kPicksAtOnce);
      const i64 done = microkernels->move.pick(
          to.in_place({at, 1}, {0, to.width()}),
          {direct.index + (shared ? at % line : at) * slot_size, slot_size, n, direct.extent, limit,
           from.in_place({at / line * direct.extent, 1}, {0, to.width()}), size, shared,
           line - at % line, line, reads});
      at += done, more = done == n;
      checkpoint(done);
    }
    return at;
  }
};

// A copy of the rows of `from`, dense in `memory`.
Operand in_order(const Operand& from, i64 rows, char* memory, const ScratchPool& pool) {
  Array dense;
  dense.given = true, dense.data = memory, dense.type = from.type(), dense.ndim = 2;
  dense.shape[0] = rows, dense.shape[1] = from.width();
  dense.strides[0] = from.width() * dense.type.size, dense.strides[1] = dense.type.size;
  Matrix matrix(dense);
  matrix.entries.push(0), matrix.columns.push(1);
  const Operand copy(dense, matrix);
  parallel_ranges(pool, rows, [&](i64 begin, i64 end, Scratch& s) {
    copy_rows(copy, {begin, end - begin}, from, {begin, end - begin}, {0, from.width()}, s);
  });
  return copy;
}

}  // namespace

void gather(const Array& out, const Array& a, const Indexing& ix, const Array& fill, bool fresh) {
  const i64 size = out.size();
  const i64 index_bytes = ix.index ? mul_sat(ix.index->size(), ix.index->type.size) : 0;
  const ScratchPool pool(workers_for(mul_sat(size, out.type.size + 4) + index_bytes));
  if (!fresh || size == 0 || out.type.size == 0) Labels::validate(a, ix, pool);
  if (size == 0 || out.type.size == 0) return;
  Data result;
  result.array = out;
  const IndexLayout layout(a, ix, result, true);
  const Labels labels(a, ix, layout);
  const Operand to(out, layout.work), filler(fill, layout.work);
  Operand from(a, layout.table);
  // A small table whose rows are spread out, and picked many times, is first put in order.
  const i64 row = from.width() * from.type().size;
  const bool reorders = layout.batches == 1 && !from.has_dense_rows() &&
                        layout.entries >= kPicksToReorder * layout.slots &&
                        mul_sat(layout.slots, row) <= resident_bytes();
  const Buffer<char> ordered(reorders ? layout.slots * row : 0);
  if (ordered.get()) from = in_order(from, layout.slots, ordered.get(), pool);
  // Where most of a small batch will be picked, reading all of it in order is faster.
  const i64 batch_bytes = mul_sat(layout.slots, row);
  const bool streams = layout.batches > 1 && layout.entries >= kStreamedEntries &&
                       batch_bytes <= min(tuning.cached_bytes, 64 * layout.entries);
  if (streams) from.assume_cached();
  // Strided rows are taken in strips, whose part of `a` can stay in cache.
  const i64 width = from.has_dense_rows()
                        ? kDenseStrip
                        : clamp(resident_bytes() / mul_sat(layout.slots + 1, from.type().size),
                                kNarrowestStrip, kWidestStrip);
  const i64 block = layout.shared && layout.batches > 1 && layout.entries > tuning.block
                        ? kSharedBlocks * tuning.block
                        : tuning.block;
  const i64 entries = layout.batches * layout.entries, slots = layout.batches * layout.slots;
  const bool copies =
      to.reads_as(from.kind()) && !from.type().swapped && to.dense_ahead(0) >= entries;
  const bool words = copies && row <= 8 && slots > 0 && from.dense_ahead(0) >= slots;
  const Picker picker{words ? labels.direct_batches(layout) : Labels::DirectIndex{},
                      layout.shared,
                      layout.entries,
                      row,
                      to,
                      from,
                      streams                             ? Picks::streamed
                      : batch_bytes > tuning.cached_bytes ? Picks::scattered
                                                          : Picks::cached};
  if (picker.direct.count == 0 && AlongTiles::suit(a, ix, layout, result))
    return std::make_unique<AlongTiles>(a, ix, out)->gather(pool);
  const bool past_cache = mul_sat(entries, row) >= streamed_bytes() && row >= kStreamedRow &&
                          (row | std::uintptr_t(out.data)) % kStreamedUnit == 0 && copies &&
                          to.width() <= width && from.has_dense_rows();
  for_each_range(entries, to.width(), width, pool, [&](i64 begin, i64 end, Columns c, Scratch& s) {
    labels.blocks(picker.run(begin, end), end, block, s, [&](i64 first, Labels::Slots found) {
      if (streams && first % layout.entries == 0)
        from.prefetch({first / layout.entries * layout.slots, layout.slots});
      Entries here{first, found.slots.count};
      if (found.drops) {
        const Entries dropped = Labels::list_dropped(first, found.slots, s);
        copy_rows(to, dropped, filler, dropped, c, s);
        here = Labels::keep_present(first, found.slots, s);
      }
      if (past_cache && !found.drops)
        microkernels->move.stream(to.in_place(here, c), from.locate(found.slots, s), row);
      else copy_rows(to, here, from, found.slots, c, s);
    });
  });
}

}  // namespace fx
