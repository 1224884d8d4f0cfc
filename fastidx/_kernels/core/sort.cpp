#include "sort.h"

#include <atomic>

#include "bucket_sort.h"

namespace fx {
namespace {

// The share of a sample's entries that have the slot of the one before, or -1 if any slot falls.
double sample_repeats(const Labels& labels, const Part& part, Scratch& s) {
  if (part.entries < tuning.sorted_entries) return -1;
  i64 last = 0, pairs = 0, repeats = 0;
  for (i64 k = 0; k < kSamples; ++k) {
    const i64 begin = share(part.entries, k, kSamples),
              n = min(kSampleLength, share(part.entries, k + 1, kSamples) - begin);
    if (n == 0) continue;
    const auto [slots, drops] = labels.decode(part.first + begin, n, s.slots, s);
    for (i64 i = 0; i < n; last = slots[i++]) {
      if (drops || slots[i] < last) return -1;
      if (i > 0) ++pairs, repeats += slots[i] == last;
    }
  }
  return pairs ? double(repeats) / double(pairs) : 1;
}

void publish(SortedLabels& result, i64 count, i64 entries, const i64* order) {
  result.offsets[count] = entries;
  result.groups = {count, result.unique.get(), result.offsets.get(), order};
}

i64* room_for_order(SortedLabels& result, Listing listing, i64 n) {
  return listing.room ? listing.room : (result.order = Buffer<i64>(n + 1)).get();
}

// The values of up to kTile entries, each at the start of a word.
const char* as_words(const Operand& values, Entries e, Scratch& s) {
  const i64 size = values.type().size;
  const char* own = values.in_place(e, kOneColumn);
  if (!own) values.read_raw(e, kOneColumn, s.values, s), own = s.values;
  if (size == 8) return own;
  microkernels->move.copy(s.states, 8, own, size, e.count, size);
  return s.states;
}

// One counting sort, where a count per slot and stripe of the index fits in cache.
SortedLabels group_by_counting(const Labels& labels, const Part& part, i64 stripes,
                               const Workers& workers, Listing listing) {
  const i64 size = round_up(part.slots + 1, 16);  // dropped entries count as one more slot
  const Buffer<u32> keys(part.entries), counts(stripes * size);
  const auto entry = [&](i64 stripe) { return share(part.entries, stripe, stripes); };
  parallel_for(workers, stripes, [&](i64 stripe, int worker) {
    u32* const count = counts.get() + stripe * size;
    std::fill_n(count, size, 0);
    labels.blocks(part.first + entry(stripe), part.first + entry(stripe + 1), tuning.block,
                  workers[worker], [&](i64 at, Labels::Slots block) {
                    const i64 n = block.slots.count;
                    u32* const key = keys.get() + (at - part.first);
                    microkernels->index.narrow(key, block.slots.list, n,
                                               part.base - block.slots.first, u32(part.slots));
                    for (i64 i = 0; i < n; ++i) ++count[key[i]];
                  });
  });
  SortedLabels result;
  const i64 most = min(part.slots, part.entries) + 2;
  i64* const order = room_for_order(result, listing, part.entries);
  result.unique = Buffer<i64>(most), result.offsets = Buffer<i64>(most);
  i64 *const unique = result.unique.get(), *const offsets = result.offsets.get(), groups = 0;
  u32 *const table = counts.get(), total = 0, kept = 0;
  for (i64 slot = 0, last = part.slots; slot <= last; ++slot) {
    unique[groups] = part.base + slot, offsets[groups] = kept = total;
    for (i64 at = slot; at < stripes * size; at += size) total += std::exchange(table[at], total);
    groups += total > kept && slot < last;
  }
  parallel_for(workers, stripes, [&](i64 stripe, int worker) {
    u32* const next = table + stripe * size;
    const u32* const key = keys.get();
    const i64 first = part.first, end = entry(stripe + 1);
    u32* const to = workers[worker].picks;
    for (i64 at = entry(stripe); at < end; at += kTile) {  // in two loops, as in Partition::place
      const i64 n = min(kTile, end - at);
      for (i64 i = 0; i < n; ++i) to[i] = next[key[at + i]]++;
      const auto place = [=](auto word) {
        for (i64 i = 0; i < n; ++i) {
          if (i + kWritesAhead < n) prefetch_line(order + to[i + kWritesAhead]);
          order[to[i]] = word(i);
        }
      };
      if (!listing.values) {
        place([=](i64 i) { return first + at + i; });
      } else {
        const char* const words = as_words(*listing.values, {first + at, n}, workers[worker]);
        place([=](i64 i) { return i64(word_at(words, i, 8)); });
      }
      checkpoint(n);
    }
  });
  publish(result, groups, kept, order);
  return result;
}

i64 label_tasks(const Part& part, const Workers& workers) {
  return max(workers.tasks(part.entries), min(part.entries / kLabelsPerTask, kMostLabelTasks));
}

// Calls visit(task, first entry, slots) on each block, for as long as the slots ascend, and returns
// whether they all did. The place before a block's list holds the slot before it.
template <class Visit>
bool visit_ascending(const Labels& labels, const Part& part, const Workers& workers, Visit visit) {
  if (sample_repeats(labels, part, workers[0]) < 0) return false;
  const i64 tasks = label_tasks(part, workers);
  std::atomic<bool> rising{true};
  parallel_for(workers, tasks, [&](i64 task, int worker) {
    Scratch& s = workers[worker];
    const i64 begin = share(part.entries, task, tasks), end = share(part.entries, task + 1, tasks);
    i64 last = -1;
    if (begin > 0) last = max(labels.decode(part.first + begin - 1, 1, s.slots, s).slots[0], -1);
    for (i64 at = begin; at < end && rising; at += tuning.block) {
      const i64 n = min(tuning.block, end - at);
      const auto [slots, drops] = labels.decode(part.first + at, n, s.slots + 1, s);
      s.slots[0] = last - slots.first;
      u64 falls = drops;
      for (i64 i = 0; i < n; ++i) falls |= (u64(s.slots[i + 1]) - u64(s.slots[i])) >> 63;
      if (falls) return void(rising = false);
      visit(task, at, slots);
      last = slots[n - 1];
      checkpoint(n);
    }
  });
  return rising;
}

// The same entries, with only the slots from their least to their greatest. Ids and times often lie
// in a small stretch of a huge range, and would otherwise all fall into one bucket of a partition.
Part measured(const Labels& labels, const Part& part, const Workers& workers) {
  std::vector<std::pair<u64, i64>> ends(workers.size, {UINT64_MAX, -1});
  const i64 tasks = label_tasks(part, workers);
  parallel_for(workers, tasks, [&](i64 task, int worker) {
    auto& own = ends[worker];
    const auto entry = [&](i64 k) { return part.first + share(part.entries, k, tasks); };
    labels.blocks(entry(task), entry(task + 1), tuning.block, workers[worker],
                  [&](i64, Labels::Slots block) {
                    u64 low = UINT64_MAX;  // kDropped is high if unsigned, and low if signed
                    i64 high = -1;
                    for (i64 i = 0; i < block.slots.count; ++i) {
                      low = std::min(low, u64(block.slots.list[i]));
                      high = max(high, block.slots.list[i]);
                    }
                    if (high < 0) return;
                    own.first = std::min(own.first, low + block.slots.first);
                    own.second = max(own.second, high + block.slots.first);
                  });
  });
  auto [low, high] = ends[0];
  for (const auto& own : ends) low = std::min(low, own.first), high = max(high, own.second);
  return high < 0 ? part : Part{part.first, part.entries, i64(low), high - i64(low) + 1, true};
}

}  // namespace

bool looks_like_runs(const Labels& labels, const Part& part, i64 length, const Workers& workers) {
  return sample_repeats(labels, part, workers[0]) >= 1 - 1 / double(length);
}

bool ascends(const Labels& labels, const Part& part, const Workers& workers) {
  return visit_ascending(labels, part, workers, [](i64, i64, Entries) {});
}

i64 first_entry_from(const Labels& labels, const Part& part, i64 slot, Scratch& s) {
  i64 low = part.first;
  for (i64 high = low + part.entries; low < high;) {
    const i64 middle = low + (high - low) / 2;
    if (labels.decode(middle, 1, s.slots, s).slots[0] < slot) low = middle + 1;
    else high = middle;
  }
  return low;
}

bool group_ascending(const Labels& labels, const Part& part, const Workers& workers,
                     SortedLabels& result) {
  std::vector<std::vector<Record>> changes(label_tasks(part, workers));
  const auto note = [&](i64 task, i64 at, Entries slots) {
    const i64* before = slots.list - 1;
    for (i64 i = 0; i < slots.count; ++i) {
      while (i + 8 < slots.count && before[i + 8] == before[i]) i += 8;
      if (before[i + 1] != before[i]) changes[task].push_back({slots[i], at + i});
    }
  };
  if (!visit_ascending(labels, part, workers, note)) return false;
  i64 count = 0;
  for (const auto& found : changes) count += found.size();
  result.unique = Buffer<i64>(count), result.offsets = Buffer<i64>(count + 1);
  count = 0;
  for (auto& found : changes) {
    for (const Record& change : found) {
      if (count && change.slot < result.unique[count - 1]) return false;
      if (count && change.slot == result.unique[count - 1]) continue;
      result.unique[count] = change.slot, result.offsets[count++] = change.entry;
    }
    checkpoint(found.size());
    found = std::vector<Record>();
  }
  if (count == 0 || result.offsets[0] != 0) return false;  // the index has changed meanwhile
  publish(result, count, part.entries, nullptr);
  return true;
}

SortedLabels group_by_slot(const Labels& labels, const Part& whole, const Workers& workers,
                           Listing listing) {
  SortedLabels result;
  if (group_ascending(labels, whole, workers, result)) return result;
  const bool is_sparse =
      whole.entries >= tuning.sorted_entries && whole.slots / tuning.sparse_ratio > whole.entries;
  const Part part = is_sparse ? measured(labels, whole, workers) : whole;
  const i64 stripes = clamp(part.entries / (part.slots / 2 + 1) / 2, 1, workers.size);
  // With few slots, the cache holds the line that each is writing, however long the order is.
  const bool streams = part.slots * 64 <= tuning.cached_bytes && part.entries < i64(1) << 32;
  if (!part.is_measured && part.slots <= min(kCountedRatio * part.entries, tuning.cached_bytes) &&
      (part.entries * 8 <= tuning.private_bytes || streams) &&
      workers.size <= kThreadsPerStripe * stripes) {
    return group_by_counting(labels, part, stripes, workers, listing);
  }
  const int shift = log2_up(divide_up(part.slots, max(1, part.entries / (2 * tuning.block))));
  Partition<u64> partition(part.entries, part.slots, int(min(shift, 62)), listing.values ? 8 : 0,
                           !listing.values, workers.size);
  partition.fill(labels, part, tuning.block, workers,
                 [&](Entries e, Scratch& s) { return as_words(*listing.values, e, s); });

  // Each bucket lists its groups where there is room for the most that it can have.
  const i64 buckets = partition.buckets();
  std::vector<i64> starts(buckets + 1, 0), room(buckets + 1, 0), found(buckets);
  for (i64 b = 0; b < buckets; ++b) {
    const i64 n = partition.records(b);
    starts[b + 1] = starts[b] + n, room[b + 1] = room[b] + min(n, partition.bucket_slots());
  }
  i64* const all = room_for_order(result, listing, starts[buckets]);
  result.unique = Buffer<i64>(room[buckets] + 1), result.offsets = Buffer<i64>(room[buckets] + 1);
  std::vector<BucketSorter> sorters(workers.size);
  parallel_for(workers, buckets, [&](i64 b, int worker) {
    const Bucket bucket{partition,
                        b,
                        part.base + (b << partition.shift()),
                        starts[b],
                        starts[b + 1] - starts[b],
                        all,
                        result.unique.get() + room[b],
                        result.offsets.get() + room[b]};
    found[b] = sorters[worker].sort(bucket, workers[worker]);
  });
  i64 count = 0;
  for (i64 b = 0; b < buckets; count += found[b++]) {
    if (count == room[b]) continue;
    copy_in_pieces(result.unique.get() + count, result.unique.get() + room[b], found[b]);
    copy_in_pieces(result.offsets.get() + count, result.offsets.get() + room[b], found[b]);
    checkpoint(found[b]);
  }
  publish(result, count, starts[buckets], all);
  return result;
}

void SortedLabels::move_to(i64* to_unique, i64* to_offsets) {
  const i64 count = std::exchange(groups, {}).count;
  copy_in_pieces(to_unique, unique.get(), count), unique = {};
  copy_in_pieces(to_offsets, offsets.get(), count + 1), offsets = {};
}

SortedLabels ascending_groups(const Array& index, i64 extent) {
  const ScratchPool pool(workers_for(mul_sat(index.size(), 16)));
  SortedLabels result;
  if (!group_ascending(Labels(index, extent, Bounds::drop), {0, index.size(), 0, extent}, pool,
                       result))
    result.groups = {};
  return result;
}

SortedLabels sort_labels(i64* order, const Array& sizes, const Indexing& ix, const Array& values) {
  const IndexLayout layout(sizes, ix, Data(), false);
  const ScratchPool pool(workers_for(mul_sat(layout.entries, 64)));
  const Operand listed(values, Flat(ix.shape));
  SortedLabels result =
      group_by_slot(Labels(sizes, ix, layout), {0, layout.entries, 0, layout.slots}, pool,
                    {order, listed ? &listed : nullptr});
  if (result.groups.order || listed) return result;
  parallel_ranges(pool, layout.entries, [=](i64 first, i64 last, Scratch&) {
    in_pieces(last - first, [=](i64 at, i64 end) {
      microkernels->index.ramp(order + first + at, end - at, first + at, 1);
    });
  });
  result.groups.order = order;
  return result;
}

}  // namespace fx
