// The second half of a softmax, which gathers the peak and the factor of each value's group.
#include <cstring>

#include "../core/labels.h"
#include "../core/strips.h"

namespace fx {
namespace {

// Works on blocks of at most `block` entries by `width` columns.
struct Softmax {
  const Source source;
  const Operand to, table;
  const i64 width = min(to.width(), kSoftmaxBlock), block = kSoftmaxBlock / width;

  Softmax(const Array& out, const Data& values, const Array& scales, const IndexLayout& layout)
      : source(values, layout.work, Kind::float64),
        to(out, layout.work),
        table(scales, layout.table) {}

  void zero(Entries entries, Columns c, Scratch& s) const {
    std::memset(s.values, 0, entries.count * c.count * to.type().size);
    if (entries.count) to.write_raw(entries, c, s.values, s);
  }

  // Zeroes the entries that a view has dropped, and leaves them out of both lists.
  void zero_dropped(Entries& entries, Entries& slots, Columns c, Scratch& s) const {
    const u8* dropped = source.dropped(entries, s);
    i64 kept = 0;
    for (i64 i = 0; i < entries.count; ++i) {
      s.list[i - kept] = s.entries[kept] = entries[i], s.slots[kept] = slots[i];
      kept += !dropped[i];
    }
    zero({0, entries.count - kept, s.list}, c, s);
    entries = {0, kept, s.entries}, slots = {0, kept, s.slots};
  }

  void scale(Entries entries, Entries slots, Columns c, Scratch& s) const {
    if (entries.count == 0) return;
    const char* x = source.read(entries, c, s).data;
    const char* scales = table.read(slots, c, Kind::complex128, s.weights, s);
    microkernels->value.softmax(s.mask, x, scales, entries.count * c.count);
    to.write(entries, c, s.mask, Kind::float64, s);
  }
};

// Goes through the entries that are in groups, one batch after another, with their groups' slots.
class GroupedEntries {
 public:
  GroupedEntries(const Groups& groups, i64 entries) : g_(groups), entries_(entries) {}

  // Calls visit(entries, slots) on blocks of the places begin .. end - 1. A block is a part of one
  // batch, or whole batches; then its lists serve for the next one too.
  template <class Visit> void blocks(i64 begin, i64 end, i64 most, Scratch& s, Visit visit) const {
    const i64 first = g_.offsets[0], length = g_.offsets[g_.count] - first;
    const bool consecutive = !g_.order && length == entries_;
    i64 *const slots = s.bounds, *const list = s.part, listed = 0, group = 0;
    for (i64 at = begin, n; at < end; at += n) {
      const i64 batch = at / length, start = first + at % length, base = batch * entries_;
      n = min(most, end - at);
      if (start > first || n < length) {
        n = min(n, first + length - start), listed = 0;
        group = number(slots, start, n, start > first ? group : 0);
        visit(g_.order ? Entries{base, n, g_.order + start} : Entries{base + start, n},
              Entries{batch * g_.count, n, slots});
        continue;
      }
      n -= n % length;
      if (listed < n) {
        number(slots, first, length, 0);
        for (i64 i = 0; i < length; ++i) list[i] = g_.order ? g_.order[first + i] : first + i;
        for (i64 i = length; i < n; ++i)
          slots[i] = slots[i - length] + g_.count, list[i] = list[i - length] + entries_;
        listed = n;
      }
      visit(Entries{base, n, consecutive ? nullptr : list}, Entries{batch * g_.count, n, slots});
    }
  }

 private:
  // Writes the groups of n places of one batch, and returns the last; `k` is 0 or such a result.
  // Each group marks its start and a running maximum fills the rest, since the end of a loop over
  // each short group would be mispredicted.
  i64 number(i64* groups, i64 start, i64 n, i64 k) const {
    const i64* const offsets = g_.offsets;
    if (k == 0) k = std::upper_bound(offsets, offsets + g_.count, start) - offsets - 1;
    std::fill_n(groups, n, k);
    if (offsets[k + 1] >= start + n) return k;
    while (offsets[k + 1] < start + n) ++k, groups[offsets[k] - start] = k;
    for (i64 i = 0, group = 0; i < n; ++i) groups[i] = group = max(group, groups[i]);
    return k;
  }

  const Groups& g_;
  const i64 entries_;  // per batch
};

}  // namespace

void softmax(const Array& out, const Data& values, const Array& scales, const Indexing& ix) {
  if (out.size() == 0) return;
  const ScratchPool pool(workers_for(mul_sat(out.size(), 32)));
  const IndexLayout layout(scales, ix, values, false);
  const Softmax job(out, values, scales, layout);
  const Labels labels(scales, ix, layout, &job.source);
  const auto visit = [&](i64 begin, i64 end, Columns c, Scratch& s) {
    labels.blocks(begin, end, job.block, s, [&](i64 first, Labels::Slots block) {
      Entries here{first, block.slots.count};
      if (block.drops) {
        job.zero(Labels::list_dropped(first, block.slots, s), c, s);
        here = Labels::keep_present(first, block.slots, s);
      }
      job.scale(here, block.slots, c, s);
    });
  };
  for_each_range(layout.batches * layout.entries, job.to.width(), job.width, pool, visit);
}

void softmax_groups(const Array& out, const Data& values, const Array& scales, int axis,
                    int entry_dims, const Groups& groups) {
  if (out.size() == 0) return;
  const ScratchPool pool(workers_for(mul_sat(out.size(), 32)));
  Indexing ix;
  ix.shape = out, ix.axis = axis, ix.axes = 1, ix.entry_dims = entry_dims;
  const IndexLayout layout(scales, ix, values, false);
  const Softmax job(out, values, scales, layout);
  const i64 first = groups.offsets[0], grouped = groups.offsets[groups.count] - first;
  // Which entries an order leaves out is not known, so then all start as 0.
  const i64 spared = groups.order ? 0 : grouped, rest = layout.entries - spared;
  const auto zero = [&](i64 begin, i64 end, Columns c, Scratch& s) {
    for (i64 at = begin, batch = begin / rest, within = begin % rest; at < end;) {
      const i64 n = min(job.block, end - at);
      for (i64 i = 0; i < n; ++i) {
        s.list[i] = batch * layout.entries + within + (within < first ? 0 : spared);
        if (++within == rest) within = 0, ++batch;
      }
      job.zero({0, n, s.list}, c, s);
      checkpoint(n * c.count);
      at += n;
    }
  };
  const GroupedEntries list(groups, layout.entries);
  const auto scale = [&](i64 begin, i64 end, Columns c, Scratch& s) {
    list.blocks(begin, end, job.block, s, [&](Entries here, Entries slots) {
      checkpoint(here.count * c.count);
      if (job.source.drops()) job.zero_dropped(here, slots, c, s);
      job.scale(here, slots, c, s);
    });
  };
  if (grouped < layout.entries)
    for_each_range(layout.batches * rest, job.to.width(), job.width, pool, zero);
  if (grouped > 0) for_each_range(layout.batches * grouped, job.to.width(), job.width, pool, scale);
}

}  // namespace fx
