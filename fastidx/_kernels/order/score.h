// A key as a signed number that is lower for a better one of the top few.
#pragma once
#include "../core/dispatch.h"
#include "../kernels.h"
#include "microkernels.h"

namespace fx {

class Score {
 public:
  Score(const KeyLoops& loops, const Top& how)
      : spare_(64 - 8 * int(loops.size)),
        of_negative_(&loops == &microkernels->order.doubles ? ~0ull >> 1 : 0),
        flip_(-i64(how.largest)) {}

  i64 operator()(u64 key) const { return signed_word(key) ^ flip_; }
  u64 key_of(i64 score) const { return signed_word(score ^ flip_); }

 private:
  // For doubles this is its own inverse; the key of an integer is the low bytes of its word.
  i64 signed_word(u64 key) const {
    return (i64(key << spare_) >> spare_) ^ (of_negative_ & i64(key) >> 63);
  }

  int spare_;
  u64 of_negative_;
  i64 flip_;
};

}  // namespace fx
