// Order statistics of slices that are each taken on their own, and its strategies.
#pragma once
#include <optional>

#include "../core/chunks.h"
#include "../core/threads.h"
#include "results.h"

namespace fx {

// The same ranges in each of several batches. Slice k is range k % count of batch k / count.
struct Slices {
  Ranges ranges;
  i64 batches, entries, slots;  // the last two per batch

  Entries entries_of(i64 batch, i64 start, i64 stop) const {
    return entries_between(ranges, batch * entries, start, stop);
  }
  i64 slot_of(i64 batch, i64 k) const {
    return batch * slots + (ranges.targets ? ranges.targets[k] : k);
  }
};

// Finds the statistic of keys in memory. Each thread needs its own.
class Selector {
 public:
  explicit Selector(const Results& results) : results_(results) {}

  // `keys` has a spare word. With `spoil`, it may be changed.
  void pick(char* keys, i64 n, const Census&, bool spoil, Picked&);
  // The keys of some ascending ranks.
  const u64* select(char* keys, i64 n, const std::vector<i64>& ranks, bool spoil);

 private:
  void make_room(i64 n, bool spoil);

  const Results& results_;
  Buffer<char> first_, second_;
  i64 room_[2] = {};
  std::vector<i64> ranks_;
  std::vector<u64> found_;
};

// Adds the result for `count` values, given the keys of the ranks that Results::list_ranks lists.
void add_found(Picked&, i64 count, const std::vector<i64>& ranks, const u64* found);

// These take one slice of some columns, on all of the workers, and add a result for each column.
// By counting each value, for a type of at most 16 bits.
void order_by_counting(const Results&, Entries, Columns, Picked&, const Workers&);
// By reading it where it lies, or else by a copy.
void order_long_slice(const Results&, Entries, Columns, Picked&, const Workers&);

}  // namespace fx
