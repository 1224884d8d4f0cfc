// Sorting the places of keys.
#pragma once
#include "../core/threads.h"
#include "microkernels.h"

namespace fx {

// Each item has a place in its low bits. As much of the place's key as fits goes above that, and
// what is then equal is sorted again by the rest. So the keys' vector sort does all the work, and
// equal keys keep their order.
class Sorter {
 public:
  // The keys are of the type of `loops`, and have a spare word. With `workers`, all of those help.
  void sort(const KeyLoops&, const char* keys, i64 n, bool descending = false,
            const Workers* = nullptr);

  i64 place(i64 rank) const { return items_[rank] & places_; }
  u64 key(i64 rank) const { return word_at(keys_, place(rank), size_); }
  // Whether the key of a rank equals that of the one before.
  bool is_tied(i64 rank) const { return has_equal_item(rank) && key(rank) == key(rank - 1); }
  // Where `tasks` like parts of the ranks 0 .. n - 1 start, and then n. None starts at a rank that
  // `joins` the one before it.
  template <class Joins> static std::vector<i64> cuts_between(i64 n, i64 tasks, Joins joins) {
    std::vector<i64> found(tasks + 1);
    for (i64 k = 1; k <= tasks; ++k) {
      i64& cut = found[k] = max(found[k - 1], share(n, k, tasks));
      while (cut < n && joins(cut)) checkpoint_at(++cut);
    }
    return found;
  }
  // Room for a word for each key, which the next sort spoils.
  u64* spare() const { return spare_.get(); }

 private:
  // Whether the part of its key that an item holds is that of the one before.
  bool has_equal_item(i64 rank) const { return (items_[rank] ^ items_[rank - 1]) <= places_; }
  u64 ordered(i64 place) const;
  // Returns whether different keys may have become equal items.
  bool pack(i64 begin, i64 end, bool is_whole, const Workers*);
  // Each item has `bits` bits below its constant top ones.
  void sort_items(i64 begin, i64 end, int bits, const Workers*);
  // Moves the items to the spare room in the order of their highest bits, and returns where each
  // value of those starts.
  std::vector<i64> distribute(i64 begin, i64 end, int bits, const Workers&);
  void sort_ties(i64 begin, i64 end);

  Buffer<u64> items_, spare_;
  const char* keys_ = nullptr;
  i64 room_ = 0, size_ = 0;
  int place_bits_ = 0;
  u64 places_ = 0, flip_ = 0, of_negative_ = 0;
};

// Calls visit(task, begin, end) on `tasks` parts of 0 .. n - 1: in parallel, or without workers
// once.
template <class Visit> void in_parts(const Workers* workers, i64 n, i64 tasks, Visit visit) {
  if (!workers) return visit(0, 0, n);
  parallel_for(*workers, tasks,
               [&](i64 k, int) { visit(k, share(n, k, tasks), share(n, k + 1, tasks)); });
}

}  // namespace fx
