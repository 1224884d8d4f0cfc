// Prefetching at a steady pace, beside a loop that works in cache.
#pragma once
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// Goes on through a Lookahead, with its place in registers.
class Prefetcher {
 public:
  FX_INLINE explicit Prefetcher(Lookahead& list)
      : list_(list), at_(list.at), end_(list.end), pace_(list.pace) {}
  FX_INLINE ~Prefetcher() { list_.at = at_, list_.end = end_; }

  FX_INLINE void ask(int turns) {
    for (due_ += turns * pace_; due_ >= 64; due_ -= 64, at_ += 64) {
      if (__builtin_expect(at_ >= end_, false) && !next_row()) return;
      prefetch_far(at_);
    }
  }

 private:
  FX_INLINE bool next_row() {
    if (list_.next == list_.count) return pace_ = due_ = 0, false;
    Lookahead::Rectangle& own = list_.listed[list_.next];
    at_ = reinterpret_cast<const char*>(u64(own.first) & -64),
    end_ = reinterpret_cast<const char*>(u64(own.first) + own.bytes);
    if (--own.rows == 0) ++list_.next;
    else own.first += own.stride;
    return true;
  }
  Lookahead& list_;
  const char *at_, *end_;
  i64 pace_, due_ = 0;
};

}  // namespace FX_ISA
}  // namespace fx
