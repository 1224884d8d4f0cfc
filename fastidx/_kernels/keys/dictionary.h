// Numbers words of 64 bits in the order in which they are added.
#pragma once
#include "../core/memory.h"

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

  void prefetch(u64 word) const {
    if (table_.buckets) prefetch_line(table_.buckets + table_.home(word));
    else if (word - table_.low < table_.size) prefetch_line(table_.direct + (word - table_.low));
  }

  // The word's code, which is the old size if it is new.
  i64 add(u64 word) {
    const i64 code = insert(word, size());
    if (code < size()) return code;
    if (size_ == room_) make_room();
    words_[size_++] = word;
    lowest_ = std::min(lowest_, i64(word)), highest_ = std::max(highest_, i64(word));
    if (table_.buckets ? size() > capacity_ : word - table_.low >= table_.size) rebuild();
    return code;
  }

 private:
  // Gives the word this code, unless it has one or there is no place for it.
  i64 insert(u64 word, i64 code) const {
    if (!table_.buckets) {
      if (word - table_.low >= table_.size) return code;
      u32& number = table_.direct[word - table_.low];
      if (number == 0) number = u32(code + 1);
      return number - 1;
    }
    for (u64 at = table_.home(word);; at = table_.after(at)) {
      KeyBucket& bucket = table_.buckets[at];
      i64 number = 0, used = 0;  // without branches, which would be mispredicted
      for (int i = 0; i < 4; ++i)
        number |= bucket.numbers[i] & -i64(bucket.keys[i] == word), used += bucket.numbers[i] != 0;
      if (number) return number - 1;
      if (used == 4) continue;
      bucket.keys[used] = word, bucket.numbers[used] = code + 1;
      return code;
    }
  }
  void make_room();
  void rebuild();

  Buffer<u64> words_;
  i64 size_ = 0, room_ = 0;
  i64 lowest_ = INT64_MAX, highest_ = INT64_MIN;
  i64 most_, capacity_ = 0;
  Buffer<char> memory_;
  KeyTable table_{};
};

}  // namespace fx
