// A window over some keys that have been sorted once, which tells the rank of any among its own.
#pragma once
#include "results.h"
#include "sorter.h"

namespace fx {

// It is a Fenwick tree of the counts of the distinct keys, so each step takes logarithmic time.
class RankCounter {
 public:
  // Sorts these keys, and empties the window. `flags` is null if all are present.
  void load(const KeyLoops& loops, const char* keys, const u8* flags, i64 n) {
    if (n >> 31) throw std::bad_alloc();  // it would take 60 GB
    sorter_.sort(loops, keys, n);
    numbers_.resize(n), flags_ = flags, census_ = {};
    u32 distinct = 0;
    for (i64 rank = 0; rank < n; checkpoint_at(++rank))
      numbers_[sorter_.place(rank)] = distinct += rank == 0 || !sorter_.is_tied(rank);
    counts_.assign(distinct + 1, 0), tree_.assign(distinct + 1, 0);
  }

  void add(i64 place) { change(place, 1); }
  void remove(i64 place) { change(place, -1); }
  // Adds the average rank of a place, which is in the window.
  void pick(i64 place, Picked& picked) const {
    i64 below = 0;
    for (u32 node = numbers_[place] - 1; node; node &= node - 1) below += tree_[node];
    picked.add_rank(2 * below + counts_[numbers_[place]], flag(place), census_);
  }

 private:
  u8 flag(i64 place) const { return flags_ ? flags_[place] : u8(kPresent); }
  void change(i64 place, int by) {
    census_.change(flag(place), by);
    if (flag(place) != kPresent) return;
    counts_[numbers_[place]] += by;
    for (size_t node = numbers_[place]; node < tree_.size(); node += node & -node)
      tree_[node] += by;
  }

  Sorter sorter_;
  std::vector<u32> numbers_, counts_, tree_;  // a key's number counts the distinct ones, from 1
  const u8* flags_ = nullptr;
  Census census_;
};

}  // namespace fx
