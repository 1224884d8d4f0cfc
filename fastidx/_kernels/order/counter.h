// Windows over some keys that have been sorted once. Each counts how often it holds each key, with
// a tree over those counts, so that a step takes logarithmic time.
#pragma once
#include "results.h"
#include "sorter.h"

namespace fx {

class KeyCounts {
 protected:
  // Sorts these keys, and empties the window. `flags` is null if all are present.
  void load(const KeyLoops& loops, const char* keys, const u8* flags, i64 n) {
    if (n >> 31) throw std::bad_alloc();  // it would take 60 GB
    sorter_.sort(loops, keys, n);
    numbers_.resize(n), flags_ = flags, census_ = {};
    u32 distinct = 0;
    for (i64 rank = 0; rank < n; checkpoint_at(++rank))
      numbers_[sorter_.place(rank)] = distinct += rank == 0 || !sorter_.is_tied(rank);
    counts_.assign(distinct + 1, 0);
  }
  u8 flag(i64 place) const { return flags_ ? flags_[place] : u8(kPresent); }
  // Returns whether a count has changed.
  bool count(i64 place, int by) {
    census_.change(flag(place), by);
    if (flag(place) == kPresent) counts_[numbers_[place]] += by;
    return flag(place) == kPresent;
  }

  Sorter sorter_;
  std::vector<u32> numbers_, counts_;  // a key's number counts the distinct ones, from 1
  const u8* flags_ = nullptr;
  Census census_;
};

// Tells the rank of any of its keys, by a Fenwick tree.
class RankCounter : KeyCounts {
 public:
  void load(const KeyLoops& loops, const char* keys, const u8* flags, i64 n) {
    KeyCounts::load(loops, keys, flags, n), tree_.assign(counts_.size(), 0);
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
  void change(i64 place, int by) {
    if (!count(place, by)) return;
    for (size_t node = numbers_[place]; node < tree_.size(); node += node & -node)
      tree_[node] += by;
  }
  std::vector<u32> tree_;
};

// Tells the number of its distinct keys, and the most frequent one, by a tournament.
class ModeCounter : KeyCounts {
 public:
  explicit ModeCounter(bool wants_mode) : wants_mode_(wants_mode) {}
  void load(const KeyLoops& loops, const char* keys, const u8* flags, i64 n) {
    KeyCounts::load(loops, keys, flags, n), distinct_ = 0;
    if (!wants_mode_) return;
    tree_.assign(2 * counts_.size(), 0), keys_.resize(counts_.size());
    for (i64 i = 0; i < n; checkpoint_at(++i)) keys_[numbers_[i]] = word_at(keys, i, loops.size);
  }
  void add(i64 place) { change(place, 1); }
  void remove(i64 place) { change(place, -1); }
  void pick(Picked& picked) const {
    if (picked.add_if_settled(census_)) return;
    const u64 best = wants_mode_ ? tree_[1] : 0;
    picked.add(KeyRuns{best >> 32 ? keys_[u32(~best)] : 0, i64(best >> 32), distinct_});
  }

 private:
  void change(i64 place, int by) {
    if (!count(place, by)) return;
    const u32 number = numbers_[place], own = counts_[number];
    distinct_ += by * (own == u32(by > 0));
    if (!wants_mode_) return;
    size_t node = counts_.size() + number;
    for (tree_[node] = u64(own) << 32 | u32(~number); node > 1; node /= 2)
      tree_[node / 2] = std::max(tree_[node], tree_[node ^ 1]);
  }

  bool wants_mode_;
  i64 distinct_ = 0;
  std::vector<u64> keys_;  // by their numbers
  std::vector<u64> tree_;  // a count, above the complement of a number: the lowest key wins a tie
};

}  // namespace fx
