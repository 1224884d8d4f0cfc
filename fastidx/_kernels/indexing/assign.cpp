// Scatter with the op "set": the last entry that names a slot gives it its whole row.
#include <cstring>

#include "../core/along.h"
#include "../core/partition.h"
#include "../core/sort.h"

namespace fx {
namespace {

// Writes the numbers of a block's entries, from `at` on, into the table of their slots.
template <class Entry> void note_entries(Entry* table, i64 slots, Entries block, i64 at) {
  const i64 base = block.first, n = block.count, *const list = block.list;
  const auto place = [=](i64 i) { return table + (list[i] == kDropped ? slots : base + list[i]); };
  i64 i = 0;
  if (slots * i64(sizeof(Entry)) > nearly_cached_bytes())
    for (; i + kWritesAhead < n; ++i)
      prefetch_line(place(i + kWritesAhead)), *place(i) = Entry(at + i);
  for (; i < n; ++i) *place(i) = Entry(at + i);
}

struct Assignment {
  const IndexLayout& layout;
  const Operand &to, &from;
  const ScratchPool& pool;
  const Columns columns{0, to.width()};
  const i64 entries = layout.batches * layout.entries, slots = layout.batches * layout.slots;
  const i64 row = to.width() * to.type().size;

  // Writes every entry in turn. Threads can share only batches, or columns of a few wide rows.
  void in_order(const Labels& labels) const {
    const i64 parts = Workers(pool).tasks(layout.batches);
    const i64 strips = clamp(Workers(pool).tasks(row / kSetStripBytes) / parts, 1, columns.count);
    parallel_for(pool, parts * strips, [&](i64 task, int worker) {
      Scratch& s = pool[worker];
      const auto entry = [&](i64 k) {
        return share(layout.batches, task / strips + k, parts) * layout.entries;
      };
      const auto column = [&](i64 k) { return share(columns.count, task % strips + k, strips); };
      write(labels, entry(0), entry(1), {column(0), column(1) - column(0)}, s);
    });
  }

  // With slots that ascend, threads can share the entries too, if they cut between slots.
  void ascending(const Labels& labels) const {
    const Part all{0, entries, 0, slots};
    parallel_ranges(pool, entries, [&](i64 begin, i64 end, Scratch& s) {
      const auto cut = [&](i64 at) {
        if (at == entries) return at;
        return first_entry_from(labels, all, labels.decode(at, 1, s.slots, s).slots[0], s);
      };
      write(labels, cut(begin), cut(end), columns, s);
    });
  }

  void write(const Labels& labels, i64 begin, i64 end, Columns c, Scratch& s) const {
    labels.blocks(begin, end, tuning.block, s, [&](i64 at, Labels::Slots block) {
      const Entries here =
          block.drops ? Labels::keep_present(at, block.slots, s) : Entries{at, block.slots.count};
      copy_rows(to, block.slots, from, here, c, s);
    });
  }

  // Copies the winners' rows. winner(k, slot) sets the k-th slot, and returns its entry or -1.
  template <class Winner> void copy_winners(i64 count, i64 batches, Winner winner) const {
    parallel_ranges(pool, batches * count, [&](i64 begin, i64 end, Scratch& s) {
      i64 batch = begin < end ? begin / count : 0, k = begin - batch * count;
      for (i64 at = begin; at < end;) {
        i64 n = 0;
        for (const i64 stop = min(end, at + tuning.block); at < stop; ++at) {
          const i64 entry = winner(k, s.slots[n]);
          s.entries[n] = entry + batch * layout.entries, s.slots[n] += batch * layout.slots;
          n += entry >= 0;
          if (++k == count) k = 0, ++batch;
        }
        copy_rows(to, {0, n, s.slots}, from, {0, n, s.entries}, columns, s);
        checkpoint(tuning.block - n);
      }
    });
  }

  // Notes each slot's last entry in a table per stripe of the index.
  template <class Entry> void by_table(const Labels& labels, const Part& part, i64 batches) const {
    const i64 stripes = clamp(part.entries / part.slots / 2, 1, pool.size());
    const i64 size = part.slots + 64;  // with a place for dropped entries, and a line to spare
    const Buffer<Entry> last(mul_sat(stripes, size));
    parallel_for(pool, stripes, [&](i64 stripe, int worker) {
      Entry* const table = last.get() + stripe * size;
      fill_in_pieces(table, size, Entry(-1));
      labels.blocks(share(part.entries, stripe, stripes), share(part.entries, stripe + 1, stripes),
                    tuning.block, pool[worker], [&](i64 at, Labels::Slots block) {
                      note_entries(table, part.slots, block.slots, at);
                    });
    });
    copy_winners(part.slots, batches, [&](i64 k, i64& slot) {
      i64 entry = -1;
      for (i64 stripe = 0; stripe < stripes; ++stripe)
        entry = max(entry, i64(last[stripe * size + k]));
      slot = k;
      return entry;
    });
  }

  void by_groups(const Groups& groups, i64 batches) const {
    copy_winners(groups.count, batches, [&](i64 k, i64& slot) {
      const i64 last = groups.offsets[k + 1] - 1;
      slot = groups.unique[k];
      return groups.order ? groups.order[last] : last;
    });
  }

  // Sorts the narrow rows themselves into buckets, each of which is then written in order.
  void by_partition(const Labels& labels) const {
    const int shift =
        log2_up(min(tuning.cached_bytes / row, slots / kBucketsPerThread / pool.size()));
    Partition<u32> partition(entries, slots, shift, row, false, pool.size());
    partition.fill(labels, {0, entries, 0, slots}, min(tuning.block, kTile / columns.count), pool,
                   [&](Entries here, Scratch& s) {
                     return to.encode(from.read(here, columns, from.kind(), s.values, s),
                                      from.kind(), here.count * columns.count, s.mask);
                   });
    parallel_for(pool, partition.buckets(), [&](i64 bucket, int worker) {
      Scratch& s = pool[worker];
      partition.pieces(bucket, 0, partition.tiles(), [&](const auto& piece) {
        for (i64 at = 0; at < piece.count; at += tuning.block) {
          const i64 n = min(tuning.block, piece.count - at);
          std::copy_n(piece.keys + at, n, s.slots);
          to.write_raw({bucket << partition.shift(), n, s.slots}, columns,
                       piece.payloads + at * row, s);
        }
        checkpoint(piece.count);
      });
    });
  }
};

}  // namespace

void assign(const Array& out, const Indexing& ix, const Data& values) {
  const IndexLayout layout(out, ix, values, true);
  const Source source(values, layout.work, Kind::uint8);
  const Operand to(out, layout.table);
  const i64 entries = layout.batches * layout.entries, row = to.width() * to.type().size;
  const ScratchPool pool(workers_for(mul_sat(entries, 16 + row)));
  if (entries == 0 || out.size() == 0 || row == 0) return Labels::validate(out, ix, pool);
  const Assignment job{layout, to, source.values(), pool};
  if (ix.plan.offsets) return job.by_groups(ix.plan, layout.batches);

  const Labels labels(out, ix, layout, &source);
  const i64 batches = layout.shared ? layout.batches : 1;
  const Part part =
      layout.shared ? Part{0, layout.entries, 0, layout.slots} : Part{0, entries, 0, job.slots};
  const bool wide = row > kWideSetRow, small = entries < tuning.block && row < tuning.tile;
  // Finding the winners first saves copying the losers, if the table costs less than they would.
  const bool crowded = wide ? part.slots <= kWinnersRatio * part.entries
                            : layout.shared && kWinnersRatio * part.slots <= part.entries &&
                                  part.slots * 8 <= tuning.private_bytes;
  if (crowded && !small) {
    return part.entries >> 31 ? job.by_table<i64>(labels, part, batches)
                              : job.by_table<i32>(labels, part, batches);
  }
  if (AlongTiles::suit(out, ix, layout, values)) {
    const auto tiles = std::make_unique<AlongTiles>(out, ix, values.array);
    if (pool.size() <= kDirectSetThreads * tiles->independent_parts())
      return Labels::validate(out, ix, pool), tiles->assign(pool);
  }
  const bool serial = layout.batches < pool.size() && !small;
  if (SortedLabels sorted; serial && looks_like_runs(labels, part, kShortestSetRun, pool) &&
                           group_ascending(labels, part, pool, sorted))
    return job.by_groups(sorted.groups, batches);
  if (serial && layout.batches == 1 && ascends(labels, part, pool)) return job.ascending(labels);
  if (serial && wide) return job.by_groups(group_by_slot(labels, part, pool).groups, batches);
  if (serial &&
      (pool.size() > kDirectSetThreads || mul_sat(job.slots, row) > direct_set_bytes(pool.size())))
    return job.by_partition(labels);
  Labels::validate(out, ix, pool);
  job.in_order(labels);
}

}  // namespace fx
