// Gather, and softmax, which gathers each value's scale.
#include <cstring>

#include "core/labels.h"

namespace fx {
namespace {

// Calls visit(begin, end, columns, scratch) in parallel, on ranges of the entries by at most
// `width` columns that cover the work.
template <class Visit>
void for_each_range(i64 entries, i64 columns, i64 width, const Crew& crew, Visit visit) {
  const i64 tiles = divide_up(columns, width),
            parts = clamp(divide_up(crew.tasks(times(entries, tiles)), tiles), 1, entries);
  parallel_for(crew, tiles * parts, [&](i64 task, int worker) {
    const i64 first = task / parts * width, part = task % parts;
    visit(share(entries, part, parts), share(entries, part + 1, parts),
          Columns{first, min(width, columns - first)}, crew[worker]);
  });
}

// Copies single items between dense arrays straight from a plain index, without decoding it.
struct Picker {
  const Labels::Plain plain;
  const bool shared;
  const i64 line, size;
  const Operand &to, &from;
  const Picks::Reads reads;

  // Returns the first entry that it has left: one that needs the bounds mode, or `end`.
  i64 run(i64 at, i64 end) const {
    for (bool more = plain.count > 0; more && at < end;) {
      const i64 n = min(end - at, 32 * kTile);
      const i64 done = leaves->move.pick(
          to.in_place({at, 1}, {0, to.width()}),
          {plain.index + (shared ? at % line : at) * (plain.long_slots ? 8 : 4), plain.long_slots,
           n, plain.extent, from.in_place({at / line * plain.extent, 1}, {0, to.width()}), size,
           shared, line - at % line, line, reads});
      at += done, more = done == n;
      checkpoint(done);
    }
    return at;
  }
};

// Lists the dropped entries of a block in scratch.list.
Entries list_dropped(i64 first, Entries slots, Scratch& s) {
  i64 count = 0;
  for (i64 i = 0; i < slots.count; ++i) {
    s.list[count] = i;
    count += slots.list[i] == kDropped;
  }
  return {first, count, s.list};
}

// A copy of the rows of `from`, dense in `memory`.
Operand in_order(const Operand& from, i64 rows, char* memory, const Team& team) {
  Array dense;
  dense.given = true, dense.data = memory, dense.type = from.type(), dense.ndim = 2;
  dense.shape[0] = rows, dense.shape[1] = from.width();
  dense.strides[0] = from.width() * dense.type.size, dense.strides[1] = dense.type.size;
  Matrix matrix(dense);
  matrix.entries.push(0), matrix.columns.push(1);
  const Operand copy(dense, matrix);
  parallel_ranges(team, rows, [&](i64 begin, i64 end, Scratch& s) {
    copy_rows(copy, {begin, end - begin}, from, {begin, end - begin}, {0, from.width()}, s);
  });
  return copy;
}

}  // namespace

void gather(const Array& out, const Array& a, const Indexing& ix, const Array& fill, bool fresh) {
  const i64 size = out.size();
  const Team team(workers_for(times(size, out.type.size + 4)));
  if (!fresh || size == 0 || out.type.size == 0) Labels::validate(a, ix, team);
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
                        layout.entries >= 2 * layout.slots &&
                        times(layout.slots, row) <= tuning.private_bytes / 4;
  const Buffer<char> ordered(reorders ? layout.slots * row : 0);
  if (ordered.get()) from = in_order(from, layout.slots, ordered.get(), team);
  // Where most of a small batch will be picked, reading all of it in order is faster.
  const i64 batch_bytes = times(layout.slots, row);
  const bool streams = layout.batches > 1 && layout.entries >= 64 &&
                       batch_bytes <= min(tuning.cached_bytes, 64 * layout.entries);
  if (streams) from.assume_cached();
  // Strided rows are taken in strips, whose part of `a` can stay in cache.
  const i64 width =
      from.has_dense_rows()
          ? 16 * kTile
          : clamp(tuning.private_bytes / 4 / times(layout.slots + 1, from.type().size), 16, 256);
  const i64 block = layout.shared && layout.batches > 1 && layout.entries > tuning.block
                        ? 4 * tuning.block
                        : tuning.block;
  const i64 entries = layout.batches * layout.entries, slots = layout.batches * layout.slots;
  const bool words = row <= 8 && to.reads_as(from.kind()) && !from.type().swapped && slots > 0 &&
                     to.dense_ahead(0) >= entries && from.dense_ahead(0) >= slots;
  const Picker picker{words ? labels.plain_batches(layout) : Labels::Plain{},
                      layout.shared,
                      layout.entries,
                      row,
                      to,
                      from,
                      streams                             ? Picks::streamed
                      : batch_bytes > tuning.cached_bytes ? Picks::scattered
                                                          : Picks::cached};
  for_each_range(entries, to.width(), width, team, [&](i64 begin, i64 end, Columns c, Scratch& s) {
    labels.blocks(picker.run(begin, end), end, block, s, [&](i64 first, Labels::Slots found) {
      if (streams && first % layout.entries == 0)
        from.prefetch({first / layout.entries * layout.slots, layout.slots});
      Entries here{first, found.slots.count};
      if (found.drops) {
        const Entries dropped = list_dropped(first, found.slots, s);
        copy_rows(to, dropped, filler, dropped, c, s);
        here = Labels::keep_present(first, found.slots, s);
      }
      copy_rows(to, here, from, found.slots, c, s);
    });
  });
}

void softmax(const Array& out, const Data& values, const Array& scales, const Indexing& ix) {
  if (out.size() == 0) return;
  const Team team(workers_for(times(out.size(), 32)));
  const IndexLayout layout(scales, ix, values, false);
  const Source source(values, layout.work, Kind::float64);
  const Labels labels(scales, ix, layout, &source);
  const Operand to(out, layout.work), table(scales, layout.table);
  const i64 width = min(to.width(), 1024);
  const i64 entries = layout.batches * layout.entries;
  for_each_range(entries, to.width(), width, team, [&](i64 begin, i64 end, Columns c, Scratch& s) {
    labels.blocks(begin, end, 1024 / width, s, [&](i64 first, Labels::Slots block) {
      Entries here{first, block.slots.count};
      if (block.drops) {
        const Entries dropped = list_dropped(first, block.slots, s);
        std::memset(s.values, 0, dropped.count * c.count * out.type.size);
        if (dropped.count) to.write_raw(dropped, c, s.values, s);
        here = Labels::keep_present(first, block.slots, s);
        if (here.count == 0) return;
      }
      const char* x = source.read(here, c, s).data;
      const char* scale = table.read(block.slots, c, Kind::complex128, s.weights, s);
      leaves->value.softmax(s.mask, x, scale, here.count * c.count);
      to.write(here, c, s.mask, Kind::float64, s);
    });
  });
}

}  // namespace fx
