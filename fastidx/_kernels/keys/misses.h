// The entries of a round whose keys the dictionary lacks. Each task of the round lists its own.
#pragma once
#include "codes.h"
#include "dictionary.h"
#include "reader.h"
#include "strings.h"

namespace fx {

// A run of entries with one key.
struct Miss {
  u64 word;
  u32 first, count;  // `first` counts from the start of the round
};

class Misses {
 public:
  // For rounds of up to so many entries, in tasks of tuning.key_task.
  explicit Misses(i64 entries) : misses_(entries) {}

  void start_round(i64 tasks) { lists_.assign(tasks, {}); }
  // A task writes its misses from `begin` on, and then says where they end.
  Miss* begin(i64 task) const { return misses_.get() + task * tuning.key_task; }
  void end_at(i64 task, const Miss* end) { lists_[task].size = end - begin(task); }

  // Adds the keys to the dictionary. Returns whether there are any; if so, the others may follow.
  bool add_to(Dictionary&, const Workers&);
  // Writes the entries' codes, for a round that starts at this row. Returns their number.
  i64 write_codes(const Codes&, i64 row, const Workers&);
  // Copies the new keys' strings, for a round that starts at this entry. It follows `write_codes`.
  void copy_strings(StringList&, const KeyReader&, i64 entry, const Workers&) const;

 private:
  struct List {
    i64 size, earlier;  // its misses, and those of the lists before it
    i64 keys;           // that are known at its end
  };

  Workers sharing(const Workers& all) const;
  // Calls visit(miss, code) for each miss of a task.
  template <class Visit> void each(i64 task, Visit visit) const;

  Buffer<Miss> misses_;
  std::vector<List> lists_;
  i64 size_ = 0, known_ = 0;  // all the misses, and the keys before the round
  Buffer<i64> codes_;         // of each miss
};

}  // namespace fx
