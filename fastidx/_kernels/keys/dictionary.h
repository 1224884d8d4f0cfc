// Numbers words of 64 bits in the order in which they are added.
#pragma once
#include "../core/threads.h"

namespace fx {

// Its table takes memory in proportion to the words: a place for each word of their range if that
// is short enough, and otherwise a hash table.
class Dictionary {
 public:
  // `most` bounds the number of words, so that a short column clears no large table.
  Dictionary(u64 seed, i64 most);

  i64 size() const { return size_; }
  const u64* words() const { return words_.get(); }
  const KeyTable& table() const { return table_; }
  // Whether so many words, in the range of today's, would have a place each.
  bool is_direct_with(i64 words) const;
  // Whether the words came in the order that spares FirstRows its split: as signed numbers.
  bool ascends() const;

  // Adds n words that it lacks, which may repeat, and replaces each by its code.
  void add(i64* words, i64 n, const Workers&);

 private:
  void add_in_turn(i64* words, i64 n, const Workers&);
  void add_at_once(i64* words, i64 n, const Workers&);
  // Gives the word this code, unless it has one or there is no place for it.
  i64 insert(u64 word, i64 code) const;
  void prefetch(u64 word) const;
  u64 range() const { return size_ == 0 ? 0 : u64(highest_) - u64(lowest_); }
  bool has_outgrown_table() const;
  void make_room(i64 words);
  void rebuild(const Workers&);
  // Puts the words from this code on in the table, which has room for them.
  void place_from(i64 code, const Workers&) const;

  Buffer<u64> words_;
  i64 size_ = 0, room_ = 0;
  i64 lowest_ = INT64_MAX, highest_ = INT64_MIN;
  i64 most_, capacity_ = 0;
  Buffer<char> memory_;
  KeyTable table_{};
};

}  // namespace fx
