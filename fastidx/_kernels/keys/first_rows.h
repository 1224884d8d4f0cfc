// Numbers words in the order of their first appearance, on all threads, for columns in which many
// are new. A word's code is the number of first rows before its own first row.
#pragma once
#include "../core/threads.h"

namespace fx {

class FirstRows {
 public:
  static constexpr i64 kMostRows = UINT32_MAX - 1;

  // Replaces each of the n words by its code, or by -1 where `is_key` is 0.
  FirstRows(i64* words, const u8* is_key, i64 n, u64 seed, const Workers&);

  i64 size() const { return size_; }
  // The distinct words, by their codes.
  const u64* words() const { return words_.get(); }
  bool is_first(i64 row) const { return marks_[row / 64].bits >> row % 64 & 1; }
  // How many first rows come before this one, which may be n.
  i64 before(i64 row) const {
    const Marks& marks = marks_[row / 64];
    return marks.before + count_bits(marks.bits & ((u64(1) << row % 64) - 1));
  }

 private:
  struct Marks {  // of 64 rows
    u64 bits;
    i64 before;
  };
  class Job;

  // Without an instruction for it, the compiler's own would be a call.
  static i64 count_bits(u64 x) {
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
  }

  Buffer<Marks> marks_;
  Buffer<u64> words_;
  i64 size_ = 0;
};

}  // namespace fx
